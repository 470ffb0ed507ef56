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

/// The models with tokenisers in `models.rs` check these.
const OF_TENSORFLOW_TEXT: &[&str] = &[
    "CaseFoldUTF8",
    "FastBertNormalize",
    "FastWordpieceTokenizeWithOffsets",
    "NormalizeUTF8",
    "RegexSplitWithOffsets",
    "SentencepieceDetokenizeOp",
    "SentencepieceIdToStringOp",
    "SentencepieceOp",
    "SentencepieceStringToIdOp",
    "SentencepieceTokenizeOp",
    "SentencepieceTokenizeWithOffsetsOp",
    "SentencepieceVocabSizeOp",
    "TFText>FastWordpieceDetokenize",
    "TFText>NgramsStringJoin",
    "TFText>RoundRobinGenerateMasks",
    "TFText>RoundRobinTrim",
    "TFText>WhitespaceTokenizeWithOffsetsV2",
    "UnicodeScriptTokenizeWithOffsets",
    "WordpieceTokenizeWithOffsets",
];

/// These, callbacks, checkpoints and the RPC ops are checked elsewhere, since the sample cannot hold what TensorFlow does for them.
const NOT_IN_THE_SAMPLE: &[&str] = &[
    "Const",
    "NoOp",
    "TopK",
    "Timestamp",
    "BatchNormWithGlobalNormalization",
    "InitializeTableFromTextFileV2",
    "chainrt.InitializeTableFromText",
    "chainrt.InputOrDefault",
    "chainrt.PolynomialGelu",
    "chainrt.QuantizeAndDequantize",
    "chainrt.QuantizedConv2D",
    "chainrt.QuantizedMatMul",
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
            .filter(|def| !OF_TENSORFLOW_TEXT.contains(&def.name().trim_start_matches("tf.")))
            .filter(|def| !has_cases(def.name().trim_start_matches("tf.")))
            .map(|def| format!("{} has no case", def.name())),
    );
}

#[test]
fn no_op_panics_on_spoiled_inputs() {
    assert_spoiled_inputs_are_handled_on(Device::HOST);
}

/// TensorFlow can no longer run this op either.
#[test]
fn global_normalization_scales_only_if_asked() {
    for (scales, expected) in [(true, [13.0, 16.0]), (false, [11.0, 21.0_f32])] {
        let text = format!(
            r#"
            func.func @main(%x: !T, %m: !T, %v: !T, %b: !T, %g: !T) -> !T {{
              %y = exec "tf.BatchNormWithGlobalNormalization"(%x, %m, %v, %b, %g)
                {{variance_epsilon = 1.0 : f32, scale_after_normalization = {scales}}} : 1
              tfrt.return %y : !T
            }}"#
        );
        let pixel = |values: [f32; 2]| chainrt::Tensor::new(&[1, 1, 1, 2], &values).unwrap();
        let [m, v, b, g] = [[1.0, 2.0], [3.0, 8.0], [10.0, 20.0], [3.0, -4.0_f32]].map(|values| vector(&values));
        let results = common::session(&common::program(&text), 1).call("main", [pixel([3.0, 5.0]), m, v, b, g]);
        assert_eq!(results.unwrap(), [pixel(expected)]);
    }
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

#[test]
fn a_timestamp_is_taken_at_each_call() {
    let text = r#"
        func.func @main(%start: !C) -> (!C, !T) {
          %done, %time = exec.seq(%start) "tf.Timestamp"() : 1
          tfrt.return %done, %time : !C, !T
        }"#;
    let session = common::session(&common::program(text), 1);
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    for _ in 0..2 {
        let (before, results) = (now(), session.call("main", []).unwrap());
        assert!((before..=now()).contains(&results[0].as_slice::<f64>().unwrap()[0]));
    }
}
