//! The functions of one or two numbers that elementwise kernels apply, on the CPU and on a GPU.
//!
//! `cuda/unary.cuh` and `cuda/binary.cuh` list the variants in the same order.

/// The type of the elements that a kernel computes with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Element {
    F32,
    F16,
    BF16,
    F64,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    Bool,
}

impl Element {
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }
}

/// A function of one element.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
#[rustfmt::skip]
pub enum Unary {
    Abs, Neg, Sign, Square, Sqrt, Rsqrt, Reciprocal, Exp, Expm1, Log, Log1p,
    Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Erf, Erfc,
    Floor, Ceil, Round, Sigmoid, Relu, Relu6,
    /// The payload is the slope below zero.
    LeakyRelu(f32),
    Elu, Selu, Softplus, Softsign,
    IsNan, IsInf, IsFinite, Not,
    /// `x * x * x`, which only fusion makes.
    Cube,
    /// `x * sigmoid(x)`, which only fusion makes.
    Swish,
    /// [`math::polynomial_gelu`](crate::math::polynomial_gelu), which only the CPU has.
    PolynomialGelu,
}

impl Unary {
    /// Whether the result is a bool, whatever the operand is.
    pub fn gives_bool(self) -> bool {
        matches!(self, Self::IsNan | Self::IsInf | Self::IsFinite | Self::Not)
    }

    /// The lowest and the highest result, if all that the function does is to clamp its operand to them.
    pub fn clamp_bounds(self) -> Option<[f32; 2]> {
        match self {
            Self::Relu => Some([0.0, f32::INFINITY]),
            Self::Relu6 => Some([0.0, 6.0]),
            _ => None,
        }
    }

    /// The position of the variant, by which the CUDA sources know it.
    pub(crate) fn code(self) -> u32 {
        // SAFETY: an enum with `repr(u32)` begins with its discriminant.
        unsafe { *std::ptr::from_ref(&self).cast::<u32>() }
    }
}

/// A function of two elements of one type.
///
/// On a GPU, those up to `Min` also take `i32` and `i64`, `And` and `Or` take only bools, and comparisons take all of
/// these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
#[repr(u32)]
#[rustfmt::skip]
pub enum Binary {
    Add, Sub, Mul, Max, Min,
    Div, DivNoNan, MulNoNan, FloorDiv, FloorMod, Pow, SquaredDifference, Atan2,
    ReluGrad, Relu6Grad, TanhGrad, SigmoidGrad, SqrtGrad, RsqrtGrad,
    And, Or,
    Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual,
}

impl Binary {
    /// Whether the result is a bool, whatever the operands are.
    pub fn is_comparison(self) -> bool {
        self >= Self::Equal
    }
}
