//! A quantized program is near its original, and is one program: the optimiser, threads and files change none of it.

use std::fs;

use chainrt::{DType, LintOptions, LoadOptions, Module, ParseOptions, Precision, Profile, Program, QuantizeOptions};
use chainrt::{RunOptions, Source, Tensor, npy};

use crate::common::{self, chainrt_in, expand, program, session, session_for_one_call, tensor};
use crate::graph::{Graph, assert_close};

fn distance(found: &Tensor, expected: &Tensor) -> f32 {
    assert_eq!(found.shape(), expected.shape());
    let pairs = || found.as_slice::<f32>().unwrap().iter().zip(expected.as_slice::<f32>().unwrap());
    (pairs().map(|(a, b)| (a - b).powi(2)).sum::<f32>() / pairs().map(|(_, b)| b * b).sum::<f32>()).sqrt()
}

fn options(precision: Precision, samples: &[Vec<Tensor>]) -> QuantizeOptions {
    let mut options = QuantizeOptions::default();
    options.precision = precision;
    options.samples = samples.to_vec();
    options
}

/// Holds the quantized function to its original and to `-O0`, and gives the kernels that ran.
#[track_caller]
fn run(g: &Graph, result: &String, precision: Precision, is_calibrated: bool) -> Vec<&'static str> {
    let original = g.open_program(&[result], false);
    let samples = vec![g.inputs.clone(); is_calibrated.into()];
    let (quantized, report) = original.quantized(&options(precision, &samples)).unwrap();
    assert!(quantized.module().lint(&LintOptions::default()).is_empty());

    let (profile, mut profiled) = (Profile::default(), RunOptions::default());
    profiled.profile = Some(profile.clone());
    let serial = session(&quantized, 1);
    let found = serial.call_with("main", g.inputs.clone(), &profiled).unwrap();
    assert_eq!(serial.plan_fallbacks(), 0);
    let error = distance(&found[0], &session(&original, 1).call("main", g.inputs.clone()).unwrap()[0]);
    assert!(error < 0.03 && (error > 0.0) == (report.quantized > 0), "{error}");
    assert!(report.output_errors.iter().all(|output| (output.1 as f32 - error).abs() < 1e-5), "{report}");

    let text = quantized.module().to_string();
    let mut as_written = LoadOptions::default();
    as_written.as_written = true;
    let reread = Module::parse(Source::new("printed.mlir", &text), &ParseOptions::default()).unwrap();
    let plain = session(&Program::new(reread, &as_written).unwrap(), 2).call("main", g.inputs.clone()).unwrap();
    if text.contains("xi8>") && !text.contains("\"tf.Conv2D\"") && !text.contains("tf.Depthwise") {
        assert!(plain == found);
    }
    assert_close(&found, &plain, &g.outline());
    for threaded in [session(&quantized, 3), session_for_one_call(&quantized, 3)] {
        assert!(threaded.call("main", g.inputs.clone()).unwrap() == found);
    }
    profile.take_events().iter().map(|event| event.kernel).collect()
}

#[test]
fn every_spelling_of_a_matmul_is_quantized() {
    let cases: [(&str, &[usize], &[usize], bool); 10] = [
        ("MatMul", &[7, 33], &[33, 21], true),
        ("MatMul transpose_b = true", &[1, 33], &[70, 33], true),
        ("BatchMatMulV2", &[2, 5, 33], &[33, 21], true),
        ("BatchMatMulV2 adj_y = true", &[5, 33], &[1, 1, 21, 33], true),
        ("Einsum equation = \"abc,cde->abde\"", &[2, 5, 30], &[30, 3, 4], true),
        ("Einsum equation = \"...cd,ecd->...e\"", &[2, 5, 3, 10], &[12, 3, 10], true),
        ("MatMul transpose_a = true", &[33, 7], &[33, 21], false),
        ("BatchMatMulV2", &[2, 5, 33], &[2, 33, 21], false),
        ("Einsum equation = \"abc,cde->adbe\"", &[2, 5, 30], &[30, 3, 4], false),
        ("MatMul", &[7, 15], &[15, 17], false),
    ];
    for (op, input, weights, is_quantized) in cases {
        let mut g = Graph::new(1);
        let x = g.input(input);
        let product = g.with_weight(op, &x, weights);
        let y = g.op("Relu", &[&product]);
        for precision in [Precision::Int8, Precision::Bf16] {
            assert_eq!(run(&g, &y, precision, false).contains(&"plan.quantized_matmul"), is_quantized, "{op}");
        }
    }
}

