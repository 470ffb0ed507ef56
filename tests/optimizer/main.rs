//! Each rewrite of the optimiser, and its near misses: the kernels that run, and the answer of `-O0`.

#[path = "../common/mod.rs"]
mod common;
mod contract;
mod devices;
mod dtypes;
mod elementwise;
mod graph;
mod loops;
mod plans;
mod quantized;
mod rows;
mod shapes;

use chainrt::Tensor;
use common::{session, vector};
use graph::{Graph, load};

#[test]
fn a_convolution_takes_its_padding_batch_norm_residual_and_activation() {
    let mut g = Graph::new(1);
    let (x, skip) = (g.input(&[2, 9, 8, 6]), g.input(&[2, 5, 4, 20]));
    let padded = g.pad(&x, [[0, 0], [1, 1], [0, 2], [0, 0]]);
    let sums = g.convolve("Conv2D", &padded, [3, 3, 3, 20], 2, "VALID");
    let normal = g.batch_norm(&sums, 20, "is_training = false");
    let total = g.op("AddV2", &[&skip, &normal]);
    let y = g.op("Relu6", &[&total]);
    assert_eq!(g.run(&[&y]), ["plan.convolution"]);
    assert_eq!(g.run(&[&y, &padded]), ["tf.Pad", "plan.convolution"]);
    assert_eq!(g.run(&[&y, &sums]), ["plan.convolution", "plan.elementwise"]);
}

#[test]
fn a_layer_takes_nothing_that_would_change_its_meaning() {
    type Tail = fn(&mut Graph, &String) -> String;
    let tails: [(Tail, &[&str]); 7] = [
        (|g, y| g.with_weight("Mul", y, &[4]), &["plan.matmul"]),
        // Along the rows, although there are as many as there are columns.
        (|g, y| g.with_weight("Mul", y, &[4, 1]), &["plan.matmul", "plan.elementwise"]),
        (|g, y| g.with_weight("AddV2", y, &[3, 1, 4]), &["plan.matmul", "plan.elementwise"]),
        (
            |g, y| {
                let clamped = g.op("Relu", &[y]);
                g.with_weight("Mul", &clamped, &[4])
            },
            &["plan.matmul", "plan.elementwise"],
        ),
        (
            |g, y| {
                let top = g.weight(&[4]);
                g.op("RealDiv", &[&top, y])
            },
            &["plan.matmul", "plan.elementwise"],
        ),
        (
            |g, y| {
                let biased = g.with_scalar("AddV2", y, 0.1);
                g.with_scalar("Mul", &biased, f32::INFINITY)
            },
            &["plan.matmul"],
        ),
        (
            |g, y| {
                let raised = g.with_scalar("Maximum", y, 7.0);
                g.op("Relu6", &[&raised])
            },
            &["plan.matmul"],
        ),
    ];
    for (tail, kernels) in tails {
        let mut g = Graph::new(2);
        let x = g.input(&[4, 5]);
        let product = g.with_weight("MatMul transpose_b = true", &x, &[4, 5]);
        let y = tail(&mut g, &product);
        assert_eq!(g.run(&[&y]), kernels);
    }
    let mut g = Graph::new(3);
    let x = g.input(&[1, 4, 4, 3]);
    let deeper = g.pad(&x, [[0, 0], [1, 1], [1, 1], [0, 1]]);
    let y = g.convolve("Conv2D", &deeper, [3, 3, 4, 2], 1, "SAME");
    assert_eq!(g.run(&[&y]), ["tf.Pad", "plan.convolution"]);
}

#[test]
fn a_weight_of_several_pieces_gives_the_same_sums() {
    for (op, weight) in [("MatMul", [30, 36_001]), ("MatMul transpose_b = true", [36_001, 30])] {
        let mut g = Graph::new(40);
        let (x, skip) = (g.input(&[2, 30]), g.input(&[2, 36_001]));
        let product = g.with_weight(op, &x, &weight);
        let biased = g.with_weight("BiasAdd", &product, &[36_001]);
        let total = g.op("AddV2", &[&biased, &skip]);
        let y = g.op("Tanh", &[&total]);
        assert_eq!(g.run(&[&y]), ["plan.matmul"]);
    }
}

