//! One fused graph serves many shapes, and gives for each what it would give if that shape had come first.

use chainrt::{Session, Tensor};
use fastrand::Rng;

use crate::common::{session, vector};
use crate::graph::{Graph, assert_close, load};

fn random(rng: &mut Rng, shape: &[usize]) -> Tensor {
    Tensor::new(shape, &(0..shape.iter().product()).map(|_| rng.f32() - 0.5).collect::<Vec<_>>()).unwrap()
}

/// Self-attention with its reshapes, as Keras writes them, on `[batch, length, 8]`.
fn attention() -> (Graph, String) {
    let mut g = Graph::new(1);
    let x = g.input(&[2, 3, 8]);
    let shape = g.op("Shape", &[&x]);
    let [zero, two, rest] = [&[0][..], &[2], &[2, 4]].map(|values| g.ints(values));
    let leading = g.op("Slice", &[&shape, &zero, &two]);
    let axis = g.define("const dense<0> : tensor<i32>".into(), 1);
    let split = g.op("ConcatV2", &[&leading, &rest, &axis]);
    let [q, k, v] = [(); 3].map(|()| {
        let rows = g.with_ints("Reshape", &x, &[-1, 8]);
        let product = g.with_weight("MatMul", &rows, &[8, 8]);
        let heads = g.op("Reshape", &[&product, &split]);
        g.with_ints("Transpose", &heads, &[0, 2, 1, 3])
    });
    let scores = g.op("BatchMatMulV2 adj_y = true", &[&q, &k]);
    let weights = g.op("Softmax", &[&scores]);
    let mixed = g.op("BatchMatMulV2", &[&weights, &v]);
    let merged = g.with_ints("Transpose", &mixed, &[0, 2, 1, 3]);
    let y = g.op("Reshape", &[&merged, &shape]);
    (g, y)
}

#[test]
fn a_new_shape_is_only_scheduled() {
    let (mut g, y) = attention();
    let [written, optimized] = [true, false].map(|as_written| session(&g.open_program(&[&y], as_written), 2));
    let mut fusions_after = |batch: usize, length: usize| {
        let input = [random(&mut g.rng, &[batch, length, 8])];
        assert_close(&optimized.call("main", input.clone()).unwrap(), &written.call("main", input).unwrap(), "");
        optimized.plan_fusions()
    };
    // There are more of these than the schedules that a region keeps.
    for length in 2..80 {
        assert_eq!(fusions_after(2 + length % 3, length), 1);
    }
    assert_eq!([fusions_after(1, 5), fusions_after(1, 9), fusions_after(3, 1), fusions_after(4, 1)], [2, 2, 3, 3]);
    assert_eq!([fusions_after(0, 5), fusions_after(0, 6), fusions_after(7, 7)], [4, 4, 4]);
    assert_eq!(optimized.plan_fallbacks(), 0);
}

#[test]
fn calls_with_new_shapes_go_on_side_by_side() {
    let (g, y) = attention();
    let [written, optimized] = [true, false].map(|as_written| session(&g.open_program(&[&y], as_written), 2));
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (written, optimized) = (&written, &optimized);
            scope.spawn(move || {
                let mut rng = Rng::with_seed(seed);
                for _ in 0..40 {
                    let shape = [rng.usize(1..4), rng.usize(1..40), 8];
                    let input = [random(&mut rng, &shape)];
                    assert_close(
                        &optimized.call("main", input.clone()).unwrap(),
                        &written.call("main", input).unwrap(),
                        "",
                    );
                }
            });
        }
    });
    assert_eq!(optimized.plan_fallbacks(), 0);
}

#[test]
fn sizes_from_another_region_are_symbols_too() {
    let text = r#"func.func @main(%ch: !C, %x: !T, %y: !T) -> (!C, !T) {
          %size = exec "tf.Size"(%x) : 1
          %factor = exec "tf.Cast"(%size) {DstT = f32} : 1
          %scaled = exec "tf.Mul"(%y, %factor) : 1
          %checked, %same = exec.seq(%ch) "tf.CheckNumerics"(%scaled) {message = "y"} : 1
          %rest = const dense<-1> : tensor<i32>
          %shape = exec "tf.Pack"(%rest, %size) : 1
          %rows = exec "tf.Reshape"(%same, %shape) : 1
          %z = exec "tf.Softmax"(%rows) : 1
          tfrt.return %checked, %z : !C, !T
        }"#;
    let [written, optimized] = [true, false].map(|as_written| session(&load(text, as_written), 1));
    let mut rng = Rng::with_seed(2);
    let mut fusions = Vec::new();
    for width in [2, 3, 4, 6, 5, 12] {
        let inputs = [vector(&vec![0.0_f32; width]), random(&mut rng, &[24])];
        match (optimized.call("main", inputs.clone()), written.call("main", inputs)) {
            (Ok(found), Ok(expected)) => assert_close(&found, &expected, ""),
            (found, expected) => assert_eq!(found.unwrap_err().to_string(), expected.unwrap_err().to_string()),
        }
        fusions.push(optimized.plan_fusions());
    }
    // Only the width that fails is tried anew.
    assert_eq!(fusions, [2, 2, 2, 2, 3, 3]);
    assert_eq!(optimized.plan_fallbacks(), 0);
}