#[test]
fn every_kind_of_convolution_is_quantized() {
    let plain = "strides = [1, 1, 1, 1], padding = \"SAME\"";
    let explicit = "strides = [1, 2, 1, 1], padding = \"EXPLICIT\", explicit_paddings = [0, 0, 2, 0, 1, 3, 0, 0]";
    let cases = [
        (format!("Conv2D {plain}"), 3, [3, 3, 3, 20], "plan.quantized_convolution"),
        (format!("Conv2D {plain}"), 20, [1, 1, 20, 20], "plan.quantized_matmul"),
        (format!("Conv2D {explicit}"), 20, [1, 1, 20, 20], "plan.quantized_convolution"),
        (format!("Conv2D {explicit}, dilations = [1, 2, 3, 1]"), 6, [3, 2, 6, 9], "plan.quantized_convolution"),
        (format!("Conv2D {plain}"), 12, [3, 3, 4, 15], "plan.quantized_convolution"),
        (format!("DepthwiseConv2dNative {plain}"), 35, [3, 3, 35, 1], "plan.quantized_depthwise"),
        (format!("DepthwiseConv2dNative {plain}"), 12, [3, 3, 12, 3], "chainrt.QuantizedConv2D"),
    ];
    for (op, channels, filter, kernel) in cases {
        let mut g = Graph::new(2);
        let x = g.input(&[2, 9, 8, channels]);
        let y = g.with_weight(&op, &x, &filter);
        assert_eq!(run(&g, &y, Precision::Int8, true), [kernel], "{op}");
        run(&g, &y, Precision::Int8, false);
        run(&g, &y, Precision::Bf16, false);
    }
}

#[test]
fn a_calibrated_residual_network_passes_bytes() {
    let mut g = Graph::new(3);
    let x = g.input(&[2, 9, 8, 16]);
    let stem = g.convolve("Conv2D", &x, [3, 3, 16, 16], 1, "SAME");
    let stem = g.batch_norm(&stem, 16, "is_training = false");
    let stem = g.pad(&stem, [[0, 0], [1, 1], [0, 2], [0, 0]]);
    let mut trunk = g.op("MaxPool ksize = [1, 3, 2, 1], strides = [1, 2, 1, 1], padding = \"VALID\"", &[&stem]);
    for _ in 0..2 {
        let padded = g.pad(&trunk, [[0, 0], [1, 1], [1, 1], [0, 0]]);
        let sums = g.convolve("Conv2D", &padded, [3, 3, 16, 24], 1, "VALID");
        let smooth = g.swish(&sums);
        let narrowed = g.convolve("Conv2D", &smooth, [1, 1, 24, 16], 1, "SAME");
        let total = g.op("AddV2", &[&narrowed, &trunk]);
        trunk = g.op("Relu", &[&total]);
    }
    assert_eq!(run(&g, &trunk, Precision::Int8, true).len(), 6);
    let options = options(Precision::Int8, &[g.inputs.clone()]);
    let quantized = g.program(&[&trunk], false).quantized(&options).unwrap().0;
    let plan = quantized.plan("main", &Default::default()).unwrap().to_string();
    assert_eq!(plan.matches("xui8>\n").count(), 5, "{plan}");
}

