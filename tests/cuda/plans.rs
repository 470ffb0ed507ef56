//! Plans on the GPU against the same ops there one by one. Many cases share a function, and so one generated module.

use chainrt::transfer_guard::{self, Level};
use chainrt::{DType, Device, Profile, Program, RunOptions, Session, SessionOptions, Tensor};

use crate::common::{Captured, vector};
use crate::elementwise::{assert_same_bits, elementwise_tail, pick};
use crate::graph::{Graph, assert_close, load};
use crate::{GPU, call, strictly_on};

/// Elements whose sums are exact in any order.
fn small_integers(g: &mut Graph, shape: &[usize]) -> Vec<f32> {
    (0..shape.iter().product()).map(|_| g.rng.i8(-3..=3).into()).collect()
}

fn input(g: &mut Graph, shape: &[usize]) -> String {
    let values = small_integers(g, shape);
    g.given(Tensor::new(shape, &values).unwrap())
}

fn with_weight(g: &mut Graph, op: &str, x: &String, shape: &[usize]) -> String {
    let values = small_integers(g, shape);
    let weight = g.constant(shape, &values);
    g.op(op, &[x, &weight])
}

/// The results with the optimiser and without it, and the kernels that the optimiser ran. A graph must give the bits
/// of the first call.
fn run(g: &Graph, results: &[String]) -> ([Vec<Tensor>; 2], Vec<&'static str>) {
    let results: Vec<&String> = results.iter().collect();
    let [optimized, written] = [false, true].map(|as_written| strictly_on(GPU, &g.open_program(&results, as_written)));
    let outputs = [&optimized, &written].map(|session| call(session, GPU, "main", &g.inputs).unwrap());
    for _ in 0..2 {
        assert!(call(&optimized, GPU, "main", &g.inputs).unwrap() == outputs[0], "{}", g.outline());
    }
    let profile = Profile::default();
    let mut options = RunOptions::default();
    options.profile = Some(profile.clone());
    let inputs: Vec<Tensor> = g.inputs.iter().map(|input| input.device_put(GPU).unwrap()).collect();
    optimized.call_with("main", inputs, &options).unwrap();
    assert_eq!(optimized.plan_fallbacks(), 0, "{}", g.outline());
    (outputs, profile.take_events().iter().map(|event| event.kernel).collect())
}

fn count(kernels: &[&str], name: &str) -> usize {
    kernels.iter().filter(|&&kernel| kernel == name).count()
}

