//! Printed plans. Each rewrite has a file under `tests/files/rewrites`, with its patterns and its near misses.

use std::path::Path;

use chainrt::{
    DType, Device, LoadOptions, Module, ParseOptions, PlanOptions, Profile, Program, Rewrite, RunOptions, Source,
    Tensor,
};
use fastrand::Rng;

use crate::common::{self, chainrt, expand, session};
use crate::graph::assert_close;

fn load(text: &str, adjust: impl FnOnce(&mut LoadOptions)) -> Program {
    let mut options = LoadOptions::default();
    adjust(&mut options);
    let module = Module::parse(Source::new("test.mlir", expand(text)), &ParseOptions::default());
    module.and_then(|module| Program::new(module, &options)).unwrap_or_else(|error| panic!("{error}"))
}

fn plan(program: &Program, device: Device) -> String {
    let mut options = PlanOptions::default();
    options.device = Some(device);
    let text = program.plan("main", &options).unwrap_or_else(|error| panic!("{error}")).to_string();
    let mut options = ParseOptions::default();
    options.allow_unregistered_dialects = true;
    Module::parse(Source::new("plan.mlir", text.clone()), &options).unwrap_or_else(|error| panic!("{error}"));
    text.replace("!tfrt_fallback.tf_tensor", "!T")
}

/// Inputs from 1 to 5, in which every open size is `open`.
fn inputs(program: &Program, open: usize) -> Vec<Tensor> {
    let mut rng = Rng::with_seed(1);
    let input = |parameter: &chainrt::Parameter| {
        let ty = parameter.ty().unwrap();
        let shape: Vec<usize> = ty.dims().unwrap().iter().map(|dim| dim.get().unwrap_or(open)).collect();
        let values: Vec<f32> = (0..shape.iter().product()).map(|_| 1.0 + 4.0 * rng.f32()).collect();
        Tensor::new(&shape, &values).unwrap().cast(ty.dtype()).unwrap()
    };
    program.function("main").unwrap().inputs().iter().map(input).collect()
}

#[test]
fn each_rewrite_changes_its_patterns_and_leaves_its_near_misses() {
    for rewrite in Rewrite::all() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/files/rewrites/{rewrite}.mlir"));
        let text = std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{rewrite}: {error}"));
        assert!(text.contains("// Near miss"), "{rewrite} has no near miss");
        let device = if rewrite.summary().starts_with("On a GPU") { Device::gpu(0) } else { Device::HOST };
        let plan = |program: &Program| plan(program, device);
        let mut snapshot = String::new();
        for part in text.split("// -----").map(str::trim_start) {
            let comment = part.lines().next().unwrap();
            let optimized = load(part, |_| {});
            let without = load(part, |options| options.disabled_rewrites.push(rewrite));
            assert_eq!(plan(&optimized) == plan(&without), comment.contains("Near miss"), "{rewrite}: {comment}");
            snapshot += &format!("{comment}\n{}\n", plan(&optimized));

            let sessions =
                [&load(part, |options| options.as_written = true), &optimized, &without].map(|it| session(it, 2));
            for open in [5, 3, 6] {
                let [expected, with, without] =
                    sessions.each_ref().map(|it| it.call("main", inputs(&optimized, open)).unwrap());
                assert_close(&with, &expected, comment);
                assert_close(&without, &expected, comment);
            }
            assert_eq!(sessions.map(|session| session.plan_fallbacks()), [0; 3], "{rewrite}: {comment}");
        }
        insta::assert_snapshot!(rewrite.name(), snapshot);
    }
}

const BLOCK: &str = r#"func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>, tf_saved_model.index_path = ["x"]}) -> !T {
  %w = const dense<0.5> : tensor<4x4xf32>
  %a = exec "tf.MatMul"(%x, %w) : 1 loc("first")
  %b = exec "tf.Softmax"(%a) : 1 loc("norm")
  %c = exec "tf.MatMul"(%b, %w) : 1 loc("second")
  %d = exec "tf.Relu"(%c) : 1
  %y = exec "tf.Sin"(%d) : 1
  tfrt.return %y : !T
}"#;