#[test]
fn gelu_is_found_in_each_spelling_and_nothing_else_is() {
    type Gate = fn(&mut Graph, &String) -> String;
    fn by_erf(g: &mut Graph, x: &String, divisor: f32) -> String {
        let argument = g.with_scalar("RealDiv", x, divisor);
        let odd = g.op("Erf", &[&argument]);
        g.with_scalar("AddV2", &odd, 1.0)
    }
    let by_erfc: Gate = |g, x| {
        let negated = g.op("Neg", &[x]);
        let argument = g.with_scalar("Mul", &negated, std::f32::consts::FRAC_1_SQRT_2);
        g.op("Erfc", &[&argument])
    };
    let by_tanh: Gate = |g, x| {
        let cube = g.with_scalar("Pow", x, 3.0);
        let cube = g.with_scalar("Mul", &cube, 0.044_715);
        let sum = g.op("AddV2", &[x, &cube]);
        let argument = g.with_scalar("Mul", &sum, 0.797_884_6);
        let odd = g.op("Tanh", &[&argument]);
        g.with_scalar("AddV2", &odd, 1.0)
    };
    let of_another: Gate = |g, x| {
        let other = g.op("Abs", &[x]);
        by_erf(g, &other, std::f32::consts::SQRT_2)
    };
    let gates: [(Gate, bool); 6] = [
        (|g, x| by_erf(g, x, std::f32::consts::SQRT_2), true),
        (by_erfc, true),
        (by_tanh, true),
        (|g, x| by_erf(g, x, 1.4), false),
        (|g, x| by_erf(g, x, -std::f32::consts::SQRT_2), false),
        (of_another, false),
    ];
    for (gate, is_gelu) in gates {
        let mut g = Graph::new(8);
        let x = g.input(&[5, 30]);
        let sums = g.with_weight("MatMul", &x, &[30, 20]);
        let x = g.with_weight("AddV2", &sums, &[20]);
        let [gate, half] = [gate(&mut g, &x), g.with_scalar("Mul", &x, 0.5)];
        let y = g.op("Mul", &[&gate, &half]);
        assert_eq!(run(&g, &y, Precision::Int8, false), ["plan.quantized_matmul"]);
        let quantized = g.program(&[&y], false).quantized(&QuantizeOptions::default()).unwrap().0;
        assert_eq!(quantized.module().to_string().contains("chainrt.PolynomialGelu"), is_gelu, "{}", g.outline());
    }
}

/// The entries share their weights through slots, as those of an imported model do.
const TIED: &str = r#"
    func.func @_tfrt_resource_init(%ready: !C) -> !C {
      %table = const dense<"0xWEIGHTS"> : tensor<500x64xf32>
      %set = tfrt_fallback_async.set_resource %ready, %table {device = "CPU:0", index = 0 : i64}
      tfrt.return %set : !C
    }
    func.func @main(%ids: !T {chainrt.type = tensor<?x?xi32>}) -> !T {
      %ready = tfrt.new.chain
      %got, %table = tfrt_fallback_async.get_resource %ready {device = "CPU:0", indices = [0]} : (!C) -> (!C, !T)
      %axis = const dense<0> : tensor<i32>
      %rows = exec "tf.GatherV2"(%table, %ids, %axis) : 1
      %logits = exec "tf.BatchMatMulV2"(%rows, %table) {adj_y = true} : 1
      tfrt.return %logits : !T
    }"#;

fn tied() -> String {
    let weights = Graph::new(4).random(&[500, 64], -1.0);
    TIED.replace(
        "WEIGHTS",
        &weights.iter().flat_map(|it| it.to_le_bytes()).map(|it| format!("{it:02X}")).collect::<String>(),
    )
}

#[test]
fn a_tied_embedding_is_stored_once_and_callers_stay_independent() {
    let original = program(&tied());
    let (quantized, report) = original.quantized(&QuantizeOptions::default()).unwrap();
    let [before, after] = [&original, &quantized].map(|program| {
        let mut bytes = Vec::new();
        program.write_compiled(&mut bytes).unwrap();
        bytes.len() as f32
    });
    assert!(report.quantized == 2 && after < 0.3 * before, "{after} of {before}");
    quantized.module().prove_independent_rows("main", &Default::default()).unwrap();

    let call = |program: &Program, ids: Tensor| session(program, 2).call("main", [ids]).map(|mut all| all.remove(0));
    let both = call(&quantized, tensor(&[2, 1], &[499, 3])).unwrap();
    assert!(distance(&both, &call(&original, tensor(&[2, 1], &[499, 3])).unwrap()) < 0.02);
    assert_eq!(
        call(&quantized, tensor(&[1, 1], &[3])).unwrap().as_slice(),
        Some(&both.as_slice::<f32>().unwrap()[500..])
    );
    assert!(call(&quantized, tensor(&[1, 1], &[500])).unwrap_err().to_string().contains("500"));
}