#[test]
fn elementwise_ops_give_the_bits_of_o0_alone_and_in_every_kind_of_epilogue() {
    let convolution = |op: &str, stride| format!("{op} strides = [1, {stride}, {stride}, 1], padding = \"SAME\"");
    // The images, the op and its weights, and the result.
    type Layer = ([usize; 4], String, &'static [usize], [usize; 4]);
    let layers: [Layer; 8] = [
        ([1, 2, 3, 20], "BatchMatMulV2".into(), &[20, 7], [1, 2, 3, 7]),
        ([2, 5, 7, 12], "BatchMatMulV2".into(), &[12, 8], [2, 5, 7, 8]),
        ([1, 6, 6, 9], "BatchMatMulV2 adj_y = true".into(), &[5, 9], [1, 6, 6, 5]),
        ([1, 7, 7, 32], convolution("Conv2D", 1), &[3, 3, 32, 12], [1, 7, 7, 12]),
        ([2, 9, 8, 3], convolution("Conv2D", 2), &[3, 2, 3, 5], [2, 5, 4, 5]),
        ([1, 4, 4, 8], convolution("Conv2D", 1), &[1, 1, 4, 6], [1, 4, 4, 6]),
        ([2, 6, 5, 8], convolution("DepthwiseConv2dNative", 1), &[3, 3, 8, 1], [2, 6, 5, 8]),
        ([1, 6, 9, 5], convolution("DepthwiseConv2dNative", 2), &[5, 5, 5, 1], [1, 3, 5, 5]),
    ];
    let mut g = Graph::new(0);
    let mut results = Vec::new();
    for seed in 0..48 {
        let (images, op, weights, shape) = &layers[seed % layers.len()];
        let sums = if seed < 2 * layers.len() {
            let images = input(&mut g, images);
            with_weight(&mut g, op, &images, weights)
        } else {
            input(&mut g, shape)
        };
        results.push(elementwise_tail(&mut g, sums, shape, seed as u64));
    }
    let ([found, expected], kernels) = run(&g, &results);
    found.iter().zip(&expected).for_each(|(found, expected)| assert_same_bits(found, expected, &g));
    let layers = ["plan.matmul", "plan.convolution", "plan.depthwise_convolution"].map(|name| count(&kernels, name));
    assert_eq!(layers, [6, 6, 4]);
}

#[test]
fn a_bias_and_a_residual_are_added_by_the_product_itself_or_in_large_tiles() {
    let mut g = Graph::new(1);
    let mut results = Vec::new();
    let pointwise = "Conv2D strides = [1, 1, 1, 1], padding = \"SAME\"";
    for (side, filter) in [(3, [1, 1, 300, 5]), (120, [2, 2, 4, 132])] {
        let images = input(&mut g, &[1, side, side, filter[2]]);
        let sums = with_weight(&mut g, pointwise, &images, &filter);
        let biased = with_weight(&mut g, "BiasAdd", &sums, &filter[3..]);
        let residual = input(&mut g, &[1, side, side, filter[3]]);
        results.push(g.op("AddV2", &[&residual, &biased]));
    }
    let ([found, expected], kernels) = run(&g, &results);
    assert!(found == expected);
    assert_eq!(kernels, ["plan.matmul", "plan.convolution"]);
}

#[test]
fn rows_of_any_length_are_reduced_within_their_kernel() {
    let mut g = Graph::new(2);
    let mut results = Vec::new();
    for len in [2, 7, 64, 130, 1024, 1027, 4096] {
        let [x, mask] = [&[3, 5, len][..], &[3, 1, len]].map(|shape| input(&mut g, shape));
        let masked = g.op("Sub", &[&x, &mask]);
        results.push(g.op("Softmax", &[&masked]));
        let most = g.with_ints("Max keep_dims = true", &x, &[2]);
        let per_row = input(&mut g, &[5, 1]);
        let level = g.op("Mul", &[&most, &per_row]);
        let shifted = g.op("Sub", &[&x, &level]);
        results.push(g.with_ints("Mean", &shifted, &[2]));
    }
    let ([found, expected], kernels) = run(&g, &results);
    assert_close(&found, &expected, &g.outline());
    assert_eq!(kernels, ["plan.elementwise"; 14]);
}

#[test]
fn halves_integers_and_bools_fuse() {
    let mut g = Graph::new(3);
    let mut results = Vec::new();
    for dtype in [DType::F16, DType::BF16, DType::I32, DType::I64] {
        for columns in [8, 9] {
            let [x, y] = [&[6, columns][..], &[columns]].map(|shape| {
                let values: Vec<f32> = g.random(shape, -1.0).iter().map(|value| 100.0 * value).collect();
                g.given(Tensor::new(shape, &values).unwrap().cast(dtype).unwrap())
            });
            let product = g.op("Mul", &[&x, &y]);
            let sum = g.op("AddV2", &[&product, &x]);
            let [is_less, is_large] = [[&x, &y], [&y, &sum]].map(|operands| g.op("Less", &operands));
            let both = g.op("LogicalAnd", &[&is_less, &is_large]);
            let neither = g.op("LogicalNot", &[&both]);
            let chosen = g.op("SelectV2", &[&neither, &sum, &y]);
            let other = pick(&mut g.rng, &["f32", "i32", "ui8", "bf16", "i1"]);
            results.push(g.op(&format!("Cast DstT = {other}"), &[&chosen]));
        }
    }
    let ([found, expected], kernels) = run(&g, &results);
    assert!(found == expected);
    assert_eq!(count(&kernels, "plan.elementwise"), 8, "{kernels:?}");
}

#[test]
fn a_product_takes_any_transposes_around_it() {
    let mut g = Graph::new(4);
    let mut results = Vec::new();
    for _ in 0..60 {
        let [batch, heads, rows, depth, columns] = [(); 5].map(|()| pick(&mut g.rng, &[1, 2, 3, 8]));
        let [left, right, result] = [(); 3].map(|()| {
            let mut order = [0, 1, 2, 3];
            g.rng.shuffle(&mut order);
            order
        });
        let shared_heads = pick(&mut g.rng, &[heads, 1]);
        let operands = [(left, [batch, heads, rows, depth]), (right, [batch, shared_heads, depth, columns])];
        let [a, b] = operands.map(|(order, shape)| {
            let mut stored = [0; 4];
            order.iter().zip(shape).for_each(|(&axis, size)| stored[axis as usize] = size);
            let x = input(&mut g, &stored);
            g.with_ints("Transpose", &x, &order)
        });
        let product = g.op("BatchMatMulV2", &[&a, &b]);
        results.push(g.with_ints("Transpose", &product, &result));
    }
    let ([found, expected], kernels) = run(&g, &results);
    assert!(found == expected);
    assert!(count(&kernels, "plan.product") > 30, "{kernels:?}");
}

/// `Lgamma` has no kernel on a GPU, and `%axis` steers an op.
const MIXED: &str = r#"func.func @main(%x: !T, %axis: !T) -> (!T, !T, !T, !T) {
  %one = const dense<1> : tensor<i32>
  %a = exec "tf.Square"(%x) : 1
  %b = exec "tf.Lgamma"(%a) : 1
  %c = exec "tf.Sub"(%b, %x) : 1
  %d = exec "tf.Cumsum"(%c, %axis) : 1
  %e = exec "tf.Identity"(%b) : 1
  %size = exec "tf.Size"(%d) : 1
  %n = exec "tf.AddV2"(%size, %one) : 1
  tfrt.return %d, %b, %e, %n : !T, !T, !T, !T
}"#;

