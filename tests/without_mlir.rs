//! A build without the `mlir` feature says how to get what needs it.
#![cfg(not(feature = "mlir"))]

mod common;

use common::chainrt;

#[track_caller]
fn assert_needs_mlir(arguments: &[&str], stdin: &[u8], task: &str) {
    let finished = chainrt(arguments, stdin);
    finished.assert_fails(1, &format!("{task} needs MLIR"));
    finished.assert_fails(1, "--features mlir");
    assert_eq!(finished.stdout, "");
}

#[test]
fn writing_bytecode() {
    assert_needs_mlir(&["opt", "--emit-bytecode"], b"module {}", "writing bytecode");
}

#[test]
fn running_passes() {
    assert_needs_mlir(&["opt", "--mlir-pipeline=cse"], b"module {}", "running MLIR's passes");
}

#[test]
fn running_the_verifier() {
    assert_needs_mlir(&["check", "--with-mlir", "-"], b"module {}", "running MLIR's verifier");
}
