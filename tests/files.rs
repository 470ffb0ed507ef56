//! Snapshots of what the command does with each file under `tests/files`. Review changes with `cargo insta review`.

mod common;

use std::path::Path;

use common::{Finished, chainrt, chainrt_in};

/// A line `// flags: ...` adds arguments.
fn flags(text: &str) -> Vec<&str> {
    text.lines().find_map(|line| line.strip_prefix("// flags: ")).unwrap_or_default().split_whitespace().collect()
}

/// Runs in the file's folder, so that messages hold no path.
fn on_file(path: &Path, arguments: &[&str]) -> Finished {
    let text = std::fs::read_to_string(path).unwrap();
    let all: Vec<&str> =
        arguments.iter().copied().chain([path.file_name().unwrap().to_str().unwrap()]).chain(flags(&text)).collect();
    chainrt_in(path.parent().unwrap(), &all, "")
}

#[test]
fn round_trip() {
    insta::glob!("files/round_trip/*.mlir", |path| {
        let opt = ["opt", "--allow-unregistered-dialect"];
        let custom = on_file(path, &opt).success();
        let generic = on_file(path, &[opt[0], opt[1], "--mlir-print-op-generic"]).success();
        for printed in [&custom, &generic] {
            assert_eq!(chainrt(&opt, printed).success(), custom);
        }
        let located = on_file(path, &[opt[0], opt[1], "--mlir-print-debuginfo"]).success();
        assert_eq!(chainrt(&[opt[0], opt[1], "--mlir-print-op-generic"], located).success(), generic);
        insta::assert_snapshot!(format!("{custom}// ----- generic\n{generic}"));
    });
}

#[test]
fn diagnostics() {
    insta::glob!("files/diagnostics/*.mlir", |path| {
        let finished = on_file(path, &["opt", "--split-input-file"]);
        assert_eq!(finished.status, 1);
        insta::assert_snapshot!(finished.stderr);
    });
}

#[test]
fn passes() {
    insta::glob!("files/passes/*.mlir", |path| {
        let rewritten = on_file(path, &["opt"]).success();
        chainrt(&["check", "-"], &rewritten).success();
        insta::assert_snapshot!(rewritten);
    });
}

/// These files are in the shorthand of [`common::expand`].
fn on_shorthand(path: &Path, arguments: &[&str]) -> Finished {
    let text = std::fs::read_to_string(path).unwrap();
    chainrt(&[arguments, &["-"], &flags(&text)].concat(), common::expand(&text))
}

#[test]
fn lints() {
    insta::glob!("files/lints/*.mlir", |path| {
        let finished = on_shorthand(path, &["check", "--deny-warnings"]);
        let headlines: Vec<_> = finished.stderr.lines().filter(|line| line.starts_with("<stdin>")).collect();
        assert_eq!(finished.status, i32::from(!headlines.is_empty()));
        insta::assert_snapshot!(headlines.join("\n"));
    });
}

#[test]
fn run_warns_of_a_misspelt_attribute() {
    let text = r#"
        func.func @main(%x: !T) -> !T {
          %y = exec "tf.Cumsum"(%x, %x) {exclusiv = true} : 1
          tfrt.return %y : !T
        }"#;
    let finished = chainrt(&["run", "-", "--input", "x=0"], common::expand(text));
    let warning =
        "<stdin>:3:16: warning: tf.Cumsum has no attribute 'exclusiv', so it is ignored; did you mean 'exclusive'?";
    assert!(finished.stderr.starts_with(warning), "{}", finished.stderr);
}

#[test]
fn chain_passes() {
    insta::glob!("files/chain_passes/*.mlir", |path| {
        let rewritten = on_shorthand(path, &["opt"]).success();
        chainrt(&["check", "--deny-warnings", "-"], &rewritten).success();
        insta::assert_snapshot!(rewritten.replace("tfrt_fallback_async.", ""));
    });
}

/// Each program gives the same in every order, before and after the passes that its flags name.
#[test]
fn orders() {
    insta::glob!("files/orders/*.mlir", |path| {
        let run = |text: String| {
            let finished = chainrt(&["run", "-", "--entry", "main", "--shuffle-runs", "40"], text);
            assert!(finished.stderr.contains("40 orders gave the same results"), "{}", finished.stderr);
            format!("status: {}\n{}", finished.status, finished.stdout)
        };
        let before = run(common::expand(&std::fs::read_to_string(path).unwrap()));
        assert_eq!(run(on_shorthand(path, &["opt"]).success()), before);
        insta::assert_snapshot!(before);
    });
}

#[test]
fn lowering() {
    insta::glob!("files/lowering/*.mlir", |path| insta::assert_snapshot!(
        on_file(path, &["opt", "--print-lowered"]).success()
    ));
}

#[test]
fn run() {
    insta::glob!("files/run/*.mlir", |path| {
        let transcript = on_file(path, &["run", "--threads", "1"]).transcript();
        assert_eq!(on_file(path, &["run", "--threads", "4"]).transcript(), transcript);
        insta::assert_snapshot!(transcript);
    });
}
