//! Functions of single elements, and their broadcasting.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::{Gradients, Rules, Site, Term};

const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_SCALE_TIMES_ALPHA: f64 = 1.758_099_340_847_376_8;

/// A rule from the operand, the result and its gradient.
macro_rules! unary {
    (|$x:pat_param, $y:pat_param, $g:ident| $gradient:expr) => {
        |site| {
            let [$x, $y, $g] = site.xyg();
            Ok(vec![$gradient])
        }
    };
}

/// A rule from the two operands, the result and its gradient.
macro_rules! binary {
    (|$x:pat_param, $y:pat_param, $z:pat_param, $g:ident| $gradients:expr) => {
        |site| {
            let ([$x, $y], [_, $z, $g]) = (site.inputs(), site.xyg());
            site.unbroadcast($gradients)
        }
    };
}

pub(super) const RULES: Rules = &[
    ("Identity Snapshot CheckNumerics EnsureShape PlaceholderWithDefault ReadVariableOp", unary!(|_, _, g| g)),
    ("IdentityN", |site| Ok(site.incoming.iter().map(|gradient| gradient.unwrap_or(site.nothing())).collect())),
    ("Cast", |site| Ok(vec![site.g().cast(site.dtype("SrcT")?)])),
    ("Neg", unary!(|_, _, g| -g)),
    ("Abs", unary!(|x, _, g| g * x.map("Sign"))),
    ("Square", unary!(|x, _, g| g * (x * 2.0))),
    ("Sqrt", unary!(|_, y, g| g * (0.5 / y))),
    ("Rsqrt", unary!(|_, y, g| g * (y * y * y * -0.5))),
    ("Reciprocal Inv", unary!(|_, y, g| g * -(y * y))),
    ("Exp", unary!(|_, y, g| g * y)),
    ("Expm1", unary!(|x, _, g| g * x.map("Exp"))),
    ("Log", unary!(|x, _, g| g / x)),
    ("Log1p", unary!(|x, _, g| g / (x + 1.0))),
    ("Sin", unary!(|x, _, g| g * x.map("Cos"))),
    ("Cos", unary!(|x, _, g| g * -x.map("Sin"))),
    ("Tan", unary!(|_, y, g| g * (y * y + 1.0))),
    ("Asin", unary!(|x, _, g| g * (1.0 - x * x).map("Rsqrt"))),
    ("Acos", unary!(|x, _, g| g * -(1.0 - x * x).map("Rsqrt"))),
    ("Atan", unary!(|x, _, g| g / (x * x + 1.0))),
    ("Sinh", unary!(|x, _, g| g * x.map("Cosh"))),
    ("Cosh", unary!(|x, _, g| g * x.map("Sinh"))),
    ("Tanh", unary!(|_, y, g| g * (1.0 - y * y))),
    ("Asinh", unary!(|_, y, g| g / y.map("Cosh"))),
    ("Acosh", unary!(|_, y, g| g / y.map("Sinh"))),
    ("Atanh", unary!(|x, _, g| g / (1.0 - x * x))),
    ("Erf", unary!(|x, _, g| g * ((-(x * x)).map("Exp") * FRAC_2_SQRT_PI))),
    ("Erfc", unary!(|x, _, g| g * ((-(x * x)).map("Exp") * -FRAC_2_SQRT_PI))),
    ("Sigmoid", unary!(|_, y, g| g * (y * (1.0 - y)))),
    ("Softplus", unary!(|x, _, g| g * x.map("Sigmoid"))),
    ("Softsign", unary!(|x, _, g| g / (x.map("Abs") + 1.0).map("Square"))),
    ("Relu", unary!(|x, _, g| x.exceeds(0.0).choose(g, 0.0))),
    ("Relu6", unary!(|x, _, g| x.exceeds(0.0).then("LogicalAnd", [x.is_below(6.0)]).choose(g, 0.0))),
    ("Elu", unary!(|_, y, g| g * y.is_below(0.0).choose(y + 1.0, 1.0))),
    ("Selu", unary!(|_, y, g| g * y.is_below(0.0).choose(y + SELU_SCALE_TIMES_ALPHA, SELU_SCALE))),
    ("LeakyRelu", |site| {
        let ([x, _, g], alpha) = (site.xyg(), site.attrs.get_or("alpha", 0.2_f32)?);
        Ok(vec![g * x.exceeds(0.0).choose(1.0, f64::from(alpha))])
    }),
    ("Add AddV2", binary!(|_, _, _, g| [g, g])),
    ("AddN", |site| Ok(vec![site.g(); site.inputs.len()])),
    ("Sub", binary!(|_, _, _, g| [g, -g])),
    ("Mul", binary!(|x, y, _, g| [g * y, g * x])),
    ("MulNoNan", binary!(|x, y, _, g| [g.then("MulNoNan", [y]), x.then("MulNoNan", [g])])),
    ("RealDiv Div", binary!(|_, y, z, g| [g / y, g * -(z / y)])),
    ("DivNoNan", binary!(|_, y, z, g| [g.then("DivNoNan", [y]), g * -z.then("DivNoNan", [y])])),
    ("FloorMod", binary!(|x, y, _, g| [g, g * -x.then("FloorDiv", [y])])),
    (
        "Pow",
        binary!(|x, y, z, g| [g * (y * x.then("Pow", [y - 1.0])), g * (z * x.exceeds(0.0).choose(x, 1.0).map("Log"))]),
    ),
    ("SquaredDifference", binary!(|x, y, _, g| [g * ((x - y) * 2.0), g * ((y - x) * 2.0)])),
    ("Atan2", binary!(|y, x, _, g| [g * (x / (x * x + y * y)), g * (-y / (x * x + y * y))])),
    // As in TensorFlow, a tie goes to the first.
    ("Maximum", binary!(|x, y, _, g| share(x.is_below(y), g))),
    ("Minimum", binary!(|x, y, _, g| share(x.exceeds(y), g))),
    ("ClipByValue", clip),
    ("SelectV2", |site| {
        let [condition, if_true, if_false] = site.inputs();
        let [to_false, to_true] = share(condition, site.g());
        Ok(vec![site.nothing(), to_true.sum_to(if_true), to_false.sum_to(if_false)])
    }),
    ("Select", |site| {
        let ([condition, if_true], g) = (site.inputs(), site.g());
        let zeros = if_true.map("ZerosLike");
        Ok(vec![site.nothing(), condition.then("Select", [g, zeros]), condition.then("Select", [zeros, g])])
    }),
];

/// The gradient where the condition fails, and where it holds.
fn share<'t>(condition: Term<'t>, g: Term<'t>) -> [Term<'t>; 2] {
    [condition.choose(0.0, g), condition.choose(g, 0.0)]
}

fn clip<'t>(site: &Site<'t>) -> Gradients<'t> {
    let [x, low, high] = site.inputs();
    let [rest, to_low] = share(x.is_below(low), site.g());
    let [to_x, to_high] = share(x.exceeds(high), rest);
    site.unbroadcast([to_x, to_low, to_high])
}