#[test]
fn the_layer_that_causes_the_error_keeps_its_floats() {
    let mut g = Graph::new(5);
    let x = g.input(&[20, 32]);
    let hidden = g.with_weight("MatMul", &x, &[32, 32]);
    // An outlier takes the whole range of each row, and the next layer then ignores it.
    let outlier: Vec<f32> = (0..32).map(|column| if column == 0 { 3000.0 } else { 0.0 }).collect();
    let outlier = g.constant(&[32], &outlier);
    let hidden = g.op("AddV2", &[&hidden, &outlier]);
    let mut weights = g.random(&[32, 32], -1.0);
    weights[..32].fill(0.0);
    let weights = g.constant(&[32, 32], &weights);
    let hidden = g.op("MatMul", &[&hidden, &weights]);
    let y = g.with_weight("MatMul", &hidden, &[32, 32]);

    let (original, mut options) = (g.program(&[&y], false), options(Precision::Int8, &[g.inputs.clone()]));
    let report = original.quantized(&options).unwrap().1;
    assert!(
        report.quantized == 3 && report.output_errors[0].1 > 0.5 && report.layer_errors[0].0 == "line 7",
        "{report}"
    );
    for (most, kept) in [(0.05, 1), (0.0, 3)] {
        options.max_error = Some(most);
        let (quantized, report) = original.quantized(&options).unwrap();
        assert!(report.kept == kept && report.output_errors[0].1 <= most, "{report}");
        assert_eq!(quantized.module().to_string().matches("\"tf.MatMul\"").count(), kept);
    }
}

#[test]
fn a_model_that_was_trained_for_quantization_keeps_its_integers() {
    let mut g = Graph::new(6);
    let (x, weights) = (g.input(&[9, 300]), g.weight(&[300, 20]));
    let x = g.op("FakeQuantWithMinMaxArgs min = -0.4 : f32, max = 0.9 : f32", &[&x]);
    let weights = g.op("FakeQuantWithMinMaxArgs min = -1.5 : f32, max = 1.5 : f32, narrow_range = true", &[&weights]);
    let y = g.op("MatMul", &[&x, &weights]);
    let report = g.program(&[&y], false).quantized(&options(Precision::Int8, &[g.inputs.clone()])).unwrap().1;
    assert!(report.quantized == 1 && report.output_errors[0].1 < 1e-6, "{report}");
}

#[test]
fn weights_with_a_scale_for_each_group_are_unpacked_once() {
    let mut g = Graph::new(9);
    let x = g.input(&[2, 1024]);
    let packed = g.define("const dense<3> : tensor<512x300xi8>".to_owned(), 1);
    let low = g.op("Cast DstT = f32", &[&packed]);
    let (high, axis) = (g.op("Neg", &[&low]), g.define("const dense<0> : tensor<i32>".to_owned(), 1));
    let integers = g.op("ConcatV2", &[&low, &high, &axis]);
    let (scales, groups) = (g.weight(&[8, 300]), g.ints(&(0..1024).map(|row| row / 128).collect::<Vec<_>>()));
    let scales = g.op("GatherV2", &[&scales, &groups, &axis]);
    let weights = g.op("Mul", &[&integers, &scales]);
    let y = g.op("MatMul", &[&x, &weights]);
    assert_eq!(g.run(&[&y]), ["plan.matmul"]);
    assert!(g.program(&[&y], false).plan("main", &Default::default()).unwrap().to_string().contains("groups of 128"));

    // These read, or make again, steps that would otherwise have been let go.
    let again = g.op("Neg", &[&low]);
    let shares = g.op("Softmax", &[&scales]);
    let logarithms = g.op("Log", &[&shares]);
    assert_eq!(g.run(&[&y, &again, &logarithms]), ["plan.matmul"]);
}

