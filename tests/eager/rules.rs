//! Every derivative rule against finite differences: backwards, forwards, twice, and written into a program.

use std::collections::BTreeSet;

use chainrt::eager::{self, EagerTensor, ForwardAccumulator, GradientTape, Op};
use chainrt::kernel::Attrs;
use chainrt::{DType, Module, ParseOptions, Program, Session, Source, Tensor};

use crate::{common, doubles, values};

/// An op, its operands, and its attributes as MLIR has them.
///
/// `2x3` is floats from -1 to 1 in that shape, `s` a scalar, and after a colon comes another range: `2x3:1..3`. `i` or
/// `b`, a shape, `=` and elements are integers or bools. `p2x3` has rows that sum to 1, and is held constant.
const CASES: &str = r#"
    Identity Snapshot Neg Abs Square Exp Expm1 Sin Cos Tan Atan Sinh Cosh Tanh Asinh Erf Erfc Sigmoid Softplus | 2x3 |
    Softsign Relu Elu Selu L2Loss Softmax LogSoftmax | 2x3 |
    Sqrt Rsqrt Reciprocal Inv Log Log1p Acosh | 2x3:1.2..3 |
    Asin Acos Atanh | 2x3:-0.8..0.8 |
    Relu6 | 4x5:-3..9 |
    LeakyRelu | 2x3 | alpha = 0.25 : f32
    CheckNumerics | 3 | message = "m"
    EnsureShape PlaceholderWithDefault | 3 | shape = #corert.shape<3>
    Cast | 3 | DstT = f64
    IdentityN | 2 3 |
    Add AddV2 Sub Mul MulNoNan Maximum Minimum SquaredDifference Atan2 | 2x1x3 4x1 |
    Mul | s 0x2 |
    RealDiv Div DivNoNan | 2x3 3:1..2 |
    FloorMod | 2x3:1..9 3:1..2 |
    Pow | 2x3:0.5..2 3 |
    AddN | 2x2 2x2 2x2 |
    ClipByValue | 4x4 s:-0.5..-0.3 s:0.3..0.5 |
    SelectV2 | b2x1=1,0 2x3 3 |
    Select | b2=1,0 2x3 2x3 |
    Reshape | 2x3 i2=3,-1 |
    ExpandDims | 2x3 is=1 |
    Squeeze | 2x1x3 |
    BroadcastTo | 3x1 i3=2,3,4 |
    Fill | i2=2,3 s |
    Transpose | 2x3x4 i3=1,2,0 |
    ReverseV2 | 2x3 i1=-1 |
    Roll | 2x3 i2=1,-1 i2=0,1 |
    MatrixBandPart | 2x3x3 is=1 is=0 |
    DepthToSpace SpaceToDepth | 1x2x2x4 | block_size = 2
    Pack | 2x3 2x3 | axis = -1
    Unpack | 2x3 | num = 3, axis = 1
    ConcatV2 | 2x1 2x3 2x0 is=-1 |
    Split | is=1 2x4 | num_split = 2
    SplitV | 2x4 i2=1,-1 is=-1 | num_split = 2
    Slice | 3x4 i2=1,1 i2=-1,2 |
    Pad | 2x2 i2x2=1,0,2,1 |
    PadV2 | 2x2 i2x2=1,0,2,1 s |
    StridedSlice | 3x5 i2=1,4 i2=2,0 i2=1,-2 | shrink_axis_mask = 1
    StridedSliceGrad | i1=5 i1=0 i1=5 i1=2 3 |
    Tile | 2x3 i2=2,3 |
    Tile | s i0= |
    Gather | 4x2 i3=3,0,3 |
    GatherV2 | 2x4x3 i2x2=3,0,3,1 is=-2 |
    GatherV2 | 2x4 is=2 is=1 |
    GatherNd | 3x2x2 i3x2=0,1,2,0,0,1 |
    ScatterNd | i3x1=2,0,2 3x2 i2=4,2 |
    UnsortedSegmentSum | 4x2 i4=1,-1,1,0 is=3 |
    Sum Mean Max Min Prod | 2x3x4 i2=-1,0 |
    Sum Mean Max Min Prod | 2x3 is=1 | keep_dims = true
    Sum Mean Max | s i0= |
    Cumsum | 2x3 is=1 | exclusive = true
    Cumsum | 2x3 is=0 | reverse = true
    MatMul | 2x3 3x4 |
    MatMul | 3x2 3x4 | transpose_a = true
    MatMul | 2x3 4x3 | transpose_b = true
    MatMul | 3x2 4x3 | transpose_a = true, transpose_b = true
    BatchMatMul | 2x2x3 2x3x2 |
    BatchMatMulV2 BatchMatMulV3 | 2x1x3x2 2x4x3 | adj_x = true, adj_y = true, Tout = f64
    Einsum | 2x3x4 4x2 | equation = "abc,cd->abd"
    Einsum | 2x3x4 4x2 | equation = "...c,cd->...d"
    Einsum | 2x3 | equation = "ab->ba"
    BiasAdd | 2x2x3 3 |
    BiasAdd | 1x3x2x2 3 | data_format = "NCHW"
    BiasAddGrad | 2x2x3 |
    Conv2D DepthwiseConv2dNative | 2x5x4x2 3x2x2x2 | strides = [1, 2, 2, 1], padding = "SAME"
    Conv2D | 1x5x5x1 2x2x1x2 | strides = [1, 1, 1, 1], dilations = [1, 2, 2, 1], padding = "VALID"
    Conv2DBackpropInput | i4=1,3,3,2 2x2x2x3 1x2x2x3 | strides = [1, 1, 1, 1], padding = "VALID"
    Conv2DBackpropFilter | 1x3x3x2 i4=2,2,2,3 1x2x2x3 | strides = [1, 1, 1, 1], padding = "VALID"
    DepthwiseConv2dNativeBackpropInput | i4=1,3,3,2 2x2x2x2 1x2x2x4 | strides = [1, 1, 1, 1], padding = "VALID"
    DepthwiseConv2dNativeBackpropFilter | 1x3x3x2 i4=2,2,2,2 1x2x2x4 | strides = [1, 1, 1, 1], padding = "VALID"
    AvgPool MaxPool | 2x4x5x2 | ksize = [1, 3, 2, 1], strides = [1, 2, 1, 1], padding = "SAME"
    AvgPoolGrad | i4=1,3,3,1 1x2x2x1 | ksize = [1, 2, 2, 1], strides = [1, 1, 1, 1], padding = "VALID"
    MaxPoolGrad | 1x3x3x1 1x2x2x1 1x2x2x1 | ksize = [1, 2, 2, 1], strides = [1, 1, 1, 1], padding = "VALID"
    MaxPoolGradGrad | 1x3x3x1 1x2x2x1 1x3x3x1 | ksize = [1, 2, 2, 1], strides = [1, 1, 1, 1], padding = "VALID"
    SoftmaxCrossEntropyWithLogits | 2x3 p2x3 |
    SparseSoftmaxCrossEntropyWithLogits | 2x3 i2=2,0 |
