//! `check --with-mlir`

use chainrt::Source;

use crate::common::chainrt;
use crate::{lenient, valid_programs};

#[test]
fn valid_programs_pass() {
    for path in valid_programs() {
        Source::read(path).unwrap().verify_with_mlir(&lenient()).unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn both_verifiers_point_at_the_line_that_was_written() {
    let op = r#"%y = "tfrt.add.i32"(%x) : (i32) -> i32 loc("elsewhere":7:7)"#;
    let finished =
        chainrt(&["check", "--with-mlir", "-"], format!("func.func @f(%x: i32) {{\n\n  {op}\n  tfrt.return\n}}"));
    finished.assert_fails(1, "<stdin>:3:8: error: 'tfrt.add.i32' op expected 2 operands");
    finished.assert_fails(1, "<stdin>:3:8: error: MLIR's verifier: ");
    assert_eq!(finished.stderr.matches(op).count(), 2, "{}", finished.stderr);
}

#[test]
fn mlir_checks_its_own_dialects_too() {
    let text = "func.func @f(%x: f32) {\n%y = \"arith.addi\"(%x, %x) : (f32, f32) -> f32\ntfrt.return\n}";
    let check = ["check", "-", "--allow-unregistered-dialect", "--with-mlir"];
    chainrt(&check[..3], text).success();
    chainrt(&check, text).assert_fails(1, "<stdin>:2:6: error: MLIR's verifier: 'arith.addi' op operand #0");
}

#[test]
fn unknown_names_of_open_dialects_pass() {
    let text =
        r##""corert.new"() {a = #corert.shape<2>, b = !tfrt.new, c = #tf.of<!corert.x>, d = "\"!tfrt.x"} : () -> ()"##;
    chainrt(&["check", "--with-mlir", "-"], text).success();
}

#[test]
fn a_syntax_error_is_shown_once() {
    let finished = chainrt(&["check", "--with-mlir", "-"], "module {\0}");
    finished.assert_fails(1, "<stdin>:1:9: error: ");
    assert_eq!(finished.stderr, chainrt(&["check", "-"], "module {\0}").stderr);
}
