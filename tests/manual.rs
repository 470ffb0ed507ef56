//! Every `console` block of the manual is run, and must print what it shows. `...` stands for anything.
//! The `chainrt` commands of `sh` blocks show nothing, and must succeed on an exported model.
#![cfg(unix)]

mod common;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

fn pages() -> Vec<(String, String)> {
    let paths = fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path()).chain(["README.md".into()]);
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.display().to_string(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(text: &'a str, fence: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(fence).skip(1).map(|rest| rest.split("```").next().unwrap())
}

fn folder_with_examples() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(fs::canonicalize("examples").unwrap(), folder.path().join("examples")).unwrap();
    folder
}

/// With the files that the pages leave to the reader.
fn folder_with_a_model(trains: bool) -> tempfile::TempDir {
    let (folder, fixture) = (folder_with_examples(), if trains { "trainer" } else { "unet" });
    let at = |name: &str| folder.path().join(name);
    let unzip = |file: &Path| zip::ZipArchive::new(File::open(file).unwrap()).unwrap().extract(&folder).unwrap();
    unzip(format!("tests/data/models/{fixture}.zip").as_ref());
    unzip(&at("input0.npz"));
    let inputs = if trains {
        &[("input0.npz", "batch1.npz"), ("input2.npz", "batch2.npz")][..]
    } else {
        &[("image.npy", "x.npy")]
    };
    for (from, to) in inputs.iter().chain(&[("model", "my_model")]) {
        fs::rename(at(from), at(to)).unwrap();
    }
    folder
}

/// Serves on free ports, and gives the answer to the `curl` line of the block, if it has one.
fn serve(folder: &Path, arguments: &[&str], block: &str) -> Option<String> {
    let mut command = common::command(arguments);
    let mut server = command.args(["--port", "0", "--rest_api_port", "0"]).current_dir(folder).spawn().unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines().map(Result::unwrap);
    let address = log.find_map(|line| Some(line.split_once("REST on ")?.1.to_owned()));
    let curl = regex::Regex::new(r"curl -d '(.*)' http://127.0.0.1:8501(\S+)").unwrap();
    let answer = address.as_ref().zip(curl.captures(block)).map(|(address, curl)| {
        let (mut stream, (_, [body, path]), mut answer) = (TcpStream::connect(address)?, curl.extract(), String::new());
        write!(stream, "POST {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
        stream.read_to_string(&mut answer).map(|_| answer)
    });
    server.kill().unwrap();
    server.wait().unwrap();
    assert!(address.is_some(), "{arguments:?} does not serve");
    answer.map(Result::unwrap)
}

#[test]
fn the_commands_for_a_model_of_your_own_succeed() {
    let (mut count, mut answers) = (0, Vec::new());
    for (page, text) in pages() {
        for block in blocks(&text, "```sh\n") {
            let folder = folder_with_a_model(block.contains("--entry train"));
            for line in block.lines().filter_map(|line| line.strip_prefix("chainrt ")) {
                let arguments: Vec<_> = line.split_whitespace().take_while(|word| !["#", "&"].contains(word)).collect();
                if arguments[0] == "serve" {
                    answers.extend(serve(folder.path(), &arguments, block));
                } else {
                    let common::Finished { status, stderr, .. } = common::chainrt_in(folder.path(), &arguments, "");
                    assert!(status == 0 || stderr.contains("there is no device GPU:0"), "in {page}, {line}: {stderr}");
                }
                count += 1;
            }
        }
    }
    assert!(count >= 10);
    assert!(matches!(&answers[..], [answer] if answer.contains("[5.0,13.0]")), "{answers:?}");
}

#[test]
fn the_commands_print_what_the_pages_show() {
    let (folder, mut count) = (folder_with_examples(), 0);
    let binaries = Path::new(env!("CARGO_BIN_EXE_chainrt")).parent().unwrap().display();
    for (page, text) in pages() {
        for (command, shown) in blocks(&text, "```console")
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
fn the_tutorial_quotes_its_program_and_the_editor_s_set_up_is_the_tested_one() {
    let read = |path| fs::read_to_string(path).unwrap();
    for (page, fence, file) in [
        ("docs/writing.md", "```mlir\n", "examples/tutorial.mlir"),
        ("docs/tools.md", "```lua\n", "tools/editors/neovim.lua"),
    ] {
        let (page, file) = (read(page), read(file));
        assert!(blocks(&page, fence).count() > 0);
        blocks(&page, fence).for_each(|block| assert!(file.contains(block), "{block}"));
    }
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
