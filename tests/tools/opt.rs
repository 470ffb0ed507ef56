//! The flags that `opt` shares with `mlir-opt`.

use crate::common::{Finished, chainrt};

const PROGRAM: &str = "func.func @f(%n: i32) -> i32 {
  %one = tfrt.add.i32 %n, %n loc(\"first\")
  %other = tfrt.add.i32 %n, %n
  %parts:2 = tfrt.div.i32 %one, %other
  tfrt.return %parts#1 : i32
}";

fn opt(flags: &str) -> Finished {
    chainrt(&["opt"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>(), PROGRAM)
}

#[test]
fn the_ir_is_printed_around_the_passes_that_are_asked_for() {
    let headers = |flags: &str| {
        let finished = opt(&format!("--cse --symbol-dce {flags}"));
        assert_eq!(finished.stdout, opt("--cse").success());
        let headers = finished
            .stderr
            .lines()
            .filter_map(|line| line.strip_prefix("// -----// IR Dump ")?.strip_suffix(" //----- //"));
        headers.collect::<Vec<_>>().join(", ")
    };
    assert_eq!(headers("-mlir-print-ir-after-all"), "After Cse (cse), After SymbolDce (symbol-dce)");
    assert_eq!(
        headers("--mlir-print-ir-before=symbol-dce --mlir-print-ir-after=cse"),
        "After Cse (cse), Before SymbolDce (symbol-dce)"
    );
    assert_eq!(headers("--mlir-print-ir-after-all --mlir-print-ir-after-change"), "After Cse (cse)");
    assert_eq!(headers("--mlir-print-ir-after-failure --verify-each"), "");
    assert!(
        opt("--cse --mlir-print-ir-before-all --verify-each=0").stderr.ends_with(&opt("--verify-roundtrip").success())
    );
}

#[test]
fn times_and_statistics_are_reported() {
    let report =
        opt("-p builtin.module(cse,cse) --mlir-pass-statistics --print-op-stats --dump-pass-pipeline --mlir-timing")
            .stderr;
    insta::assert_snapshot!(regex::Regex::new(r" *\d+\.\d+").unwrap().replace_all(&report, " T"));
    let report = opt("--cse --cse --mlir-timing --mlir-timing-display=list --mlir-output-format=json").stderr;
    let rows: Vec<serde_json::Value> = serde_json::from_str(&report).unwrap();
    assert_eq!((rows.len(), &rows[5]["name"], &rows[5]["wall"]["percentage"]), (6, &"Total".into(), &100.0.into()));
}

#[test]
fn names_and_locations_can_be_kept_or_dropped() {
    let kept = opt("--keep-names --cse --mlir-print-debuginfo --mlir-print-local-scope").success();
    assert!(
        kept.contains("%one = tfrt.add.i32 %n, %n loc(\"first\")")
            && kept.contains("%parts#1")
            && !kept.contains("#loc"),
        "{kept}"
    );
    assert!(!opt("--strip-debuginfo --mlir-print-debuginfo").success().contains("first"));
    for file in
        ["tests/files/round_trip/control_flow.mlir", "tests/files/round_trip/builtin.mlir", "examples/tutorial.mlir"]
    {
        let opt = |file, flags: &[&str], text: &str| {
            chainrt(&[&["opt", file, "--allow-unregistered-dialect"], flags].concat(), text).success()
        };
        assert_eq!(
            opt("-", &[], &opt(file, &["--keep-names", "--inline"], "")),
            opt(file, &["--inline"], ""),
            "{file}"
        );
    }
}

#[test]
fn other_flags_are_accepted_or_say_what_to_use() {
    assert_eq!(opt("--mlir-disable-threading --mlir-print-op-on-diagnostic=false").success(), opt("-o -").success());
    opt("--view-op-graph").assert_fails(2, "--view-op-graph is not supported; `chainrt graph` draws");
    assert!(opt("--list-passes").success().contains("\nsymbol-dce  "));
    assert!(opt("--show-dialects").success().starts_with("Available Dialects: builtin,chainrt,corert,func,tfrt,"));
}

#[test]
fn tensorflow_s_pipeline_flags_import() {
    const FILE: &str = "tests/data/tf_dialect/flow.plain.mlir";
    let imported = chainrt(&["import", FILE], "").success();
    for flag in ["-tf-to-tfrt", "--tf-executor-to-tfrt-pipeline", "--tf-to-tfrt=decompose-resource-ops=true"] {
        let finished = chainrt(&["opt", flag, FILE, "--mlir-print-debuginfo"], "");
        assert_eq!(finished.stderr.contains("have no effect"), flag.contains('='));
        assert_eq!(finished.success(), imported);
    }
}
