//! The sample of TensorFlow's answers, on CPUs. It runs here so that every call also checks its shape rule on less.

#[path = "../../tests/common/sample.rs"]
mod sample;

use sample::{assert_all_agree_on, assert_none, assert_spoiled_inputs_are_handled_on, cases};

use crate::kernel::{Effect, Kernels};
use crate::{self as chainrt, Device};

/// These, callbacks and the RPC ops are checked elsewhere, since the sample cannot hold what TensorFlow does for them.
const NOT_IN_THE_SAMPLE: &[&str] = &[
    "Const",
    "NoOp",
    "TopK",
    "InitializeTableFromTextFileV2",
    "chainrt.InitializeTableFromText",
    "chainrt.InputOrDefault",
    "RpcServer",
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
            .filter(|def| !def.waits && def.effect != Effect::Reaches)
            .filter(|def| !has_cases(def.name().trim_start_matches("tf.")))
            .map(|def| format!("{} has no case", def.name())),
    );
}

#[test]
fn no_op_panics_on_spoiled_inputs() {
    assert_spoiled_inputs_are_handled_on(Device::HOST);
}