#[test]
fn winograd_takes_wide_three_by_three_convolutions() {
    let cases = [
        ([1, 14, 15, 32], 48, 1, "SAME", "plan.winograd_convolution"),
        ([3, 30, 33, 32], 32, 1, "VALID", "plan.winograd_convolution"),
        ([1, 14, 15, 32], 48, 2, "SAME", "plan.convolution"),
        ([1, 14, 15, 24], 48, 1, "SAME", "plan.convolution"),
        ([1, 5, 5, 32], 32, 1, "SAME", "plan.convolution"),
    ];
    for (shape, filters, stride, padding, kernel) in cases {
        let mut g = Graph::new(4);
        let x = g.input(&shape);
        let sums = g.convolve("Conv2D", &x, [3, 3, shape[3], filters], stride, padding);
        let normal = g.batch_norm(&sums, filters, "is_training = false");
        let y = g.swish(&normal);
        assert_eq!(g.run(&[&y]), [kernel]);
    }
    let mut g = Graph::new(5);
    let x = g.input(&[1, 13, 14, 32]);
    let sums = g.convolve("Conv2D", &x, [3, 3, 32, 32], 1, "SAME");
    let y = g.op("AddV2", &[&x, &sums]);
    assert_eq!(g.run(&[&y]), ["plan.winograd_convolution"]);
}

#[test]
fn an_expansion_feeds_its_depthwise_convolution_from_the_cache() {
    for (side, width, taps, stride) in [(9, 20, 3, 1), (16, 72, 5, 2), (5, 9, 7, 1), (70, 24, 3, 2), (11, 16, 2, 3)] {
        let mut g = Graph::new(6);
        let x = g.input(&[2, side, side + 1, 5]);
        let wide = g.convolve("Conv2D", &x, [1, 1, 5, width], 1, "SAME");
        let wide = g.batch_norm(&wide, width, "is_training = false");
        let wide = if stride == 1 { g.op("Relu6", &[&wide]) } else { g.swish(&wide) };
        let padded = g.pad(&wide, [[0, 0], [0, 1], [2, 0], [0, 0]]);
        let y = g.convolve("DepthwiseConv2dNative", &padded, [taps, taps, width, 1], stride, "SAME");
        let y = g.batch_norm(&y, width, "is_training = false");
        let y = if taps == 3 { g.op("Relu6", &[&y]) } else { g.swish(&y) };
        assert_eq!(g.run(&[&y]), ["plan.expand_depthwise"]);
        assert_eq!(g.run(&[&y, &wide]), ["plan.matmul", "plan.depthwise_convolution"]);
    }
}

#[test]
fn a_stem_feeds_its_depthwise_convolution_if_it_widens() {
    let cases: [(_, _, _, _, &[&str]); 5] = [
        (3, 32, 2, "SAME", &["plan.expand_depthwise"]),
        (2, 70, 1, "VALID", &["plan.expand_depthwise"]),
        (1, 9, 3, "SAME", &["plan.expand_depthwise"]),
        (3, 24, 2, "SAME", &["plan.convolution", "plan.depthwise_convolution"]),
        (32, 288, 1, "SAME", &["plan.winograd_convolution", "plan.depthwise_convolution"]),
    ];
    for (depth, width, stride, padding, kernels) in cases {
        let mut g = Graph::new(6);
        let x = g.input(&[2, 31, 16, depth]);
        let wide = g.convolve("Conv2D", &x, [3, 3, depth, width], stride, padding);
        let wide = g.swish(&wide);
        let y = g.convolve("DepthwiseConv2dNative", &wide, [3, 3, width, 1], 1, "SAME");
        assert_eq!(g.run(&[&y]), kernels);
    }
}

#[test]
fn a_custom_gradient_does_not_keep_an_activation_from_its_layer() {
    let mut g = Graph::new(6);
    let (x, one) = (g.input(&[1, 6, 7, 5]), g.scalar(1.0));
    let sums = g.convolve("Conv2D", &x, [3, 3, 5, 9], 1, "SAME");
    let smooth = g.swish(&sums);
    let y = g.define(format!("exec \"tf.IdentityN\"({smooth}, {sums}, {one}) : 3"), 3);
    assert_eq!(g.run(&[&y]), ["plan.convolution"]);
    assert_eq!(g.run(&[&y, &y.replace("#0", "#1"), &y.replace("#0", "#2")]), ["plan.convolution", "plan.elementwise"]);
}

