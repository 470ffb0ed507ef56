//! `chainrt check --fix`, and the other flags of `check`.

use std::fs;

use serde_json::{Value, json};

use crate::common::{chainrt, chainrt_in};

#[test]
fn each_file_gets_the_smallest_edits() {
    insta::glob!("../files", "fixes/*.mlir", |path| {
        let text = fs::read_to_string(path).unwrap();
        let finished = chainrt(&["check", "--fix", "-"], &text);
        let headlines: Vec<_> = finished.stderr.lines().filter(|line| line.starts_with("<stdin>")).collect();
        let new_lines: Vec<_> = finished.stdout.lines().filter(|line| !text.lines().any(|old| old == *line)).collect();
        insta::assert_snapshot!(format!(
            "status: {}\n{}\n\n{}",
            finished.status,
            headlines.join("\n"),
            new_lines.join("\n")
        ));
    });
}

#[test]
fn a_file_is_mended_in_place_unless_its_race_is_allowed() {
    let folder = tempfile::tempdir().unwrap();
    let (path, text) = (folder.path().join("race.mlir"), fs::read_to_string("examples/race.mlir").unwrap());
    fs::write(&path, &text).unwrap();
    let fix = |flags: &[&str]| {
        chainrt_in(folder.path(), &[&["check", "--fix", "--deny-warnings", "race.mlir"], flags].concat(), "").success();
        fs::read_to_string(&path).unwrap()
    };
    assert_eq!(fix(&["-A", "race"]), text);
    assert_eq!(fix(&[]), text.replace("seq(%opened) key(3)", "seq(%added) key(3)"));
}

#[test]
fn diagnostics_can_be_json() {
    let finished = chainrt(&["check", "--json", "examples/race.mlir", "-", "missing.mlir"], "func.func");
    assert_eq!((finished.status, &*finished.stderr), (1, ""));
    let found: Vec<Value> = serde_json::from_str(&finished.stdout).unwrap();
    let summary =
        |it: &Value| json!([it["file"], it["line"], it["column"], it["severity"], it["lint"], it["notes"][0]["line"]]);
    let wanted = json!([
        ["examples/race.mlir", 16, 19, "warning", "race", 14],
        ["<stdin>", 1, 10, "error", null, null],
        ["missing.mlir", 0, 0, "error", null, null],
    ]);
    assert_eq!(found.iter().map(summary).collect::<Value>(), wanted);
    assert_eq!(chainrt(&["check", "--json", "-"], "").success(), "[]\n");
}

#[test]
fn warnings_and_errors_can_be_expected_part_by_part() {
    let text = r#"
        func.func @f(%ch: !tfrt.chain, %n: i32) {
          %a = tfrt.print.i32 %n, %ch  // expected-note {{the write is here}}
          // expected-warning @+1 {{race on the printed output}}
          %b = tfrt.print.i32 %n, %ch
          tfrt.return
        }
        // -----
        func.func @f() {
          tfrt.return %x : i32  // expected-error {{undeclared}}
        }"#;
    let check =
        |text: &str| chainrt(&["check", "-", "-split-input-file", "-verify-diagnostics", "--deny-warnings"], text);
    assert_eq!(check(text).stderr, "");
    check(&text.replace("%b = tfrt.print.i32 %n, %ch", "%b = tfrt.print.i32 %n, %a"))
        .assert_fails(1, "was not produced");
    check(&text.replace("expected-error", ""))
        .assert_fails(1, "<stdin>:10:23: error: unexpected error: use of undeclared");
}

/// Without one token, a program has one error, unless that token was a name that is used later.
#[test]
fn one_slip_gives_one_error() {
    let text = fs::read_to_string("examples/tutorial.mlir").unwrap();
    let token = regex::Regex::new(r#"//.*|"[^"]*"|[%@!#]?[\w.]+|\S"#).unwrap();
    for slip in token.find_iter(&text).filter(|token| !token.as_str().starts_with(['%', '!', '/'])) {
        let damaged = crate::document(format!("{}{}", &text[..slip.start()], &text[slip.end()..]));
        let errors = damaged.diagnostics().iter().filter(|it| it.severity() == chainrt::Severity::Error).count();
        let line = text[..slip.start()].lines().count();
        assert!(errors <= 1, "without {} on line {line}: {:?}", slip.as_str(), crate::messages(&damaged));
    }
}