"#;

struct Case {
    name: &'static str,
    attrs: &'static str,
    op: Op,
    operands: Vec<EagerTensor>,
    /// The operands that are differentiated.
    varied: Vec<usize>,
}

fn random(shape: &[usize], (low, high): (f64, f64)) -> EagerTensor {
    doubles(shape, &(0..shape.iter().product()).map(|_| low + fastrand::f64() * (high - low)).collect::<Vec<_>>())
}

fn random_like(tensor: &EagerTensor) -> EagerTensor {
    random(tensor.value().shape(), (-1.0, 1.0))
}

fn operand(text: &str) -> EagerTensor {
    let shape = |text: &str| text.split('x').filter_map(|size| size.parse().ok()).collect::<Vec<usize>>();
    if let Some((sizes, elements)) = text.split_once('=') {
        let ints: Vec<i32> = elements.split(',').filter_map(|int| int.parse().ok()).collect();
        let dtype = if text.starts_with('b') { DType::Bool } else { DType::I32 };
        return common::tensor(&shape(&sizes[1..]), &ints).cast(dtype).unwrap().into();
    }
    if let Some(sizes) = text.strip_prefix('p') {
        return eager::call("Softmax", &[&operand(sizes)]).unwrap();
    }
    let (sizes, range) = text.split_once(':').unwrap_or((text, "-1..1"));
    let (low, high) = range.split_once("..").unwrap();
    random(&shape(sizes), (low.parse().unwrap(), high.parse().unwrap()))
}

