//! What a step remembers of its last operands, and calls without a frame, change no result.

mod common;

use chainrt::{DType, LoadOptions, Module, ParseOptions, Program, Session, Source, Tensor};
use fastrand::Rng;

use common::{expand, session, tensor, vector};

fn as_written(text: &str) -> Program {
    // The threshold keeps each function in one stream, which makes it direct.
    let text = format!("module attributes {{tfrt.cost_threshold = 1000000000 : i64}} {{\n{text}\n}}");
    let module = Module::parse(Source::new("test.mlir", expand(&text)), &ParseOptions::default()).unwrap();
    let mut options = LoadOptions::default();
    options.as_written = true;
    Program::new(module, &options).unwrap()
}

/// What one operand of an op is.
#[derive(Clone, Copy)]
enum Role {
    /// Elements of the op's main dtype.
    Data,
    Mask,
    /// A vector of small integers, one for each axis of the data. Its values may decide the result's shape.
    PerAxis,
    Axis,
}

use Role::{Axis, Data, Mask, PerAxis};

#[rustfmt::skip]
const OPS: &[(&[Role], &[&str])] = &[
    (&[Data], &[
        "Neg", "Abs", "Sign", "Square", "Sqrt", "Rsqrt", "Reciprocal", "Exp", "Log", "Log1p", "Sin", "Tanh", "Sigmoid",
        "Erf", "Floor", "Round", "Relu", "Relu6", "Elu", "Softplus", "IsNan", "LogicalNot", "Softmax", "LogSoftmax",
        "Identity", "Squeeze", "ZerosLike", "Shape",
    ]),
    (&[Data, Data], &[
        "AddV2", "Sub", "Mul", "Div", "RealDiv", "FloorDiv", "FloorMod", "Pow", "Maximum", "Minimum", "AddN", "BiasAdd",
        "SquaredDifference", "Less", "Equal", "GreaterEqual", "LogicalAnd", "MatMul", "BatchMatMulV2", "Pack",
    ]),
    (&[Mask, Data, Data], &["Select", "SelectV2"]),
    (&[Data, Axis], &["Sum", "Mean", "Prod", "Max", "Min", "All", "ArgMax", "ExpandDims", "Cumsum"]),
    (&[Data, PerAxis], &["Sum", "Reshape", "Transpose", "Tile", "BroadcastTo", "ReverseV2"]),
    (&[Data, PerAxis, PerAxis], &["Slice"]),
    (&[Data, PerAxis, PerAxis, PerAxis], &["StridedSlice"]),
    (&[Data, Data, Axis], &["ConcatV2"]),
    (&[Data, PerAxis, Axis], &["GatherV2"]),
];

