//! A function that is proved to have independent rows gives each the same in a batch as alone.

use chainrt::kernel::Kernels;
use chainrt::{Module, ParseOptions, Source, Tensor};

use crate::common::{expand, session};
use crate::graph::{Graph, assert_close, load};

fn obstacle(text: &str) -> Option<String> {
    let module = Module::parse(Source::new("test.mlir", expand(text)), &ParseOptions::default());
    let proof = module.unwrap_or_else(|error| panic!("{error}")).prove_independent_rows("main", &Kernels::default());
    proof.err().map(|error| error.diagnostics().unwrap()[0].message().to_owned())
}

fn scalar(g: &mut Graph, value: i32) -> String {
    g.define(format!("const dense<{value}> : tensor<i32>"), 1)
}

/// Adds an op that keeps the shape `[?, 4, 4]`. It may move the rows to another axis, mix them, or count them.
fn add_random_op(g: &mut Graph, x: &String, earlier: &String) -> String {
    let axis = [0, 1, 1, 2, 2, -1][g.rng.usize(..6)];
    let shape = g.op("Shape", &[x]);
    let [along, zero] = [axis, 0].map(|value| scalar(g, value));
    let pick = |g: &mut Graph, names: &[&'static str]| names[g.rng.usize(..names.len())];
    match g.rng.u8(..15) {
        0 => g.op("Tanh", &[x]),
        1 => g.op("Mul", &[x, earlier]),
        2 => {
            let op = pick(g, &["Sum keep_dims = true", "Max keep_dims = true", "Cumsum"]);
            let reduced = g.op(op, &[x, &along]);
            g.op("Sub", &[x, &reduced])
        }
        3 => g.with_ints("ReverseV2", x, &[axis]),
        4 => g.op("BatchMatMulV2", &[x, earlier]),
        5 => {
            // The rows are merged with another axis, before it or after it, and perhaps split in the other order.
            let orders = [[0, 1, 2], [1, 0, 2]];
            let [into, out_of] = [g.rng.usize(..2), g.rng.usize(..2)];
            let turned = g.with_ints("Transpose", x, &orders[into]);
            let matrix = g.with_ints("Reshape", &turned, &[-1, 4]);
            let product = g.with_weight("MatMul", &matrix, &[4, 4]);
            let split = g.with_ints("Reshape", &product, &[[-1, 4, 4], [4, -1, 4]][out_of]);
            g.with_ints("Transpose", &split, &orders[out_of])
        }
        6 => {
            let other = [[4, -1, 4], [-1, 2, 8], [2, -1, 8], [4, 4, -1]][g.rng.usize(..4)];
            let viewed = g.with_ints("Reshape", x, &other);
            let scanned = g.op("Cumsum", &[&viewed, &along]);
            g.op("Reshape", &[&scanned, &shape])
        }
        7 => {
            let size = g.op("GatherV2", &[&shape, &zero, &zero]);
            let index = scalar(g, axis.rem_euclid(3));
            let other = g.op("GatherV2", &[&shape, &index, &zero]);
            let chosen = if g.rng.u8(..4) == 0 { size } else { other };
            let count = g.op("Cast DstT = f32", &[&chosen]);
            g.op("RealDiv", &[x, &count])
        }
        8 => {
            let weight = g.weight(&[1, 4, 4]);
            let repeated = g.op("BroadcastTo", &[&weight, &shape]);
            g.op("AddV2", &[&repeated, x])
        }
        9 => {
            let joined = g.op("ConcatV2", &[earlier, x, &along]);
            let begin = g.ints(&[0, 1, 2].map(|other| i32::from(other == axis.rem_euclid(3))));
            g.op("Slice", &[&joined, &begin, &shape])
        }
        10 => {
            let equation = pick(g, &["abc,acd->abd", "abc,adc->abd", "abc,ecd->abd", "abb,acd->acd", "abc,ebc->abc"]);
            g.op(&format!("Einsum equation = \"{equation}\""), &[x, earlier])
        }
        11 => {
            let best = g.op("ArgMax output_type = i32", &[earlier, &along]);
            let last = scalar(g, 2);
            let picked = g.op("GatherV2 batch_dims = 1 : i64", &[x, &best, &last]);
            let picked = g.op("Sum", &[&picked, &last]);
            g.op("AddV2", &[x, &picked])
        }
        12 => {
            let (index, one) = (scalar(g, axis.rem_euclid(3)), scalar(g, 1));
            let size = g.op("GatherV2", &[&shape, &index, &zero]);
            let positions = g.op("Range", &[&zero, &size, &one]);
            let positions = g.op("Cast DstT = f32", &[&positions]);
            let placed =
                g.with_ints("Reshape", &positions, &[0, 1, 2].map(|it| if it == axis.rem_euclid(3) { -1 } else { 1 }));
            g.op("AddV2", &[x, &placed])
        }
        13 => {
            let sides = [0, 1, 2].map(|other| [i32::from(other == axis.rem_euclid(3)), 0]);
            let sides = g.define(format!("const dense<{sides:?}> : tensor<3x2xi32>"), 1);
            let padded = g.op("Pad", &[x, &sides]);
            let begin = g.ints(&[0, 0, 0]);
            g.op("Slice", &[&padded, &begin, &shape])
        }
        _ => {
            let turned = g.with_ints("Transpose", x, &[2, 1, 0]);
            let op = pick(g, &["Softmax", "Sigmoid", "Sigmoid"]);
            let mapped = g.op(op, &[&turned]);
            g.with_ints("Transpose", &mapped, &[2, 1, 0])
        }
    }
}

#[test]
fn random_graphs_that_are_proved_give_the_same_batched_and_alone() {
    let [mut proved, mut refused, mut refused_in_vain] = [0; 3];
    for seed in 0..600 {
        let mut g = Graph::new(seed);
        // With four rows every axis has one size, so an op that mixes them up does not fail.
        let mut values = vec![g.input(&[4, 4, 4]), g.input(&[4, 4, 4])];
        for _ in 0..g.rng.usize(1..6) {
            let earlier = values[g.rng.usize(..values.len())].clone();
            values.push(add_random_op(&mut g, &values[values.len() - 1], &earlier));
        }
        let text = g.text(&[&values[values.len() - 1]], |_| "{chainrt.type = tensor<?x4x4xf32>}".to_owned());
        let session = session(&load(&text, true), 1);
        let rows = |tensor: &Tensor, rows: &std::ops::Range<usize>| {
            Tensor::new(&[rows.len(), 4, 4], &tensor.as_slice::<f32>().unwrap()[16 * rows.start..16 * rows.end])
                .unwrap()
        };
        let together = session.call("main", g.inputs.clone());
        let requests = [0..1, 1..4];
        let apart = requests.each_ref().map(|own| session.call("main", g.inputs.iter().map(|input| rows(input, own))));
        if obstacle(&text).is_none() {
            proved += 1;
            for (own, alone) in requests.iter().zip(apart) {
                let context = format!("seed {seed} in\n{}", g.outline());
                assert_close(&[rows(&together.as_ref().unwrap()[0], own)], &alone.unwrap(), &context);
            }
        } else if let (Ok(together), [Ok(first), Ok(rest)]) = (together, apart) {
            refused += 1;
            let is_whole = together[0].shape() == [4, 4, 4];
            refused_in_vain += usize::from(
                is_whole
                    && [rows(&together[0], &(0..1)), rows(&together[0], &(1..4))]
                        == [first[0].clone(), rest[0].clone()],
            );
        }
    }
    assert!(proved > 250 && refused > 100, "{proved} were proved, and {refused} refused");
    assert!(10 * refused_in_vain < refused, "{refused_in_vain} of {refused} that were refused had independent rows");
}

#[test]
fn calls_branches_loops_and_checks_are_followed() {
    insta::glob!("../files", "rows/*.mlir", |path| {
        let mut verdicts = String::new();
        for part in std::fs::read_to_string(path).unwrap().split("// -----").map(str::trim_start) {
            let comment = part.lines().next().unwrap();
            let obstacle = obstacle(part);
            assert_eq!(obstacle.is_none(), comment.starts_with("// Proved"), "{comment}: {obstacle:?}");
            verdicts.extend(obstacle.map(|obstacle| format!("{comment}\n{obstacle}\n")));
        }
        insta::assert_snapshot!(verdicts);
    });
}