#[test]
fn layer_normalization_is_one_pass_in_either_spelling() {
    let mut g = Graph::new(7);
    let x = g.input(&[2, 21, 50]);
    let mean = g.with_ints("Mean keep_dims = true", &x, &[-1]);
    let squares = g.op("SquaredDifference", &[&x, &mean]);
    let variance = g.with_ints("Mean keep_dims = true", &squares, &[2]);
    let variance = g.with_scalar("AddV2", &variance, 1e-5);
    let factor = g.op("Rsqrt", &[&variance]);
    let factor = g.with_weight("Mul", &factor, &[50]);
    let (scaled, shift) = (g.op("Mul", &[&x, &factor]), g.op("Mul", &[&mean, &factor]));
    let y = g.op("Sub", &[&scaled, &shift]);
    assert_eq!(g.run(&[&y]), ["plan.elementwise"]);

    let mut g = Graph::new(8);
    let x = g.input(&[6, 50]);
    let rows = g.with_ints("Reshape", &x, &[1, 6, 50, 1]);
    let normal = g.batch_norm(&rows, 6, "data_format = \"NCHW\"");
    let normal = g.with_ints("Reshape", &normal, &[6, 50]);
    let y = g.with_weight("Mul", &normal, &[50]);
    assert_eq!(g.run(&[&y]), ["plan.elementwise"]);
}

#[test]
fn a_reduction_that_is_not_along_the_rows_stays_apart() {
    for (axis, kernels) in [(1, &["plan.elementwise", "plan.elementwise"][..]), (0, &["tf.Sum", "plan.elementwise"])] {
        let mut g = Graph::new(9);
        let x = g.input(&[5, 5]);
        // Without its axis, the sum of each row is subtracted from a column.
        let sums = g.with_ints("Sum", &x, &[axis]);
        let y = g.op("Sub", &[&x, &sums]);
        assert_eq!(g.run(&[&y]), kernels);
    }
}

fn heads(g: &mut Graph, length: i32, order: &[i32]) -> String {
    let x = g.input(&[2, length as usize, 24]);
    let split = g.with_ints("Reshape", &x, &[2, length, 3, 8]);
    g.with_ints("Transpose", &split, order)
}

#[test]
fn attention_is_one_kernel_with_its_transposes() {
    for (queries, keys) in [(37, 19), (1, 19), (301, 70), (40, 1500)] {
        let mut g = Graph::new(10);
        let (q, k, v) = (
            heads(&mut g, queries, &[0, 2, 1, 3]),
            heads(&mut g, keys, &[0, 2, 3, 1]),
            heads(&mut g, keys, &[0, 2, 1, 3]),
        );
        let (scores, mask) = (g.op("BatchMatMulV2", &[&q, &k]), g.input(&[2, 1, 1, keys as usize]));
        let scaled = g.with_scalar("RealDiv", &scores, 3.0);
        let masked = g.op("AddV2", &[&scaled, &mask]);
        let weights = g.op("Softmax", &[&masked]);
        let mixed = g.op("BatchMatMulV2", &[&weights, &v]);
        let y = g.with_ints("Transpose", &mixed, &[0, 2, 1, 3]);
        assert_eq!(g.run(&[&y]), ["plan.attention"]);
        assert!(!g.run(&[&y, &weights]).contains(&"plan.attention"));
        let crosswise = g.with_ints("Transpose", &mixed, &[0, 3, 2, 1]);
        assert!(g.run(&[&crosswise]).contains(&"plan.attention"));
    }
}

#[test]
fn attention_is_found_in_the_einsums_of_keras() {
    let mut g = Graph::new(11);
    let x = g.input(&[2, 7, 10]);
    let [q, k, v] = [(); 3].map(|()| g.with_weight("Einsum equation = \"abc,cde->abde\"", &x, &[10, 3, 4]));
    let scores = g.op("Einsum equation = \"aecd,abcd->acbe\"", &[&k, &q]);
    let weights = g.op("Softmax", &[&scores]);
    let mixed = g.op("Einsum equation = \"acbe,aecd->abcd\"", &[&weights, &v]);
    let y = g.with_weight("Einsum equation = \"abcd,cde->abe\"", &mixed, &[3, 4, 10]);
    assert_eq!(g.run(&[&y]), ["plan.matmul", "plan.matmul", "plan.matmul", "plan.attention", "plan.matmul"]);
    // The weights are summed along the queries, not the keys.
    let other = g.op("Einsum equation = \"aceb,aecd->abcd\"", &[&weights, &v]);
    assert!(!g.run(&[&other]).contains(&"plan.attention"));
}

