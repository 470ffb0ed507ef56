//! The ops that work on each element alone.

use chainrt_core::kernel::{AttrValue, bail, ensure};
use chainrt_core::tensor::{DType, DTypes};

use super::arrays::{Array, check_same_shapes};
use super::graph::Graph;
use super::view::HloOp;
use super::{Arrays, Rule, Translator, exactly};
use crate::graph::Port;

pub(super) fn rule_for(kind: &str) -> Option<Rule> {
    Some(match kind {
        "compare" => compare,
        "select" | "clamp" => ternary,
        "convert" => convert,
        "bitcast_convert" => bitcast,
        "reduce_precision" => reduce_precision,
        _ if ops_of(kind).is_some() => |this, op, operands| apply(&mut this.graph, op.kind(), operands),
        _ => return None,
    })
}

/// The number of an op's operands, and what computes it on floats, on integers and on booleans.
fn ops_of(kind: &str) -> Option<(usize, [&'static str; 3])> {
    let unary = |op| Some((1, [op; 3]));
    let binary = |op| Some((2, [op; 3]));
    match kind {
        "add" => Some((2, ["AddV2", "AddV2", "LogicalOr"])),
        "multiply" => Some((2, ["Mul", "Mul", "LogicalAnd"])),
        "maximum" => Some((2, ["Maximum", "Maximum", "LogicalOr"])),
        "minimum" => Some((2, ["Minimum", "Minimum", "LogicalAnd"])),
        "divide" => Some((2, ["RealDiv", "chainrt.Divide", "chainrt.Divide"])),
        "remainder" => Some((2, ["Mod", "chainrt.Remainder", "chainrt.Remainder"])),
        "power" => Some((2, ["Pow", "chainrt.Power", "chainrt.Power"])),
        "and" => Some((2, ["BitwiseAnd", "BitwiseAnd", "LogicalAnd"])),
        "or" => Some((2, ["BitwiseOr", "BitwiseOr", "LogicalOr"])),
        "xor" => Some((2, ["BitwiseXor", "BitwiseXor", "NotEqual"])),
        "not" => Some((1, ["Invert", "Invert", "LogicalNot"])),
        "subtract" => binary("Sub"),
        "atan2" => binary("Atan2"),
        "complex" => binary("Complex"),
        "shift_left" => binary("chainrt.ShiftLeft"),
        "shift_right_arithmetic" => binary("chainrt.ShiftRightArithmetic"),
        "shift_right_logical" => binary("chainrt.ShiftRightLogical"),
        "chlo.next_after" => binary("NextAfter"),
        "chlo.polygamma" => binary("Polygamma"),
        "chlo.zeta" => binary("Zeta"),
        "abs" => unary("Abs"),
        "cbrt" => unary("chainrt.Cbrt"),
        "ceil" => unary("Ceil"),
        "cosine" => unary("Cos"),
        "count_leading_zeros" => unary("chainrt.CountLeadingZeros"),
        "exponential" => unary("Exp"),
        "exponential_minus_one" => unary("Expm1"),
        "floor" => unary("Floor"),
        "imag" => unary("Imag"),
        "is_finite" => unary("IsFinite"),
        "log" => unary("Log"),
        "log_plus_one" => unary("Log1p"),
        "logistic" => unary("Sigmoid"),
        "negate" => unary("Neg"),
        "popcnt" => unary("PopulationCount"),
        "real" => unary("Real"),
        "round_nearest_afz" => unary("chainrt.RoundAway"),
        "round_nearest_even" => unary("Rint"),
        "rsqrt" => unary("Rsqrt"),
        "sign" => unary("Sign"),
        "sine" => unary("Sin"),
        "sqrt" => unary("Sqrt"),
        "tan" | "chlo.tan" => unary("Tan"),
        "tanh" => unary("Tanh"),
        "chlo.acos" => unary("Acos"),
        "chlo.acosh" => unary("Acosh"),
        "chlo.asin" => unary("Asin"),
        "chlo.asinh" => unary("Asinh"),
        "chlo.atan" => unary("Atan"),
        "chlo.atanh" => unary("Atanh"),
        "chlo.bessel_i1e" => unary("BesselI1e"),
        "chlo.conj" => unary("Conj"),
        "chlo.cosh" => unary("Cosh"),
        "chlo.digamma" => unary("Digamma"),
        "chlo.erf" => unary("Erf"),
        "chlo.erf_inv" => unary("Erfinv"),
        "chlo.erfc" => unary("Erfc"),
        "chlo.is_inf" => unary("IsInf"),
        "chlo.lgamma" => unary("Lgamma"),
        "chlo.sinh" => unary("Sinh"),
        "chlo.square" => unary("Square"),
        _ => None,
    }
}

pub(super) fn is_function(kind: &str) -> bool {
    ops_of(kind).is_some()
}

/// Applies an op for which [`is_function`] holds.
pub(super) fn apply(graph: &mut Graph, kind: &str, operands: &[Array]) -> Arrays {
    let (count, ops) = ops_of(kind).expect("the op is a function of elements");
    ensure!(operands.len() == count, "it takes {count} tensors, but has {}", operands.len());
    check_same_shapes(operands)?;
    let x = &operands[0];
    ensure!(operands.iter().all(|operand| operand.dtype == x.dtype), "its operands must have the same dtype");
    let op = ops[usize::from(x.is(DTypes::INTEGERS)) + 2 * usize::from(x.dtype == DType::Bool)];
    Ok(vec![match operands {
        [x, y] => graph.binary(op, x, y),
        _ => graph.unary(op, x),
    }])
}

/// The dtype of the parts of a complex number.
pub(super) fn part_dtype(dtype: DType) -> DType {
    if dtype == DType::Complex64 { DType::F32 } else { DType::F64 }
}

/// The signed integer that is as wide as a float, and its highest value.
fn bits_dtype(dtype: DType) -> (DType, i64) {
    match dtype {
        DType::F64 => (DType::I64, i64::MAX),
        DType::F32 => (DType::I32, i32::MAX.into()),
        _ => (DType::I16, i16::MAX.into()),
    }
}

impl Graph {
    pub fn unary(&mut self, op: &str, x: &Array) -> Array {
        match op {
            "Abs" | "Real" | "Imag" if x.is(DTypes::COMPLEX) => {
                let part = part_dtype(x.dtype);
                self.map_with(
                    if op == "Abs" { "ComplexAbs" } else { op },
                    &[x],
                    &[("Tout", AttrValue::Type(part))],
                    part,
                )
            }
            "Real" | "Conj" if !x.is(DTypes::COMPLEX) => x.clone(),
            "Imag" => self.like(x, 0.0),
            "IsFinite" | "IsInf" => self.test(op, &[x]),
            "PopulationCount" => {
                let count = self.map_with(op, &[x], &[], DType::U8);
                self.cast(&count, x.dtype)
            }
            // TensorFlow's sign of -0 is 0.
            "Sign" if x.is(DTypes::FLOATS) => {
                let zero = self.like(x, 0.0);
                let is_zero = self.test("Equal", &[x, &zero]);
                let sign = self.map(op, &[x]);
                self.select(&is_zero, x, &sign)
            }
            // The optimiser would keep the logarithm of a softmax finite, as TensorFlow's does and XLA's does not.
            "Log" if let Some([logits]) = self.operands_of("Softmax", x.port) => {
                let written_out = self.softmax_as_written(&x.with(logits, x.dtype));
                self.map(op, &[&written_out])
            }
            _ => self.map(op, &[x]),
        }
    }

    pub fn binary(&mut self, op: &str, x: &Array, y: &Array) -> Array {
        match op {
            "Complex" => {
                let dtype = if x.dtype == DType::F32 { DType::Complex64 } else { DType::Complex128 };
                self.map_with(op, &[x, y], &[("Tout", AttrValue::Type(dtype))], dtype)
            }
            "Maximum" | "Minimum" if x.is(DTypes::COMPLEX) => {
                let keeps_first = self.compare(if op == "Maximum" { "Greater" } else { "Less" }, x, y);
                self.select(&keeps_first, x, y)
            }
            "NextAfter" if x.is(DTypes::HALVES) => self.next_half(x, y),
            "AddV2" | "Sub" | "Mul" | "Maximum" | "Minimum" if let Some(result) = self.on_sizes(op, x, y) => result,
            _ => self.binary_idiom(op, x, y).unwrap_or_else(|| self.map(op, &[x, y])),
        }
    }

    /// Arithmetic on shapes is done for each element, so that they stay known.
    fn on_sizes(&mut self, op: &str, x: &Array, y: &Array) -> Option<Array> {
        if x.is(DTypes::INDICES) && x.axes.is_empty() && y.axes.is_empty() {
            return Some(x.with(self.scalar_arithmetic(op, x.port, y.port, x.dtype), x.dtype));
        }
        let pairs = self.known_elements(x)?.into_iter().zip(self.known_elements(y)?);
        let elements: Vec<Port> = pairs.map(|(a, b)| self.scalar_arithmetic(op, a, b, x.dtype)).collect();
        Some(self.of_elements(&elements, x.dtype, &x.dims))
    }

    /// Complex numbers are ordered by their real parts first, and `false` comes before `true`.
    pub fn compare(&mut self, op: &str, x: &Array, y: &Array) -> Array {
        if matches!(op, "Equal" | "NotEqual") || x.is(DTypes::REALS) {
            return self.test(op, &[x, y]);
        }
        if x.dtype == DType::Bool {
            let [x, y] = [x, y].map(|operand| self.cast(operand, DType::U8));
            return self.test(op, &[&x, &y]);
        }
        let [real, imaginary] = ["Real", "Imag"].map(|part| [self.unary(part, x), self.unary(part, y)]);
        let is_tied = self.test("Equal", &real.each_ref());
        let [by_imaginary, by_real] = [imaginary, real].map(|parts| self.test(op, &parts.each_ref()));
        self.select(&is_tied, &by_imaginary, &by_real)
    }

    /// Integers that have the total order of floats, in which -NaN < -∞ < -0 < 0 < ∞ < NaN. Others are left as they are.
    pub fn total_order(&mut self, x: &Array) -> Array {
        if !x.is(DTypes::FLOATS) {
            return x.clone();
        }
        let bits = self.bitcast(x, bits_dtype(x.dtype).0);
        self.flip_negatives(&bits, x.dtype)
    }

    /// The inverse of [`Self::total_order`], for floats of this dtype.
    pub fn floats_in_order(&mut self, keys: &Array, dtype: DType) -> Array {
        if !DTypes::FLOATS.contains(dtype) {
            return keys.clone();
        }
        let bits = self.flip_negatives(keys, dtype);
        self.bitcast(&bits, dtype)
    }

    fn flip_negatives(&mut self, bits: &Array, float: DType) -> Array {
        let [zero, magnitude] = [0, bits_dtype(float).1].map(|value| self.integer_like(bits, value));
        let is_negative = self.test("Less", &[bits, &zero]);
        let flipped = self.map("BitwiseXor", &[bits, &magnitude]);
        self.select(&is_negative, &flipped, bits)
    }

    /// TensorFlow's `NextAfter` takes no halves. A neighbour is one step away in the total order, which has two zeros.
    fn next_half(&mut self, x: &Array, toward: &Array) -> Array {
        let [zero, minus_zero, nan] = [0.0, -0.0, f64::NAN].map(|value| self.like(x, value));
        let [rises, falls, is_there] = ["Less", "Greater", "Equal"].map(|op| self.test(op, &[x, toward]));
        let is_zero = self.test("Equal", &[x, &zero]);
        let [above, below] = [(zero, 1), (minus_zero, -1)].map(|(nearer_zero, step)| {
            let start = self.select(&is_zero, &nearer_zero, x);
            let key = self.total_order(&start);
            let step = self.integer_like(&key, step);
            let next = self.map("AddV2", &[&key, &step]);
            self.floats_in_order(&next, x.dtype)
        });
        let unmoved = self.select(&is_there, toward, &nan);
        let not_rising = self.select(&falls, &below, &unmoved);
        self.select(&rises, &above, &not_rising)
    }
}

fn compare<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [x, y] = exactly(operands)?;
    check_same_shapes(operands)?;
    ensure!(x.dtype == y.dtype, "its operands must have the same dtype");
    let name = match op.case("comparison_direction") {
        Some("EQ") => "Equal",
        Some("NE") => "NotEqual",
        Some("GE") => "GreaterEqual",
        Some("GT") => "Greater",
        Some("LE") => "LessEqual",
        Some("LT") => "Less",
        _ => bail!("its direction must be EQ, NE, GE, GT, LE or LT"),
    };
    let is_total = op.case("compare_type") == Some("TOTALORDER");
    let [x, y] = [x, y].map(|operand| if is_total { this.graph.total_order(operand) } else { operand.clone() });
    Ok(vec![this.graph.compare(name, &x, &y)])
}