#[test]
fn given_shapes_give_the_offsets_in_the_arena() {
    let printed = chainrt(&["opt", "--print-plan", "--shape", "x=100x4", "--mlir-print-op-generic"], expand(BLOCK));
    insta::assert_snapshot!(printed.success());
    chainrt(&["opt", "--print-plan", "--shape", "x=100x5"], expand(BLOCK)).assert_fails(1, "it must be f32[?,4]");
    chainrt(&["opt", "--print-plan", "--shape", "y=1"], expand(BLOCK)).assert_fails(1, "it is no input of main(");
    let with_shapes = |shapes: &[&str]| chainrt(&[&["opt", "--print-plan"], shapes].concat(), expand(BLOCK));
    with_shapes(&["--shape=x=3x"]).assert_fails(2, "expected NAME=1x224x224x3");
    with_shapes(&["--shape=x=3x4", "--shape=x=5x4"]).assert_fails(1, "it is given twice");
    with_shapes(&["--shape=x=9999999999999999999x4"]).assert_fails(1, "it has too many elements");
    chainrt(&["opt", "--shape", "x=1x4"], expand(BLOCK)).assert_fails(2, "--print-plan");
    chainrt(&["opt", "--print-plan", "--disable-rewrite=epilog"], expand(BLOCK)).assert_fails(2, "epilogue");
}

#[test]
fn a_plan_for_a_gpu_shows_its_copies_and_its_graphs() {
    let text = r#"func.func @main(%x: !T {chainrt.type = tensor<?x4xf32>}) -> !T {
      %w = const dense<0.5> : tensor<4x4xf32>
      %a = exec "tf.MatMul"(%x, %w) : 1
      %b = exec "tf.Relu"(%a) : 1
      %only_on_host = exec "tf.Lgamma"(%b) : 1
      %c = exec "tf.Mul"(%only_on_host, %b) : 1
      %y = exec "tf.Softmax"(%c) : 1
      tfrt.return %y : !T
    }"#;
    insta::assert_snapshot!(plan(&load(text, |_| {}), Device::gpu(0)));
}

#[test]
fn a_profile_a_plan_and_a_picture_use_the_same_names() {
    let program = load(BLOCK, |_| {});
    let profile = Profile::default();
    let mut options = RunOptions::default();
    options.profile = Some(profile.clone());
    session(&program, 1).call_with("main", [Tensor::zeros(DType::F32, &[9, 4]).unwrap()], &options).unwrap();
    let events = profile.take_events();
    let printed = plan(&program, Device::HOST);
    let picture = chainrt(&["graph", "--plan", "-"], expand(BLOCK)).success();
    assert_eq!(
        events.iter().map(|event| event.kernel).collect::<Vec<_>>(),
        ["plan.matmul", "plan.elementwise", "plan.matmul", "tf.Sin"]
    );
    for event in events {
        assert!(
            printed.contains(&format!("\"{}\"(", event.kernel))
                && printed.contains(&format!("place = {:?}", event.place))
        );
        assert!(picture.contains(event.kernel) && (picture.contains(&event.place) || event.place.starts_with("line")));
    }
}

#[test]
fn outlined_regions_print_and_run_as_the_ops_did() {
    let outlined = chainrt(&["opt", "--hoist-invariants", "--outline-regions"], expand(BLOCK)).success();
    insta::assert_snapshot!(outlined);
    assert_eq!(chainrt(&["opt", "--outline-regions"], &outlined).success(), outlined);
    let run = |level, text: &str| chainrt(&["run", "-", level, "--input", "x=[[1,2,3,4]]"], text).success();
    assert_eq!(run("-O0", &outlined), run("-O0", &expand(BLOCK)));
    assert_eq!(run("-O1", &outlined), run("-O1", &expand(BLOCK)));
    let impure = outlined.replace("tf.Sin", "tf.PrintV2");
    chainrt(&["run", "-", "--input", "x=[[1,2,3,4]]"], impure)
        .assert_fails(1, "holds only constants and pure numeric ops");
}

#[test]
fn the_manual_lists_the_rewrites() {
    let page = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/optimizer.md")).unwrap();
    let heading = "| rewrite | does |\n| --- | --- |\n";
    let (before, rest) = page.split_once(heading).unwrap();
    let after = rest.lines().skip_while(|line| line.starts_with('|'));
    let listed = chainrt(&["opt", "--list-rewrites"], "").success();
    let row = |line: &str| line.split_once(' ').map(|(name, summary)| format!("| `{name}` | {} |\n", summary.trim()));
    let rows: String = listed.lines().filter_map(row).collect();
    let after: String = after.map(|line| format!("{line}\n")).collect();
    common::assert_current("docs/optimizer.md", &format!("{before}{heading}{rows}{after}"));
}