#[test]
fn shape_arithmetic_and_constants_fold_and_equal_ops_run_once() {
    let mut g = Graph::new(12);
    let (x, weight) = (g.input(&[3, 4]), g.weight(&[4, 3]));
    let (shape, flipped) = (g.op("Shape", &[&x]), g.op("Cos", &[&weight]));
    let term = g.op("Reshape", &[&flipped, &shape]);
    let (first, second) = (g.op("Sin", &[&x]), g.op("Sin", &[&x]));
    let y = g.op("AddN", &[&first, &second, &term]);
    assert_eq!(g.run(&[&y]), ["tf.Sin", "plan.elementwise"]);
}

#[test]
fn random_graphs_give_the_answers_of_o0() {
    for seed in 0..300 {
        let mut g = Graph::new(seed);
        let sizes = [(); 3].map(|()| [1, 2, 3, 3, 17, 40][g.rng.usize(..6)]);
        let some_shape = |g: &mut Graph| sizes.map(|size| if g.rng.u8(..3) == 0 { 1 } else { size });
        let mut values = vec![(g.input(&sizes), sizes)];
        for _ in 0..g.rng.usize(2..16) {
            let (x, mut shape) = values[g.rng.usize(values.len().saturating_sub(3)..values.len())].clone();
            let value = match g.rng.u8(..12) {
                0 | 1 => {
                    let op = ["Tanh", "Relu", "Neg", "Sigmoid", "Erf", "Softmax", "Elu", "Sin", "LeakyRelu"]
                        [g.rng.usize(..9)];
                    g.op(op, &[&x])
                }
                2 => g.swish(&x),
                3 | 4 => {
                    let (op, axis) = (["Sum", "Mean", "Max"][g.rng.usize(..3)], [2, 2, 2, 1, 0][g.rng.usize(..5)]);
                    shape[axis] = 1;
                    g.with_ints(&format!("{op} keep_dims = true"), &x, &[axis as i32])
                }
                5 => {
                    let depth = std::mem::replace(&mut shape[2], sizes[2]);
                    let product = g.with_weight("BatchMatMulV2", &x, &[depth, sizes[2]]);
                    g.with_scalar("RealDiv", &product, depth as f32)
                }
                6 if shape[1] == shape[2] => g.with_ints("Transpose", &x, &[0, 2, 1]),
                choice => {
                    let fresh = some_shape(&mut g);
                    let (y, other) = match choice {
                        7 => (g.input(&fresh), fresh),
                        8 => (g.weight(&fresh), fresh),
                        _ => values[g.rng.usize(..values.len())].clone(),
                    };
                    shape = std::array::from_fn(|axis| shape[axis].max(other[axis]));
                    let (op, is_first) =
                        (["AddV2", "Sub", "Mul", "Maximum", "Minimum"][g.rng.usize(..5)], g.rng.bool());
                    g.op(op, &if is_first { [&x, &y] } else { [&y, &x] })
                }
            };
            values.push((value, shape));
        }
        let other = g.rng.usize(..2 * values.len()).min(values.len() - 1);
        g.run(&[&values[values.len() - 1].0, &values[other].0]);
    }
}

