//! Fused kernels on integers, bools and halves give the bits of the ops.

use chainrt::{DType, Profile, RunOptions, Tensor};

use crate::common::session;
use crate::graph::Graph;

const DTYPES: [(DType, &str); 8] = [
    (DType::F32, "f32"),
    (DType::F16, "f16"),
    (DType::BF16, "bf16"),
    (DType::I32, "i32"),
    (DType::I64, "i64"),
    (DType::Bool, "i1"),
    (DType::U8, "ui8"),
    (DType::I8, "i8"),
];

/// The values at which conversions and integer arithmetic have their edges.
const EDGES: [f64; 14] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -7.0,
    255.0,
    256.5,
    65520.0,
    16_777_217.0,
    -2_147_483_648.0,
    1e19,
    f64::INFINITY,
    f64::NAN,
];

#[derive(Clone)]
struct Typed {
    name: String,
    dtype: DType,
}

fn input(g: &mut Graph, shape: [usize; 3], dtype: DType) -> Typed {
    let shape = shape.map(|size| if g.rng.u8(..4) == 0 { 1 } else { size });
    let value = |_| if g.rng.bool() { EDGES[g.rng.usize(..EDGES.len())] } else { 20.0 * g.rng.f64() - 10.0 };
    let values: Vec<f64> = (0..shape.iter().product()).map(value).collect();
    Typed { name: g.given(Tensor::new(&shape, &values).unwrap().cast(dtype).unwrap()), dtype }
}

/// A value of this dtype: an earlier one, a constant or a new input.
fn operand(g: &mut Graph, values: &[Typed], shape: [usize; 3], dtype: DType) -> String {
    let spelling = DTYPES.iter().find(|known| known.0 == dtype).unwrap().1;
    let literal = match dtype {
        DType::F32 | DType::F16 | DType::BF16 => "-2.5",
        DType::Bool => "true",
        DType::U8 => "200",
        _ => "-3",
    };
    match (g.rng.u8(..3), values.iter().rev().skip(1).find(|value| value.dtype == dtype)) {
        (0, Some(earlier)) => earlier.name.clone(),
        (1, _) => g.define(format!("const dense<{literal}> : tensor<{spelling}>"), 1),
        _ => input(g, shape, dtype).name,
    }
}

fn add_random_op(g: &mut Graph, values: &[Typed], shape: [usize; 3]) -> Typed {
    let Typed { name: x, dtype } = values[values.len() - 1].clone();
    let is_float = matches!(dtype, DType::F32 | DType::F16 | DType::BF16);
    let pick = |g: &mut Graph, names: &[&'static str]| names[g.rng.usize(..names.len())];
    let (name, dtype) = match (g.rng.u8(..8), dtype) {
        (0, _) | (_, DType::U8 | DType::I8) => {
            let (to, spelling) = DTYPES[g.rng.usize(..DTYPES.len())];
            (g.op(&format!("Cast DstT = {spelling}"), &[&x]), to)
        }
        (1..=4, DType::Bool) => {
            let chosen = DTYPES[g.rng.usize(..DTYPES.len())].0;
            let [a, b] = [(); 2].map(|()| operand(g, values, shape, chosen));
            (g.op("SelectV2", &[&x, &a, &b]), chosen)
        }
        (5, DType::Bool) => (g.op("LogicalNot", &[&x]), dtype),
        (_, DType::Bool) => {
            let (op, y) = (pick(g, &["LogicalAnd", "LogicalOr", "NotEqual"]), operand(g, values, shape, dtype));
            (g.op(op, &[&x, &y]), dtype)
        }
        (1 | 2, _) => {
            let op = pick(g, &["Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"]);
            let y = operand(g, values, shape, dtype);
            (g.op(op, &[&x, &y]), DType::Bool)
        }
        (3, _) if is_float => {
            let op = pick(g, &["IsNan", "IsInf", "IsFinite"]);
            (g.op(op, &[&x]), DType::Bool)
        }
        (4, _) if is_float => {
            let op = pick(g, &["Max keep_dims = true", "Mean keep_dims = true"]);
            (g.with_ints(op, &x, &[2]), dtype)
        }
        (3 | 4, _) => {
            let divisor = g.define(format!("const dense<7> : tensor<{dtype}>"), 1);
            let op = pick(g, &["FloorDiv", "FloorMod"]);
            (g.op(op, &[&x, &divisor]), dtype)
        }
        (5, _) => {
            let op =
                pick(g, if is_float { &["Tanh", "Exp", "Sqrt", "Relu", "Softmax"] } else { &["Neg", "Abs", "Square"] });
            (g.op(op, &[&x]), dtype)
        }
        _ => {
            let (op, y) = (pick(g, &["AddV2", "Sub", "Mul", "Maximum", "Minimum"]), operand(g, values, shape, dtype));
            (g.op(op, &[&y, &x]), dtype)
        }
    };
    Typed { name, dtype }
}

/// The elements by their bits, with all NaNs alike.
fn bits(tensor: &Tensor) -> Vec<u64> {
    if let Some(integers) = tensor.as_slice::<i64>() {
        return integers.iter().map(|&integer| integer as u64).collect();
    }
    let wide = tensor.cast(DType::F64).unwrap();
    wide.as_slice::<f64>()
        .unwrap()
        .iter()
        .map(|value| if value.is_nan() { u64::MAX } else { value.to_bits() })
        .collect()
}

#[test]
fn random_graphs_give_the_bits_of_o0() {
    let [mut ops, mut fused_ops] = [0; 2];
    for seed in 0..1200 {
        let mut g = Graph::new(seed);
        let shape = [g.rng.usize(1..4), [1, 3, 40][g.rng.usize(..3)], [1, 2, 17, 70][g.rng.usize(..4)]];
        let mut values = vec![input(&mut g, shape, DTYPES[seed as usize % DTYPES.len()].0)];
        for _ in 0..g.rng.usize(2..12) {
            values.push(add_random_op(&mut g, &values, shape));
        }
        let results = [&values[values.len() - 1].name];
        let [written, optimized] = [true, false].map(|as_written| session(&g.open_program(&results, as_written), 2));
        let profile = Profile::default();
        let mut options = RunOptions::default();
        options.profile = Some(profile.clone());
        let found = &optimized.call_with("main", g.inputs.clone(), &options).unwrap()[0];
        let expected = &written.call("main", g.inputs.clone()).unwrap()[0];
        assert_eq!((found.dtype(), found.shape()), (expected.dtype(), expected.shape()));
        assert!(bits(found) == bits(expected), "seed {seed}: {found:?} is not {expected:?} in\n{}", g.outline());
        assert_eq!(optimized.plan_fallbacks(), 0);
        for event in profile.take_events() {
            ops += event.op_count;
            fused_ops += if event.op_count > 1 { event.op_count } else { 0 };
        }
    }
    assert!(4 * fused_ops > 3 * ops, "only {fused_ops} of {ops} ops were fused");
}
