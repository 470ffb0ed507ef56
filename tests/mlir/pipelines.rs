//! `opt --mlir-pipeline`

use crate::common::{Finished, chainrt};
use crate::{from_bytes, lenient};

const CALLS: &str = "
func.func private @unused() { tfrt.return }
func.func private @called(%x: i32) -> i32 { tfrt.return %x : i32 }
func.func @main(%x: i32) -> i32 {
  %y = tfrt.call @called(%x) : (i32) -> i32
  tfrt.return %y : i32
}";

fn opt(pipeline: &str, text: &str) -> Finished {
    chainrt(&["opt", "--mlir-pipeline", pipeline], text)
}

#[test]
fn symbol_dce_deletes_only_what_no_op_calls() {
    let wanted = chainrt(&["opt"], CALLS.replace("func.func private @unused() { tfrt.return }", "")).success();
    for pipeline in ["builtin.module(symbol-dce)", "symbol-dce", "func.func(cse,canonicalize),symbol-dce"] {
        assert_eq!(opt(pipeline, CALLS).success(), wanted, "{pipeline}");
    }
}

#[test]
fn the_result_is_verified_again() {
    opt("convert-func-to-llvm", CALLS).assert_fails(1, "<stdin> (after MLIR's passes):");
}

#[test]
fn a_bad_pipeline_is_an_error() {
    opt("no-such-pass", CALLS).assert_fails(1, "'no-such-pass' does not refer to a registered pass");
    for pipeline in ["builtin.module(cse", "cse)", "cse{no-such-option=1}", "cse{"] {
        opt(pipeline, CALLS).assert_fails(1, "cannot run the MLIR pipeline: ");
    }
    let error = from_bytes(CALLS.into()).unwrap().run_mlir_pipeline("cse\0", &lenient()).unwrap_err();
    assert!(error.to_string().contains("cannot run the MLIR pipeline: "), "{error}");
}