#[test]
fn products_of_bytes_are_exact() {
    let (mut rng, [rows, depth, columns]) = (fastrand::Rng::with_seed(7), [13, 70, 67]);
    let mut bytes =
        |shape: &[usize]| tensor(shape, &(0..shape.iter().product()).map(|_| rng.i8(..)).collect::<Vec<_>>());
    for (dtype, adjoint) in [(DType::I8, false), (DType::U8, true)] {
        let a = bytes(&[2, rows, depth]).cast(dtype).unwrap();
        let b = bytes(&if adjoint { [columns, depth] } else { [depth, columns] });
        let text = format!(
            r#"func.func @main(%a: !T, %b: !T) -> !T {{
              %y = exec "tf.BatchMatMulV3"(%a, %b) {{Tout = i32, adj_y = {adjoint}}} : 1
              tfrt.return %y : !T
            }}"#
        );
        let session = session(&program(&text), 2);
        let widened = [&a, &b].map(|operand| operand.cast(DType::I32).unwrap());
        assert!(session.call("main", [a, b]).unwrap() == session.call("main", widened).unwrap());
    }
}

#[test]
fn a_malformed_op_is_refused() {
    let cases = [
        ("QuantizedMatMul\"(%x, %bytes)", "weights of i8 take one operand of scales"),
        ("QuantizedMatMul\"(%x, %bytes, %x)", "must have a scale for each filter"),
        ("QuantizedMatMul\"(%x, %halves, %scales)", "weights of bf16 take no scales"),
        ("QuantizedMatMul\"(%x, %bytes, %scales) {transpose_b = true}", "the inner sizes differ"),
        ("QuantizedMatMul\"(%x, %bytes, %scales) {axes = 3 : i64}", "rank"),
        ("QuantizedMatMul\"(%x, %bytes, %scales) {scale = 0.0 : f32}", "scale is 0.0"),
        ("QuantizeAndDequantize\"(%x) {scale = 1.0 : f32, zero_point = 256 : i64}", "from 0 to 255"),
        ("QuantizedConv2D\"(%x, %bytes, %scales) {strides = [1, 1, 1, 1], padding = \"SAME\"}", "rank 4"),
    ];
    for (op, message) in cases {
        let text = format!(
            "func.func @main(%x: !T) -> !T {{
              %bytes = const dense<1> : tensor<2x3xi8>
              %halves = const dense<1.0> : tensor<2x3xbf16>
              %scales = const dense<1.0> : tensor<3xf32>
              %y = exec \"chainrt.{op} : 1
              tfrt.return %y : !T
            }}"
        );
        common::chainrt(&["run", "-", "-i", "x=[[1.0,2.0]]"], expand(&text)).assert_fails(1, message);
    }
}

#[test]
fn the_command_calibrates_from_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let compile = |flags: &str| {
        let line = format!("compile tied.mlir -o out.crt {flags}");
        chainrt_in(folder.path(), &line.split(' ').collect::<Vec<_>>(), "")
    };
    fs::write(at("tied.mlir"), expand(&tied())).unwrap();
    fs::create_dir(at("samples")).unwrap();
    compile("--quantize int4").assert_fails(2, "int8, bf16");
    compile("--calibrate samples").assert_fails(2, "--quantize");
    compile("--quantize int8 --max-error 0.1").assert_fails(2, "--calibrate");
    compile("--quantize int8 --calibrate absent").assert_fails(1, "cannot read the folder absent");
    compile("--quantize int8 --calibrate samples").assert_fails(1, "samples has no .npz");
    fs::write(at("samples/b.json"), r#"{"ids": [[700]]}"#).unwrap();
    compile("--quantize int8 --calibrate samples").assert_fails(1, "in sample 1 of 1");
    fs::write(at("samples/b.json"), r#"{"words": [[7]]}"#).unwrap();
    compile("--quantize int8 --calibrate samples").assert_fails(1, "b.json");
    assert!(!at("out.crt").exists());

    fs::write(at("samples/b.json"), r#"{"ids": [[7]]}"#).unwrap();
    fs::write(at("samples/._A.NPY"), "not an array").unwrap();
    npy::write_array(at("samples/A.NPY"), &tensor(&[1, 2], &[1, 2])).unwrap();
    let compiled = compile("--quantize int8 --calibrate samples");
    assert!(compiled.stderr.starts_with("layers quantized: 2 of 2\nerror of arr_0: 0.00"), "{}", compiled.stderr);
    assert!(chainrt_in(folder.path(), &["opt", "out.crt"], "").success().contains("tensor<500x64xi8>"));
}