fn random_tensor(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Tensor {
    let is_wild = rng.usize(..4) == 0;
    let mut number = || match rng.usize(..if is_wild { 12 } else { 1 }) {
        0..6 => f64::from(rng.f32()) * 8.0 - 3.0,
        special => [0.0, -0.0, -1.0, f64::NAN, f64::INFINITY, -1e30][special - 6],
    };
    let numbers = (0..shape.iter().product()).map(|_| number());
    match dtype {
        DType::F32 => tensor(shape, &numbers.map(|x| x as f32).collect::<Vec<_>>()),
        DType::I32 => tensor(shape, &numbers.map(|x| x as i32).collect::<Vec<_>>()),
        DType::I64 => tensor(shape, &numbers.map(|x| x as i64).collect::<Vec<_>>()),
        DType::U8 => tensor(shape, &numbers.map(|x| x as u8).collect::<Vec<_>>()),
        DType::Bool => tensor(shape, &numbers.map(|x| x > 0.0).collect::<Vec<_>>()),
        _ => tensor(shape, &numbers.collect::<Vec<_>>()),
    }
}

/// Draws the operands of several calls, all of the same types. The integers that steer an op change now and then.
fn calls_of_one_type(rng: &mut Rng, roles: &[Role], count: usize) -> Vec<Vec<Tensor>> {
    let dtypes = [DType::F32, DType::F32, DType::F32, DType::F64, DType::I32, DType::I64, DType::U8, DType::Bool];
    let dtype = rng.choice(dtypes).unwrap();
    let rank = rng.usize(..=4);
    let size = rng.usize(1..[2, 40, 9, 5, 4][rank]);
    let full: Vec<usize> = (0..rank).map(|_| if rng.bool() { size } else { rng.usize(1..=size) }).collect();
    let shape_of = |(index, role): (usize, &Role)| match role {
        Data | Mask if index > 0 && rng.bool() => {
            full[rng.usize(..=rank)..].iter().map(|&size| if rng.bool() { size } else { 1 }).collect()
        }
        Data | Mask => full.clone(),
        PerAxis => vec![rank],
        Axis => vec![],
    };
    let shapes: Vec<Vec<usize>> = roles.iter().enumerate().map(shape_of).collect();
    let mut calls: Vec<Vec<Tensor>> = Vec::new();
    for _ in 0..count {
        let operand = |index: usize| match (roles[index], calls.last()) {
            (Data, _) => random_tensor(rng, dtype, &shapes[index]),
            (Mask, _) => random_tensor(rng, DType::Bool, &shapes[index]),
            (_, Some(last)) if rng.usize(..8) > 0 => last[index].clone(),
            (Axis, _) => Tensor::scalar(rng.i32(-1..rank.max(1) as i32)),
            (PerAxis, _) => vector(&per_axis(rng, &full)),
        };
        calls.push((0..roles.len()).map(operand).collect());
    }
    calls
}

fn per_axis(rng: &mut Rng, shape: &[usize]) -> Vec<i32> {
    let mut values: Vec<i32> = match rng.usize(..3) {
        0 => (0..shape.len() as i32).collect(),
        1 => shape.iter().map(|&size| size as i32).collect(),
        _ => shape.iter().map(|_| rng.i32(-1..3)).collect(),
    };
    rng.shuffle(&mut values);
    values
}

/// The result as text, in which zeros keep their signs and all NaNs are equal, or the error.
fn outcome(session: &Session, operands: &[Tensor]) -> Result<String, String> {
    let result = session.call("main", operands.iter().cloned()).map_err(|error| error.to_string())?.remove(0);
    let elements = match (result.as_slice::<f32>(), result.as_slice::<f64>()) {
        (Some(floats), _) => format!("{floats:?}"),
        (_, Some(floats)) => format!("{floats:?}"),
        _ => format!("{:?}", result.as_bytes()),
    };
    Ok(format!("{} {:?} {elements}", result.dtype(), result.shape()))
}

fn assert_memos_change_nothing(op: &str, attributes: &str, roles: &[Role]) {
    let names: Vec<String> = (0..roles.len()).map(|index| format!("%a{index}")).collect();
    let parameters = names.iter().map(|name| format!("{name}: !T")).collect::<Vec<_>>().join(", ");
    let program = as_written(&format!(
        "func.func @main({parameters}) -> !T {{\n%y = exec \"tf.{op}\"({}) {attributes} : 1\ntfrt.return %y : !T\n}}",
        names.join(", ")
    ));
    let mut successes = 0;
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        // A memo needs more hits for each new routine, so a session sees only a few types.
        let remembering = session(&program, 1);
        for operands in (0..2).flat_map(|_| calls_of_one_type(&mut rng, roles, 6)) {
            let wanted = outcome(&session(&program, 1), &operands);
            assert_eq!(outcome(&remembering, &operands), wanted, "{op} of {operands:?}");
            successes += usize::from(wanted.is_ok());
        }
    }
    assert!(successes >= 12, "{op} succeeded only {successes} times");
}

#[test]
fn a_step_that_remembers_gives_what_a_new_one_does() {
    for (roles, ops) in OPS {
        ops.iter().for_each(|op| assert_memos_change_nothing(op, "", roles));
    }
    for dtype in ["f32", "i32", "i64", "i1", "f16"] {
        assert_memos_change_nothing("Cast", &format!("{{DstT = {dtype}}}"), &[Data]);
    }
    assert_memos_change_nothing("MatMul", "{transpose_a = true, transpose_b = true}", &[Data, Data]);
}

#[test]
fn a_result_is_not_written_over_by_a_later_step_or_call() {
    let text = r#"
        func.func @main(%x: !T) -> (!T, !T) {
          %a = exec "tf.Neg"(%x) : 1
          %same = exec "tf.Identity"(%a) : 1
          %b = exec "tf.Square"(%a) : 1
          %c = exec "tf.Neg"(%b) : 1
          tfrt.return %same, %c : !T, !T
        }"#;
    let session = session(&as_written(text), 1);
    let results: Vec<_> = (0..6).map(|n| session.call("main", [vector(&[n; 20])]).unwrap()).collect();
    for (n, results) in (0..).zip(results) {
        assert_eq!(results, [vector(&[-n; 20]), vector(&[-n * n; 20])]);
    }
}

