//! The sample of TensorFlow's answers, on CPUs. Every call also checks its shape rule on partly known operands.

mod common;
#[path = "common/sample.rs"]
mod sample;

use chainrt::Device;
use chainrt::kernel::Kernels;
use chainrt_core::kernel::Effect;

use common::vector;
use sample::{assert_all_agree_on, assert_none, assert_spoiled_inputs_are_handled_on, cases};

/// TensorFlow has no such ops. `tests/stablehlo.rs` holds them to XLA's answers.
const OF_STABLEHLO: &[&str] = &[
    "Cbrt",
    "CountLeadingZeros",
    "Divide",
    "Gather",
    "Pad",
    "Power",
    "RandomBits",
    "ReducePrecision",
    "ReduceWindow",
    "Remainder",
    "RoundAway",
    "Scatter",
    "ShapeAssertion",
    "ShiftLeft",
    "ShiftRightArithmetic",
    "ShiftRightLogical",
    "Sort",
];

/// These, callbacks, checkpoints and the RPC ops are checked elsewhere, since the sample cannot hold what TensorFlow does for them.
const NOT_IN_THE_SAMPLE: &[&str] = &[
    "Const",
    "NoOp",
    "TopK",
    "InitializeTableFromTextFileV2",
    "chainrt.InitializeTableFromText",
    "chainrt.InputOrDefault",
    "RpcServer",
    "ShardedFilename",
    "ShardedFilespec",
];

#[test]
fn every_op_agrees_with_tensorflow() {
    assert_all_agree_on(Device::HOST);
}

#[test]
fn every_op_agrees_with_tensorflow_on_a_second_cpu() {
    assert_all_agree_on("CPU:1".parse().unwrap());
}

#[test]
fn every_op_has_cases() {
    let cases = cases();
    let has_cases = |name: &str| NOT_IN_THE_SAMPLE.contains(&name) || cases.iter().any(|case| case.op == name);
    assert_none(
        Kernels::default()
            .iter()
            .filter(|def| !def.may_wait() && def.effect != Effect::Reaches)
            .filter(|def| !OF_STABLEHLO.contains(&def.name().trim_start_matches("chainrt.")))
            .filter(|def| !has_cases(def.name().trim_start_matches("tf.")))
            .map(|def| format!("{} has no case", def.name())),
    );
}

#[test]
fn no_op_panics_on_spoiled_inputs() {
    assert_spoiled_inputs_are_handled_on(Device::HOST);
}

/// TensorFlow can no longer run `TopK`, so no sample holds its answers.
#[test]
fn the_k_of_top_k_may_be_an_attribute() {
    let text = r#"
        func.func @main(%x: !T) -> (!T, !T) {
          %y:2 = exec "tf.TopK"(%x) {k = 2 : i64} : 2
          tfrt.return %y#0, %y#1 : !T, !T
        }"#;
    let session = common::session(&common::program(text), 1);
    assert_eq!(session.call("main", [vector(&[3, 7, 1, 3])]).unwrap(), [vector(&[7, 3]), vector(&[1, 0])]);
    assert!(session.call("main", [vector(&[3])]).is_err());
}