#[test]
fn an_op_fails_as_it_does_without_the_optimiser_and_poisons_only_its_users() {
    let text = r#"func.func @main(%ch: !C, %x: !T, %i: !T) -> (!C, !T) {
          %zero = const dense<0> : tensor<i32>
          %unused = exec "tf.GatherV2"(%x, %i, %zero) : 1
          %poisoned = exec "tf.Neg"(%unused) : 1
          %folded = exec "tf.FloorDiv"(%zero, %zero) : 1
          %fine = exec "tf.Square"(%x) : 1
          %printed = "tfrt_fallback_async.print_tensor"(%fine, %ch) : (!T, !C) -> !C
          tfrt.return %printed, %poisoned : !C, !T
        }"#;
    let [written, optimized] = [true, false].map(|as_written| {
        let (mut options, output) = (chainrt::SessionOptions::default(), common::Captured::default());
        let session =
            chainrt::Session::with_options(&load(text, as_written), options.print_to(output.clone())).unwrap();
        let error = session.call("main", [vector(&[2.0_f32]), vector(&[5])]).unwrap_err();
        let mut lines: Vec<_> = error.diagnostics().unwrap().iter().map(ToString::to_string).collect();
        lines.sort();
        (lines, output.take())
    });
    assert_eq!((written.0.len(), written.1.as_str()), (2, "Tensor<type: float shape: [1] values: 4>\n"));
    assert_eq!(optimized, written);
}

#[test]
fn one_session_serves_more_shapes_than_it_keeps_plans_for() {
    let text = r#"func.func @main(%x: !T) -> !T {
          %n = exec "tf.Size"(%x) : 1
          %m = exec "tf.Cast"(%n) {DstT = f32} : 1
          %y = exec "tf.Mul"(%x, %m) : 1
          tfrt.return %y : !T
        }"#;
    let session = session(&load(text, false), 2);
    for len in (0..100).chain(0..100) {
        assert_eq!(
            session.call("main", [vector(&vec![2.0_f32; len])]).unwrap(),
            [vector(&vec![2.0 * len as f32; len])]
        );
    }
}

#[test]
fn a_key_that_stands_for_another_kernel_is_not_planned() {
    let text = r#"func.func @_tfrt_fallback_init(%ch: !C) -> !C {
          %created = tfrt_fallback_async.createop(%ch) key(5) device("CPU:0") "tf.Sub"() num_args(2)
          tfrt.return %created : !C
        }
        func.func @main(%x: !T) -> !T {
          %y = exec "tf.AddV2"(%x, %x) : 1
          %z = exec "tf.Exp"(%y) : 1
          tfrt.return %z : !T
        }"#;
    assert_eq!(
        session(&load(text, false), 1).call("main", [Tensor::scalar(3.0_f32)]).unwrap(),
        [Tensor::scalar(1.0_f32)]
    );
}

#[test]
fn gelu_and_its_near_misses_end_a_layer() {
    for (factor, half) in [
        (-std::f32::consts::FRAC_1_SQRT_2, 0.5),
        (-0.706, 0.5),
        (std::f32::consts::FRAC_1_SQRT_2, 0.5),
        (-std::f32::consts::FRAC_1_SQRT_2, 0.501),
    ] {
        let mut g = Graph::new(13);
        let x = g.input(&[40, 30]);
        let x = g.with_weight("MatMul", &x, &[30, 9]);
        let (scaled, halved) = (g.with_scalar("Mul", &x, factor), g.with_scalar("Mul", &x, half));
        let tail = g.op("Erfc", &[&scaled]);
        let y = g.op("Mul", &[&halved, &tail]);
        assert_eq!(g.run(&[&y]), ["plan.matmul"]);
    }
}

#[test]
fn the_tanh_form_of_gelu_and_its_near_misses_keep_their_values() {
    for (cubic, half) in [(0.044_715, 0.5), (0.045, 0.5), (0.044_715, 0.501)] {
        let mut g = Graph::new(17);
        let x = g.input(&[40, 30]);
        let x = g.with_weight("MatMul", &x, &[30, 9]);
        let cube = g.with_scalar("Pow", &x, 3.0);
        let cube = g.with_scalar("Mul", &cube, cubic);
        let inner = g.op("AddV2", &[&x, &cube]);
        let inner = g.with_scalar("Mul", &inner, 0.797_884_6);
        let gate = g.op("Tanh", &[&inner]);
        let (gate, halved) = (g.with_scalar("AddV2", &gate, 1.0), g.with_scalar("Mul", &x, half));
        let y = g.op("Mul", &[&halved, &gate]);
        assert_eq!(g.run(&[&y]), ["plan.matmul"]);
    }
}

fn joined(g: &mut Graph, parts: &[&String], axis: i32) -> String {
    let axis = g.ints(&[axis]);
    g.op("ConcatV2", &[parts, &[&axis]].concat())
}