const DIVIDING_LOOP: &str = r#"
    func.func private @divide(%x: !T, %by: !T) -> !T {
      %y = exec "tf.FloorDiv"(%x, %by) : 1
      tfrt.return %y : !T
    }
    func.func private @body(%n: !T, %x: !T, %stop: !T) -> (!T, !T, !T, i1) {
      %one = const dense<1> : tensor<i32>
      %y = tfrt.call @divide(%x, %n) : (!T, !T) -> !T
      %next = exec "tf.Sub"(%n, %one) : 1
      %differs = exec "tf.NotEqual"(%next, %stop) : 1
      %more = tfrt_fallback_async.predicate %differs
      tfrt.return %next, %y, %stop, %more : !T, !T, !T, i1
    }
    func.func @main(%n: !T, %x: !T, %stop: !T) -> !T {
      %yes = tfrt.constant.i1 true
      %end:3 = tfrt.while %yes @body(%n, %x, %stop) parallel_iterations(1) : (!T, !T, !T) -> (!T, !T, !T)
      tfrt.return %end#1 : !T
    }"#;

#[test]
fn a_late_iteration_fails_as_the_first_would() {
    let program = as_written(DIVIDING_LOOP);
    let run = |session: &Session, [n, stop]: [i32; 2]| {
        session.call("main", [Tensor::scalar(n), vector(&[40_320, -80_640]), Tensor::scalar(stop)])
    };
    let at_once = run(&session(&program, 1), [0, -1]).unwrap_err().to_string();
    for threads in [1, 2] {
        let session = session(&program, threads);
        assert_eq!(run(&session, [8, -2]).unwrap_err().to_string(), at_once);
        assert_eq!(run(&session, [8, 0]).unwrap(), [vector(&[1, -2])]);
    }
}

#[test]
fn concurrent_calls_of_other_types_share_no_memo() {
    let session = session(&as_written(DIVIDING_LOOP), 2);
    std::thread::scope(|scope| {
        for len in 1..=12 {
            let session = &session;
            scope.spawn(move || {
                for _ in 0..50 {
                    let operands = [Tensor::scalar(5), vector(&vec![120 * len; len as usize]), Tensor::scalar(0)];
                    assert_eq!(session.call("main", operands).unwrap(), [vector(&vec![len; len as usize])]);
                }
            });
        }
    });
}

#[test]
fn a_read_stays_a_snapshot_while_a_variable_changes_its_value_and_its_shape() {
    let text = r#"
        func.func @main(%start: !C, %x: !T, %delta: !T) -> (!C, !T, !T) {
          %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
          %set = exec.seq(%start) "tf.AssignVariableOp"(%v, %x)
          %read, %before = exec.seq(%set) "tf.ReadVariableOp"(%v) {dtype = i32} : 1
          %added = exec.seq(%read) "tf.AssignAddVariableOp"(%v, %delta)
          %again = exec.seq(%added) "tf.AssignAddVariableOp"(%v, %delta)
          %less = exec.seq(%again) "tf.AssignSubVariableOp"(%v, %x)
          %done, %after = exec.seq(%less) "tf.ReadVariableOp"(%v) {dtype = i32} : 1
          tfrt.return %done, %before, %after : !C, !T, !T
        }"#;
    let program = as_written(text);
    for lens in [[1, 30], [30, 300], [300, 1]] {
        let session = session(&program, 1);
        for (len, n) in lens.into_iter().flat_map(|len| (1..6).map(move |n| (len, n))) {
            let all = |value: i32| vector(&vec![value; len]);
            let x = all(n);
            assert_eq!(session.call("main", [x.clone(), all(10 * n)]).unwrap(), [all(n), all(20 * n)]);
            assert_eq!(x, all(n));
        }
        let error = session.call("main", [vector(&[1, 2]), vector(&vec![1; lens[1]])]).unwrap_err();
        assert!(error.to_string().contains("must have the variable's shape"), "{error}");
    }
}

#[test]
fn a_wrong_number_of_results_is_an_error_in_every_call() {
    let text = r#"
        func.func @main(%start: !C, %x: !T) -> (!C, !T) {
          %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
          %done, %none = exec.seq(%start) "tf.AssignVariableOp"(%v, %x) : 1
          tfrt.return %done, %none : !C, !T
        }"#;
    let session = session(&as_written(text), 1);
    assert!((0..6).all(|_| session.call("main", [Tensor::scalar(1)]).is_err()));
}
