//! Finding GELU by its algebra, whatever the order of its ops.
//!
//! Beside layers of integers it takes much of the time, and a polynomial is far nearer to it than their rounding is.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use chainrt_core::kernel::Primitive;
use chainrt_dialect::{Module, Op, Value};
use chainrt_kernels::scalar::{Binary, Unary};
use foldhash::HashMap;

use super::constants::Constants;

/// No spelling of GELU has a longer chain of ops.
const MAX_DEPTH: usize = 9;
/// Frameworks write the constants with as few as six digits.
const TOLERANCE: f64 = 1e-5;

/// The result and the operand of each GELU of `f32`, in its exact form or in that with `tanh`.
pub(super) fn find(module: &Module, constants: &mut Constants<'_>) -> HashMap<Value, Value> {
    let gelu = |op: Op| {
        let result = module[op].results.iter().next()?;
        let mut reader = Reader { module, constants, variable: None, has_factor: false };
        let form = reader.read_op(op, 0)?;
        Some((result, reader.variable.filter(|_| form.is_gelu() && reader.has_factor)?))
    };
    module.walk(module.root).filter_map(gelu).collect()
}

/// The coefficients of a cubic in `x`, from the constant up.
#[derive(Clone, Copy, Default, PartialEq)]
struct Cubic([f64; 4]);

impl Cubic {
    const ZERO: Self = Self([0.0; 4]);
    const X: Self = Self([0.0, 1.0, 0.0, 0.0]);

    fn constant(value: f64) -> Self {
        Self([value, 0.0, 0.0, 0.0])
    }

    fn as_constant(self) -> Option<f64> {
        (self == Self::constant(self.0[0])).then_some(self.0[0])
    }

    fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|power| self.0[power] + other.0[power]))
    }

    fn scaled(self, factor: f64) -> Self {
        Self(self.0.map(|coefficient| coefficient * factor))
    }

    fn times(self, other: Self) -> Option<Self> {
        let mut product = [0.0; 7];
        for (power, coefficient) in self.0.into_iter().enumerate() {
            product[power..].iter_mut().zip(other.0).for_each(|(sum, other)| *sum += coefficient * other);
        }
        product.first_chunk().filter(|_| product[4..] == [0.0; 3]).copied().map(Self)
    }

    fn is_near(self, other: Self) -> bool {
        self.0.iter().zip(other.0).all(|(own, other)| (own - other).abs() <= TOLERANCE * other.abs())
    }
}

/// `plain + factor * function(argument)`, where the function is `erf` or `tanh`.
#[derive(Clone, Copy, Default)]
struct Form {
    plain: Cubic,
    factor: Cubic,
    call: Option<(Unary, Cubic)>,
}

impl Form {
    fn of(plain: Cubic) -> Self {
        Self { plain, ..Self::default() }
    }

    fn as_cubic(self) -> Option<Cubic> {
        self.call.is_none().then_some(self.plain)
    }

    fn times(self, other: Cubic) -> Option<Self> {
        Some(Self { plain: self.plain.times(other)?, factor: self.factor.times(other)?, ..self })
    }

    fn unary(self, op: Unary) -> Option<Self> {
        let [one, minus_one] = [1.0, -1.0].map(Cubic::constant);
        match op {
            Unary::Neg => self.times(minus_one),
            Unary::Square => self.times(self.as_cubic()?),
            Unary::Erf | Unary::Tanh => {
                Some(Self { plain: Cubic::ZERO, factor: one, call: Some((op, self.as_cubic()?)) })
            }
            Unary::Erfc => Some(Self { plain: one, factor: minus_one, call: Some((Unary::Erf, self.as_cubic()?)) }),
            _ => None,
        }
    }

    fn binary(self, op: Binary, other: Self) -> Option<Self> {
        // At most one operand may call a function.
        let (form, cubic) = other.as_cubic().map(|cubic| (self, cubic)).or_else(|| Some((other, self.as_cubic()?)))?;
        let constant = || other.as_cubic()?.as_constant();
        match op {
            Binary::Add => Some(Self { plain: form.plain.plus(cubic), ..form }),
            Binary::Sub => self.binary(Binary::Add, other.unary(Unary::Neg)?),
            Binary::Mul => form.times(cubic),
            Binary::Div => self.times(Cubic::constant(constant()?.recip())),
            Binary::Pow if constant()? == 3.0 => self.unary(Unary::Square)?.times(self.as_cubic()?),
            _ => None,
        }
    }

    fn is_gelu(self) -> bool {
        let Some((function, argument)) = self.call else { return false };
        let expected = match function {
            Unary::Erf => Cubic::X.scaled(FRAC_1_SQRT_2),
            _ => Cubic([0.0, 1.0, 0.0, 0.044_715]).scaled(FRAC_2_PI.sqrt()),
        };
        // Both functions are odd.
        let (half, sign) = (Cubic::X.scaled(0.5), argument.0[1].signum());
        self.plain.is_near(half) && self.factor.scaled(sign).is_near(half) && argument.scaled(sign).is_near(expected)
    }
}

/// Reads values as functions of one variable and of scalars.
struct Reader<'a, 'b> {
    module: &'a Module,
    constants: &'a mut Constants<'b>,
    variable: Option<Value>,
    /// Whether a scalar of `f32` has been met, which shows the dtype.
    has_factor: bool,
}

impl Reader<'_, '_> {
    /// A value that is no such function of the variable is the variable, if there is none yet.
    fn read(&mut self, value: Value, depth: usize) -> Option<Form> {
        if let Some(scalar) = self.constants.scalar(self.module, value) {
            self.has_factor = true;
            return Some(Form::of(Cubic::constant(scalar.into())));
        }
        let known = self.variable;
        if known != Some(value)
            && let Some(form) = self.module.defining_op(value).and_then(|op| self.read_op(op, depth))
        {
            return Some(form);
        }
        self.variable = known.or(Some(value));
        (self.variable == Some(value)).then_some(Form::of(Cubic::X))
    }

    fn read_op(&mut self, op: Op, depth: usize) -> Option<Form> {
        let operands = &self.module[op].operands;
        let kernel = self.constants.kernel(self.module, op).filter(|_| depth < MAX_DEPTH)?;
        match (kernel.fixed_primitive(operands.len())?, &operands[..]) {
            (Primitive::Identity, &[x]) => self.read(x, depth + 1),
            (Primitive::Unary(op), &[x]) => self.read(x, depth + 1)?.unary(op),
            (Primitive::Binary(op), &[x, y]) => self.read(x, depth + 1)?.binary(op, self.read(y, depth + 1)?),
            _ => None,
        }
    }
}