/// A selection's condition, and the bounds of a clamp, may be scalars.
fn ternary<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [first, middle, last] = exactly(operands)?;
    let spread =
        |it: &Array| if it.rank() == 0 { Array::splat(it.port, it.dtype, middle.dims.clone()) } else { it.clone() };
    let operands = [first, middle, last].map(spread);
    check_same_shapes(&operands)?;
    let graph = &mut this.graph;
    let [first, middle, last] = operands;
    if op.kind() == "select" {
        let selected = graph.select(&first, &middle, &last);
        return Ok(vec![graph.erfc_idiom(&selected).unwrap_or(selected)]);
    }
    // Between equal bounds there is one integer. JAX clamps the start of each axis of a slice, whole ones too.
    if let (Some(lows), Some(values), Some(highs)) =
        (graph.known_elements(&first), graph.known_elements(&middle), graph.known_elements(&last))
    {
        let clamped = |index: usize| {
            let raised = graph.scalar_arithmetic("Maximum", values[index], lows[index], middle.dtype);
            let lowered = graph.scalar_arithmetic("Minimum", raised, highs[index], middle.dtype);
            if lows[index] == highs[index] { lows[index] } else { lowered }
        };
        let elements: Vec<Port> = (0..values.len()).map(clamped).collect();
        return Ok(vec![from_scalars(graph, &elements, &middle)]);
    }
    let raised = apply(graph, "maximum", &[middle, first])?.remove(0);
    apply(graph, "minimum", &[raised, last])
}