#[test]
fn concatenations_are_read_from_their_parts() {
    let mut g = Graph::new(14);
    let [a, b, c] = [19, 8, 3].map(|channels| g.input(&[2, 9, 11, channels]));
    let inner = joined(&mut g, &[&a, &b], 3);
    let outer = joined(&mut g, &[&inner, &c, &a], -1);
    let normal = g.batch_norm(&outer, 49, "is_training = false");
    let active = g.op("Relu", &[&normal]);
    let sums = g.convolve("Conv2D", &active, [1, 1, 49, 8], 1, "SAME");
    let y = g.op("AddV2", &[&sums, &b]);
    assert_eq!(g.run(&[&y]), ["plan.join_matmul"]);
    assert_eq!(g.run(&[&y, &active, &inner]), ["plan.join", "plan.join", "plan.matmul"]);
    let smooth = g.swish(&normal);
    let y = g.convolve("Conv2D", &smooth, [3, 3, 49, 8], 1, "SAME");
    assert_eq!(g.run(&[&y]), ["plan.join", "plan.convolution"]);
    // Along another axis, the rows are other rows, and a vector of channels is not one for each column.
    let taller = joined(&mut g, &[&inner, &inner], 1);
    let scaled = g.with_weight("Mul", &taller, &[27]);
    let y = g.convolve("Conv2D", &taller, [1, 1, 27, 4], 1, "SAME");
    assert_eq!(g.run(&[&scaled]), ["plan.join", "plan.join", "plan.elementwise"]);
    assert_eq!(g.run(&[&y]), ["plan.join", "plan.join", "plan.matmul"]);
}

#[test]
fn a_gate_for_each_channel_is_applied_on_the_way_into_the_product() {
    let cases: [(&[usize], &[&str]); 5] = [
        (&[3, 1, 1, 13], &["plan.join_matmul"]),
        (&[13], &["plan.join_matmul"]),
        (&[3, 13, 1, 13], &["plan.join_matmul"]),
        (&[1, 13, 1, 13], &["plan.elementwise", "plan.matmul"]),
        (&[3, 1, 13, 1], &["plan.elementwise", "plan.matmul"]),
    ];
    for (shape, kernels) in cases {
        let mut g = Graph::new(15);
        let (x, gate) = (g.input(&[3, 13, 13, 13]), g.input(shape));
        let gated = g.op("Mul", &[&gate, &x]);
        let y = g.convolve("Conv2D", &gated, [1, 1, 13, 5], 1, "SAME");
        assert_eq!(g.run(&[&y]), kernels);
    }
}

#[test]
fn a_depthwise_layer_averages_its_lines_for_a_mean_over_the_image() {
    let cases = [(9, &[1, 2][..], 1), (30, &[-2, 1], 1), (3, &[1, 2], 3), (9, &[0, 1], 9), (9, &[0, 1, 2], 9)];
    for (width, axes, read_per_line) in cases {
        let mut g = Graph::new(15);
        let x = g.input(&[2, 11, width, 21]);
        let sums = g.convolve("DepthwiseConv2dNative", &x, [3, 3, 21, 1], 1, "SAME");
        let y = g.swish(&sums);
        let mean = g.with_ints("Mean", &y, axes);
        assert_eq!(g.events(&[&mean])[1].bytes / (2 * 11 * 21 * size_of::<f32>()), read_per_line);
        let turned = g.with_ints("Reshape", &y, &[2, width as i32, 21, 11]);
        let (again, other) = (g.with_ints("Mean keep_dims = true", &y, axes), g.with_ints("Mean", &turned, axes));
        let kernels = [
            "plan.depthwise_convolution",
            if read_per_line == 1 { "plan.mean_of_lines" } else { "tf.Mean" },
            "tf.Mean",
            "tf.Mean",
        ];
        assert_eq!(g.run(&[&y, &mean, &again, &other]), kernels);
    }
}

#[test]
fn a_row_that_is_repeated_serves_only_its_own_rows() {
    for shape in [&[70][..], &[3, 1, 70], &[9, 70], &[3, 9, 1]] {
        let mut g = Graph::new(15);
        let (x, mask) = (g.input(&[3, 9, 70]), g.input(shape));
        let (masked, raised) = (g.op("Sub", &[&mask, &x]), g.op("Exp", &[&x]));
        let weights = g.op("Softmax", &[&masked]);
        let mixed = g.op("Mul", &[&weights, &raised]);
        let y = g.op("AddV2", &[&mixed, &mask]);
        assert_eq!(g.run(&[&y]), ["plan.elementwise"]);
    }
}

