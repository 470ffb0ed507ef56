//! Every `console` block of the manual is run, and must print what it shows. `...` stands for anything.
#![cfg(unix)]

use std::fs;
use std::path::Path;
use std::process::Command;

fn pages() -> Vec<(String, String)> {
    let paths = fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path()).chain(["README.md".into()]);
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.display().to_string(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn the_commands_print_what_the_pages_show() {
    let (folder, mut count) = (tempfile::tempdir().unwrap(), 0);
    std::os::unix::fs::symlink(fs::canonicalize("examples").unwrap(), folder.path().join("examples")).unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_chainrt")).parent().unwrap().display();
    for (page, text) in pages() {
        let blocks = text.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
        for (command, shown) in blocks
            .flat_map(|block| block.trim_end().split("\n$ ").skip(1))
            .map(|it| it.split_once('\n').unwrap_or((it, "")))
        {
            let script =
                format!("PATH='{binaries}':$PATH; exec 2>&1; {}", command.replace("cargo run --release --", "chainrt"));
            let printed = Command::new("sh").args(["-c", &script]).current_dir(&folder).output().unwrap().stdout;
            let (printed, pattern) =
                (String::from_utf8(printed).unwrap(), regex::escape(shown).replace(r"\.\.\.", ".*"));
            let is_as_shown = regex::Regex::new(&format!("(?s)^{pattern}$")).unwrap().is_match(printed.trim_end());
            assert!(is_as_shown, "in {page}, `{command}` prints:\n{printed}");
            count += 1;
        }
    }
    assert!(count >= 10);
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_every_page() {
    let (link, readme) = (regex::Regex::new(r"\]\(([\w./-]+)[)#]").unwrap(), fs::read_to_string("README.md").unwrap());
    for (page, text) in pages() {
        assert!(page == "README.md" || readme.contains(&format!("]({page}) |")), "{page}");
        for target in link.captures_iter(&text) {
            assert!(Path::new(&page).with_file_name(&target[1]).exists(), "{page} links to {}", &target[1]);
        }
    }
}