/// Adds a random op on images. Some are right for only some sizes.
fn add_random_op(g: &mut Graph, x: &String, earlier: &String) -> String {
    let stride = g.rng.usize(1..3);
    let padding = ["SAME", "SAME", "VALID"][g.rng.usize(..3)];
    let axis = g.rng.i32(0..4);
    match g.rng.u8(..16) {
        0 | 1 => g.convolve("Conv2D", x, [3, 2, 4, 4], stride, padding),
        2 => g.convolve("DepthwiseConv2dNative", x, [3, 3, 4, 1], stride, padding),
        3 => {
            g.op(&format!("MaxPool ksize = [1, 2, 2, 1], strides = [1, {stride}, 1, 1], padding = \"{padding}\""), &[x])
        }
        4 => g.pad(x, [[0, 0], [1, 0], [stride, 1], [0, 0]]),
        5 => g.with_ints("Transpose", x, [&[0, 2, 1, 3], &[1, 0, 2, 3]][stride - 1]),
        6 => {
            let mean = g.with_ints("Mean keep_dims = true", x, [&[axis][..], &[1, 2]][stride - 1]);
            g.op("Sub", &[x, &mean])
        }
        7 => g.op("AddV2", &[x, earlier]),
        8 => {
            let axis = g.define(format!("const dense<{}> : tensor<i32>", axis % 3), 1);
            g.op("ConcatV2", &[x, earlier, &axis])
        }
        9 => g.with_ints("Reshape", x, [&[-1, 1, 2, 4], &[1, -1, 1, 4]][stride - 1]),
        10 => {
            let shape = g.op("Shape", &[earlier]);
            g.op(["Reshape", "BroadcastTo"][stride - 1], &[x, &shape])
        }
        11 => {
            let start = g.rng.i32(-3..3);
            let end = g.rng.i32(-3..5);
            let [begin, end, steps] = [[0, start], [0, end], [1, 1]].map(|values| g.ints(&values));
            g.op("StridedSlice begin_mask = 1 : i64, end_mask = 1 : i64", &[x, &begin, &end, &steps])
        }
        12 => {
            let size = g.op("Size", &[earlier]);
            let count = g.op("Cast DstT = f32", &[&size]);
            g.op("RealDiv", &[x, &count])
        }
        13 => g.with_weight("BatchMatMulV2", x, &[4, 4]),
        14 => g.op("Softmax", &[x]),
        _ => g.swish(x),
    }
}

#[test]
fn random_graphs_give_the_same_for_a_shape_whatever_came_before() {
    let mut successes = 0;
    for seed in 0..150 {
        let mut g = Graph::new(seed);
        let mut values = vec![g.input(&[1]), g.input(&[1])];
        for _ in 0..g.rng.usize(2..9) {
            let earlier = values[g.rng.usize(..values.len())].clone();
            values.push(add_random_op(&mut g, &values[values.len() - 1], &earlier));
        }
        let [as_written, program] = [true, false].map(|it| g.open_program(&[&values[values.len() - 1]], it));
        let [written, optimized] = [&as_written, &program].map(|program| session(program, 1));
        for _ in 0..8 {
            let mut size = || [0, 1, 1, 2, 2, 3, 4, 4, 5, 6, 9, 9][g.rng.usize(..12)];
            let shape = [size().min(3), size(), size(), 4];
            let other = shape.map(|size| if g.rng.u8(..8) == 0 { 1 } else { size });
            let inputs = [other, shape].map(|shape| random(&mut g.rng, &shape));
            let call = |session: &Session| session.call("main", inputs.clone()).map_err(|error| error.to_string());
            let context = format!("seed {seed}, {other:?} and {shape:?} in\n{}", g.outline());
            let found = call(&optimized);
            assert!(found == call(&session(&program, 1)), "{context}");
            match (found, call(&written)) {
                (Ok(found), Ok(expected)) => {
                    assert_close(&found, &expected, &context);
                    successes += 1;
                }
                (found, expected) => assert_eq!(found.is_err(), expected.is_err(), "{context}"),
            }
            assert_eq!(optimized.plan_fallbacks(), 0, "{context}");
        }
    }
    assert!(successes > 600, "only {successes} calls had shapes that fit");
}