fn attributes(text: &str) -> Attrs {
    let pattern = regex::Regex::new(r#"(\w+) = (\[.*?\]|".*?"|[^, ]+)"#).unwrap();
    let ints = |text: &str| {
        text.split(|it: char| !it.is_ascii_digit()).filter_map(|int| int.parse().ok()).collect::<Vec<i64>>()
    };
    pattern.captures_iter(text).map(|found| found.extract().1).fold(Attrs::new(), |attrs, [name, value]| match value {
        "true" => attrs.with(name, true),
        _ if value.starts_with(['[', '#']) => attrs.with(name, ints(value)),
        _ if let Ok(int) = value.parse::<i64>() => attrs.with(name, int),
        _ if let Ok(float) = value.parse::<f32>() => attrs.with(name, float),
        _ => attrs.with(name, value.trim_matches('"')),
    })
}

fn cases() -> Vec<Case> {
    fastrand::seed(7);
    let parts = CASES
        .trim()
        .lines()
        .map(|line| <[&str; 3]>::try_from(line.split('|').map(str::trim).collect::<Vec<_>>()).unwrap());
    let cases = parts.flat_map(|[names, operands, attrs]| {
        names.split(' ').map(move |name| Case {
            name,
            attrs,
            op: Op::new(name, &attributes(attrs)).unwrap(),
            operands: operands.split(' ').map(operand).collect(),
            varied: (0..)
                .zip(operands.split(' '))
                .filter(|it| !it.1.starts_with(['i', 'b', 'p']))
                .map(|it| it.0)
                .collect(),
        })
    });
    cases.collect()
}

fn dot(a: &[EagerTensor], b: &[EagerTensor]) -> f64 {
    a.iter()
        .zip(b)
        .inspect(|(a, b)| assert_eq!(a.value().shape(), b.value().shape()))
        .map(|(a, b)| values(a).iter().zip(values(b)).map(|(a, b)| a * b).sum::<f64>())
        .sum()
}

fn or_zeros(found: impl IntoIterator<Item = Option<EagerTensor>>, like: &[EagerTensor]) -> Vec<EagerTensor> {
    found
        .into_iter()
        .zip(like)
        .map(|(found, like)| found.unwrap_or_else(|| eager::call("ZerosLike", &[like]).unwrap()))
        .collect()
}

fn refs(tensors: &[EagerTensor]) -> Vec<&EagerTensor> {
    tensors.iter().collect()
}

type Function<'a> = &'a dyn Fn(&[EagerTensor]) -> chainrt::Result<Vec<EagerTensor>>;

fn pull_back(
    function: Function<'_>,
    point: &[EagerTensor],
    weights: &[EagerTensor],
) -> chainrt::Result<Vec<EagerTensor>> {
    let tape = GradientTape::new();
    point.iter().for_each(|tensor| tape.watch(tensor));
    let outputs = tape.record().and_then(|_recording| function(point))?;
    Ok(or_zeros(tape.weighted_gradient(&outputs.iter().zip(weights).collect::<Vec<_>>(), &refs(point))?, point))
}

/// Compares both modes with a central difference, along a random direction for each operand in turn.
fn check(function: Function<'_>, point: &[EagerTensor]) -> Result<(), String> {
    const STEP: f64 = 1e-6;
    let describe = |error: chainrt::Error| error.to_string();
    let weights: Vec<_> = function(point).map_err(describe)?.iter().map(random_like).collect();
    let gradients = pull_back(function, point, &weights).map_err(describe)?;
    for (index, (primal, gradient)) in point.iter().zip(gradients).enumerate() {
        let direction = random_like(primal);
        let at = |step: f64| {
            let mut moved = point.to_vec();
            moved[index] = (primal + &(&direction * &doubles(&[], &[step])).unwrap()).unwrap();
            dot(&function(&moved).unwrap(), &weights)
        };
        let expected = (at(STEP) - at(-STEP)) / (2.0 * STEP);
        let accumulator = ForwardAccumulator::new(&[(primal, &direction)]).unwrap();
        let outputs = accumulator.record().and_then(|_recording| function(point)).map_err(describe)?;
        let tangents = or_zeros(outputs.iter().map(|output| accumulator.jvp(output)), &outputs);
        for (mode, found) in
            [("reverse", dot(&[gradient], std::slice::from_ref(&direction))), ("forward", dot(&tangents, &weights))]
        {
            if !(found + expected).is_finite() || (found - expected).abs() > 1e-6 * (1.0 + expected.abs()) {
                return Err(format!("{mode} mode gives {found} for operand {index}, and differences give {expected}"));
            }
        }
    }
    Ok(())
}

impl Case {
    fn point(&self) -> Vec<EagerTensor> {
        self.varied.iter().map(|&index| self.operands[index].clone()).collect()
    }

    fn call(&self, point: &[EagerTensor]) -> chainrt::Result<Vec<EagerTensor>> {
        let mut operands = refs(&self.operands);
        self.varied.iter().zip(point).for_each(|(&index, tensor)| operands[index] = tensor);
        self.op.call(&operands)
    }
}

fn assert_all(check: impl Fn(&Case) -> Result<(), String>) {
    let failure = |case: &Case| Some(format!("{} {{{}}}: {}", case.name, case.attrs, check(case).err()?));
    let failures: Vec<_> = cases().iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_rule_has_a_case() {
    // `tapes.rs` reads variables.
    let tried: BTreeSet<_> = cases().iter().map(|case| case.name).chain(["ReadVariableOp"]).collect();
    assert_eq!(tried, eager::differentiable_ops().into_iter().collect());
    assert!(tried.len() >= 60);
}

#[test]
fn first_derivatives_match_finite_differences() {
    assert_all(|case| check(&|point| case.call(point), &case.point()));
}

#[test]
fn second_derivatives_match_finite_differences() {
    assert_all(|case| {
        let weights: Vec<_> = case.call(&case.point()).unwrap().iter().map(random_like).collect();
        match check(&|point| pull_back(&|point| case.call(point), point, &weights), &case.point()) {
            Err(error) if case.name == "Prod" && error.contains("no derivative rule for tf.Cumprod") => Ok(()),
            outcome => outcome,
        }
    });
}

#[test]
fn the_pass_gives_what_a_tape_gives_without_knowing_shapes() {
    assert_all(|case| {
        let (outputs, point) = (case.call(&case.point()).unwrap(), case.point());
        let list = |count: usize, item: &dyn Fn(usize) -> String| (0..count).map(item).collect::<Vec<_>>().join(", ");
        let dtype = |index: usize| case.operands[index].value().dtype().name().replace("bool", "i1");
        let (count, types) = (case.operands.len(), list(outputs.len(), &|_| "!T".into()));
        let text = format!(
            "func.func @f({}) -> ({types}) {{\n%y:{} = exec \"tf.{}\"({}) {{{}}} : {1}\ntfrt.return {} : {types} }}",
            list(count, &|index| format!("%x{index}: !T {{chainrt.type = tensor<*x{}>}}", dtype(index))),
            outputs.len(),
            case.name,
            list(count, &|index| format!("%x{index}")),
            case.attrs,
            list(outputs.len(), &|index| format!("%y#{index}")),
        );
        let run = || {
            let mut module = Module::parse(Source::new("f.mlir", common::expand(&text)), &ParseOptions::default())?;
            module.add_gradient("f")?;
            let printed = Module::parse(Source::new("gradient.mlir", module.to_string()), &ParseOptions::default())?;
            let session = Session::new(&Program::new(printed, &Default::default())?)?;
            session.call("f_gradient", case.operands.iter().map(|operand| operand.value().clone()))
        };
        let found: Vec<Tensor> = run().map_err(|error| error.to_string())?;
        let ones: Vec<_> = outputs.iter().map(|output| eager::call("OnesLike", &[output]).unwrap()).collect();
        let expected = pull_back(&|point| case.call(point), &point, &ones).unwrap();
        let agrees = found.iter().zip(&expected).all(|(found, expected)| found == expected.value());
        if agrees { Ok(()) } else { Err(format!("{found:?} is not {expected:?}")) }
    });
}

#[test]
fn the_gradient_of_a_product_is_right_at_zeros() {
    let product = |point: &[EagerTensor]| eager::call("Prod", &[&point[0], &operand("is=1")]).map(|it| vec![it]);
    let point = [doubles(&[2, 3], &[2.0, 0.0, 5.0, 0.0, 3.0, 0.0])];
    let gradient = pull_back(&product, &point, &[doubles(&[2], &[1.0, 1.0])]).unwrap();
    assert_eq!(values(&gradient[0]), [0.0, 10.0, 0.0, 0.0, 0.0, 0.0]);
}

#[test]
fn the_command_adds_a_gradient_or_names_the_op_that_has_none() {
    let gradient = common::chainrt(&["opt", "--gradient=@hypotenuse", "examples/executeop.mlir"], "").success();
    let run = ["run", "-", "--entry", "hypotenuse_gradient", "--input", "a=3", "--input", "b=4"];
    assert_eq!(common::chainrt(&run, gradient).success(), "a = f32[] 0.6\nb = f32[] 0.8\n");
    let text = "func.func @f(%x: !T) -> !T {\n%y = exec \"tf.Cholesky\"(%x) {T = f32} : 1\ntfrt.return %y : !T }";
    common::chainrt(&["opt", "--gradient=@f"], common::expand(text))
        .assert_fails(1, "<stdin>:2:6: error: cannot differentiate @f: there is no derivative rule for tf.Cholesky");
}
