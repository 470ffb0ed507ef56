//! `chainrt reduce`.
#![cfg(unix)]

use std::fmt::Write;
use std::fs;

use chainrt::{Lint, LintOptions, Module, ParseOptions, Source};

use crate::common::{self, chainrt, chainrt_in};
use crate::generator::generate;

const BINARY: &str = env!("CARGO_BIN_EXE_chainrt");

fn op_count(module: &Module) -> usize {
    module
        .op_counts()
        .iter()
        .filter(|(name, _)| !["builtin.module", "func.func"].contains(&name.as_str()))
        .map(|it| it.1)
        .sum()
}

fn parse(text: &str) -> Module {
    Module::parse(Source::new("t", text), &ParseOptions::default()).unwrap()
}

/// A function of 2,000 ops in one chain, in which a single write to the variable `v3` takes too early a chain.
fn with_a_planted_race() -> String {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut text = "func.func @main(%c0: !C, %x0: !T {chainrt.type = tensor<4xf32>}) -> (!C, !T) {\n".to_owned();
    for index in 0..8 {
        writeln!(text, "%v{index} = exec \"tf.VarHandleOp\"() {{shared_name = \"v{index}\"}} : 1").unwrap();
    }
    let mut last_write = 0;
    for index in 1..=1990_usize {
        let [a, b] = [(); 2].map(|()| rng.usize(index.saturating_sub(20)..index) / 5 * 5);
        if index % 5 == 0 {
            writeln!(text, "%x{index} = exec \"tf.AddV2\"(%x{a}, %x{b}) : 1").unwrap();
            continue;
        }
        let (variable, chain) =
            if index == 1001 { (3, 998) } else { (if index == 999 { 3 } else { rng.usize(..8) }, last_write) };
        writeln!(text, "%c{index} = exec.seq(%c{chain}) \"tf.AssignVariableOp\"(%v{variable}, %x{a})").unwrap();
        if index == 1001 {
            text = text.replace("%c1001 =", "%planted =") + "%c1001 = tfrt.merge.chains %c999, %planted : !C, !C\n";
        }
        last_write = index;
    }
    common::expand(&format!("{text}tfrt.return %c{last_write}, %x1990 : !C, !T\n}}"))
}

#[test]
fn one_race_is_found_among_two_thousand_ops() {
    let (folder, text) = (tempfile::tempdir().unwrap(), with_a_planted_race());
    assert_eq!((op_count(&parse(&text)), parse(&text).lint(&LintOptions::default()).len()), (2000, 1));
    fs::write(folder.path().join("big.mlir"), text).unwrap();
    for test in [
        format!("'{BINARY}' check --deny-warnings"),
        format!("'{BINARY}' check {{}} 2>&1 | grep -q 'race on the variable .v3'"),
    ] {
        chainrt_in(folder.path(), &["reduce", "big.mlir", "--test", &test, "-o", "small.mlir"], "").success();
        let reduced = parse(&fs::read_to_string(folder.path().join("small.mlir")).unwrap());
        let warnings = reduced.lint(&LintOptions::default());
        assert!(
            op_count(&reduced) < 10 && warnings[0].message().starts_with("race on the variable \"v3\""),
            "{reduced}"
        );
    }
}

#[test]
fn calls_branches_and_loops_are_taken_apart() {
    let races =
        |module: &Module| module.lint(&LintOptions::default()).iter().any(|it| Lint::of(it) == Some(Lint::Race));
    for seed in 0..12 {
        let reduced = parse(&generate(seed, 12).careless).reduce(|module| Ok(races(module))).unwrap();
        let reread = parse(&reduced.to_string());
        assert!(
            races(&reread) && reread.op_counts()["func.func"] == 1 && op_count(&reread) <= 6,
            "seed {seed}: {reduced}"
        );
    }
}

#[test]
fn a_failing_run_keeps_its_inputs_and_its_error() {
    let text = r#"
        func.func @main(%unused: !C, %n: !T) -> !T {
          %table = const dense<[1.0, 2.0]> : tensor<2xf32>
          %twice = exec "tf.AddV2"(%table, %table) : 1
          %axis = const dense<0> : tensor<i32>
          %picked = exec "tf.GatherV2"(%twice, %n, %axis) : 1
          %y = exec "tf.Neg"(%picked) : 1
          tfrt.return %y : !T
        }"#;
    let test = format!("'{BINARY}' run --input n=5");
    insta::assert_snapshot!(chainrt(&["reduce", "-", "--test", &test], common::expand(text)).success());
}

#[test]
fn a_test_that_tells_nothing_is_refused_and_a_hang_can_be_the_fault() {
    let reduce = |flags: &[&str]| chainrt(&[&["reduce", "examples/race.mlir"], flags].concat(), "");
    reduce(&["--test", "true"]).assert_fails(1, "ends in the same way for an empty program");
    reduce(&["--test", "no-such-command"]).assert_fails(1, "not found");
    reduce(&["--test", "cat", "--match", "absent"]).assert_fails(1, "does not match");
    reduce(&["--test", "cat", "-o", "examples/race.mlir"]).assert_fails(2, "would replace the original");
    assert!(!reduce(&["--test", "cat", "--match", "ReadVariableOp"]).success().contains("Assign"));
    let hangs = "if grep -q AssignAdd {}; then sleep 60; fi";
    assert!(reduce(&["--test", hangs, "--timeout", "400ms"]).success().contains("AssignAdd"));
}
