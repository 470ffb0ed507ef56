//! Random chains of elementwise ops, whose results must keep their bits however they are fused.

use chainrt::Tensor;
use fastrand::Rng;

use crate::graph::Graph;

pub const EDGE_CASES: [f32; 12] =
    [0.0, -0.0, 1.0, -1.0, 3.0, 6.0, 1e6, -1e8, 1e-20, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn floats(tensor: &Tensor) -> &[f32] {
    tensor.as_slice().unwrap()
}

#[track_caller]
pub fn assert_same_bits(found: &Tensor, expected: &Tensor, g: &Graph) {
    assert_eq!(found.shape(), expected.shape());
    for (at, (found, expected)) in floats(found).iter().zip(floats(expected)).enumerate() {
        let is_same = found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan();
        assert!(is_same, "element {at} is {found:?}, but {expected:?} at -O0, in\n{}", g.outline());
    }
}

/// Appends a few elementwise ops. Their constants are often small integers, so that differences cancel.
pub fn elementwise_tail(g: &mut Graph, mut y: String, shape: &[usize], seed: u64) -> String {
    g.rng = Rng::with_seed(seed);
    let columns = shape[shape.len() - 1];
    let mut earlier = vec![y.clone()];
    for _ in 0..g.rng.usize(1..7) {
        y = match g.rng.u8(..16) {
            0 | 1 => {
                let op = pick(&mut g.rng, &["Relu", "Relu6"]);
                g.op(op, &[&y])
            }
            2 | 3 => {
                let ops = ["Sqrt", "Rsqrt", "Reciprocal", "Neg", "Tanh", "Sigmoid", "Erf", "Erfc", "Exp", "Elu", "Log"];
                let op = pick(&mut g.rng, &ops);
                g.op(op, &[&y])
            }
            4 => g.swish(&y),
            5 if shape.len() == 4 => g.batch_norm(&y, columns, "is_training = false"),
            5 | 6 => gelu(g, &y),
            choice => {
                let len = pick(&mut g.rng, &[1, columns]);
                let other = match choice {
                    7 => earlier[g.rng.usize(..earlier.len())].clone(),
                    8 => g.input(shape),
                    9 | 10 => g.weight(&[len]),
                    11 | 12 => {
                        let values: Vec<f32> = (0..len).map(|_| pick(&mut g.rng, &EDGE_CASES)).collect();
                        g.constant(&[len], &values)
                    }
                    _ => {
                        let values: Vec<f32> = (0..len).map(|_| g.rng.i8(-7..=7).into()).collect();
                        g.constant(&[len], &values)
                    }
                };
                let op = pick(&mut g.rng, &["AddV2", "Sub", "Sub", "Mul", "RealDiv", "RealDiv", "Maximum", "Minimum"]);
                let is_first = g.rng.u8(..4) > 0;
                g.op(op, &if is_first { [&y, &other] } else { [&other, &y] })
            }
        };
        earlier.push(y.clone());
    }
    y
}

pub fn gelu(g: &mut Graph, x: &String) -> String {
    let scaled = g.with_scalar("RealDiv", x, std::f32::consts::SQRT_2);
    let odd = g.op("Erf", &[&scaled]);
    let gate = g.with_scalar("AddV2", &odd, 1.0);
    let halved = g.with_scalar("Mul", x, 0.5);
    g.op("Mul", &[&halved, &gate])
}