#[test]
fn a_vector_for_the_channels_serves_every_block_of_a_formula() {
    // Some divide a block and some do not, and there are more vectors than keep a register.
    for channels in [3, 7, 40, 101, 200] {
        for ends_in_softmax in [false, true] {
            let mut g = Graph::new(16);
            let mut y = g.input(&[60_000 / channels, channels]);
            for op in ["Sub", "Mul", "AddV2", "Maximum"].repeat(2) {
                let vector = g.input(&[channels]);
                y = g.op(op, &[&vector, &y]);
            }
            if ends_in_softmax {
                y = g.op("Softmax", &[&y]);
            }
            assert_eq!(g.run(&[&y]), ["plan.elementwise"]);
        }
    }
}

#[test]
fn a_convolution_between_space_to_batch_and_back_is_a_dilated_one() {
    let apart = ["tf.SpaceToBatchND", "plan.convolution", "tf.BatchToSpaceND"];
    let cases: [(_, _, [i32; 2], usize, &[&str]); 5] = [
        ("Conv2D", "VALID", [2, 3], 0, &["plan.convolution"]),
        ("DepthwiseConv2dNative", "VALID", [2, 3], 0, &["plan.depthwise_convolution"]),
        ("Conv2D", "SAME", [2, 3], 0, &apart),
        ("Conv2D", "VALID", [3, 2], 0, &apart),
        ("Conv2D", "VALID", [2, 3], 1, &apart),
    ];
    for (op, padding, back, cropped, kernels) in cases {
        let mut g = Graph::new(16);
        let (x, block, back) = (g.input(&[2, 9, 10, 5]), g.ints(&[2, 3]), g.ints(&back));
        let [sides, crops] = [[[2, 3], [3, 5]], [[cropped, 1], [0, 2]]]
            .map(|sides| g.define(format!("const dense<{sides:?}> : tensor<2x2xi32>"), 1));
        let tiles = g.op("SpaceToBatchND", &[&x, &block, &sides]);
        let sums = g.convolve(op, &tiles, [3, 3, 5, 1], 1, padding);
        let images = g.op("BatchToSpaceND", &[&sums, &back, &crops]);
        assert_eq!(g.run(&[&images]), kernels);
    }
}

#[test]
fn only_the_rows_that_a_slice_keeps_are_computed() {
    let picked = ["plan.rows", "plan.matmul", "plan.elementwise", "plan.rows"];
    let whole = ["plan.matmul", "plan.elementwise", "tf.StridedSlice"];
    // The bounds along the rows and the columns, and the axis of a mean.
    let cases: [([i32; 3], _, _, &[&str]); 5] = [
        ([0, 1, 1], [0, 6, 1], 2, &picked),
        ([-3, -1, 1], [0, 6, 1], 2, &picked),
        ([0, 6, 2], [0, 6, 1], 2, &whole),
        ([0, 1, 1], [1, 6, 1], 2, &whole),
        ([0, 1, 1], [0, 6, 1], 1, &["plan.matmul", "tf.Mean", "plan.elementwise", "tf.StridedSlice"]),
    ];
    for (rows, columns, axis, kernels) in cases {
        let mut g = Graph::new(17);
        let x = g.input(&[2, 6, 6]);
        let product = g.with_weight("BatchMatMulV2", &x, &[6, 6]);
        let biased = g.with_weight("AddV2", &product, &[6]);
        let sum = g.op("AddV2", &[&biased, &x]);
        let mean = g.with_ints("Mean keep_dims = true", &sum, &[axis]);
        let centred = g.op("Sub", &[&sum, &mean]);
        let [begin, end, steps] = [0, 1, 2].map(|at| g.ints(&[[0, 2, 1][at], rows[at], columns[at]]));
        let y = g.op("StridedSlice", &[&centred, &begin, &end, &steps]);
        assert_eq!(g.run(&[&y]), kernels);
        assert!(!g.run(&[&y, &sum]).contains(&"plan.rows"));
    }
}