/// The array of these elements that has the dtype and the shape of `like`.
fn from_scalars(graph: &mut Graph, elements: &[Port], like: &Array) -> Array {
    match *elements {
        [only] => Array::splat(only, like.dtype, like.dims.clone()),
        _ => graph.of_elements(elements, like.dtype, &like.dims),
    }
}

fn convert<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [x] = exactly(operands)?;
    let dtype = op.result()?.dtype;
    let graph = &mut this.graph;
    if DTypes::INDICES.contains(dtype)
        && !x.axes.is_empty()
        && let Some(elements) = graph.known_elements(x)
    {
        let elements: Vec<Port> =
            elements.into_iter().map(|element| graph.cast_port(element, x.dtype, dtype)).collect();
        return Ok(vec![graph.of_elements(&elements, dtype, &x.dims)]);
    }
    Ok(vec![graph.cast(x, dtype)])
}

fn bitcast<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [x] = exactly(operands)?;
    let result = op.result()?;
    let graph = &mut this.graph;
    if result.dtype.size() == x.dtype.size() {
        return Ok(vec![graph.bitcast(x, result.dtype)]);
    }
    let full = graph.full(x);
    let port = graph.node("Bitcast", &[full], &[("type", AttrValue::Type(result.dtype))]);
    let dims = result.dims.iter().enumerate().map(|(axis, size)| size.or(x.dims.get(axis).copied()));
    Ok(vec![graph.array(port, result.dtype, dims)])
}

fn reduce_precision<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    const F16_EXPONENT_BITS: i64 = 5;
    const F32_EXPONENT_BITS: i64 = 8;
    let [x] = exactly(operands)?;
    let bits = |name| op.integer(name, None);
    // The kernel computes a half as an `f32`, and must not take its subnormal numbers for too small.
    let exponent = match bits("exponent_bits")? {
        F16_EXPONENT_BITS.. if x.dtype == DType::F16 => F32_EXPONENT_BITS,
        exponent => exponent,
    };
    let attrs =
        [("exponent_bits", AttrValue::Int(exponent)), ("mantissa_bits", AttrValue::Int(bits("mantissa_bits")?))];
    Ok(vec![this.graph.map_with("chainrt.ReducePrecision", &[x], &attrs, x.dtype)])
}