#[derive(Debug, PartialEq)]
struct Observed {
    results: Result<Vec<(Device, Tensor)>, String>,
    log: Vec<String>,
}

fn observe(program: &Program, inputs: &[Tensor], level: Level) -> Vec<Observed> {
    let log = Captured::default();
    let mut options = SessionOptions::default();
    options.device = GPU;
    options.log_placement = true;
    let session = Session::with_options(program, options.log_to(log.clone())).unwrap();
    let observe_call = |_| {
        let guarded = transfer_guard::scope(None, level);
        let results = session.call("main", inputs.to_vec());
        drop(guarded);
        assert_eq!(session.plan_fallbacks(), 0);
        let fetch = |result: Tensor| (result.device(), result.device_get().unwrap());
        let mut log: Vec<String> = log.take().lines().map(str::to_owned).collect();
        log.sort();
        Observed { results: results.map(|all| all.into_iter().map(fetch).collect()).map_err(|it| it.to_string()), log }
    };
    (0..3).map(observe_call).collect()
}

#[test]
fn a_plan_logs_refuses_and_places_what_its_ops_would() {
    for text in [MIXED.to_owned(), MIXED.replace("Lgamma", "Tanh")] {
        let [optimized, written] = [false, true].map(|as_written| load(&text, as_written));
        for devices in [[GPU, GPU], [GPU, Device::HOST], [Device::HOST; 2]] {
            let inputs = [vector(&[1.5_f32, 2.0, 3.0]), Tensor::scalar(0)];
            let inputs = [0, 1].map(|index| inputs[index].device_put(devices[index]).unwrap());
            for level in [Level::Allow, Level::Log, Level::Disallow] {
                assert_eq!(observe(&optimized, &inputs, level), observe(&written, &inputs, level), "{level:?}");
            }
        }
    }
}
