//! TensorFlow's arithmetic on each element type, and dispatch to the types that kernels compute with.
//!
//! The halves are not among those: a kernel that `computes` is given them as `f32`.

use chainrt_core::Element;
use chainrt_kernels::math;
use half::{bf16, f16};
use num_complex::Complex;

use super::analytic::Analytic;

/// Integers wrap.
pub trait Number: Element + Copy + PartialEq {
    const ZERO: Self;
    const ONE: Self;
    /// A type in which a sum of many does not overflow.
    type Total: Number;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn negated(self) -> Self;
    fn to_total(self) -> Self::Total;
    /// The mean of `count` elements. That of none is NaN, or 0 for integers, which truncate.
    fn mean(total: Self::Total, count: usize) -> Self;

    #[inline(always)]
    fn conjugate(self) -> Self {
        self
    }
}

/// The extremes let a NaN through, unlike `f32::max`.
pub trait Real: Number + PartialOrd {
    /// These are the infinities, for floats.
    const LOWEST: Self;
    const HIGHEST: Self;

    fn magnitude(self) -> Self;

    #[inline(always)]
    #[expect(clippy::eq_op, reason = "the test for NaN that also serves integers")]
    fn greater_of(self, other: Self) -> Self {
        if self > other || self != self { self } else { other }
    }

    #[inline(always)]
    #[expect(clippy::eq_op, reason = "the test for NaN that also serves integers")]
    fn lesser_of(self, other: Self) -> Self {
        if self < other || self != self { self } else { other }
    }
}

/// The functions of real numbers alone that have a vectorised version for `f32`.
pub trait Elementary: Real + Analytic {
    fn softplus(self) -> Self;
    fn error_function(self) -> Self;
    fn complementary_error_function(self) -> Self;
}

macro_rules! methods {
    ($(fn $name:ident($($parameters:tt)*) -> $result:ty $body:block)*) => {
        $(#[inline(always)] fn $name($($parameters)*) -> $result $body)*
    };
}

macro_rules! integers {
    ($($ty:ty => $total:ty),*) => {$(
        impl Number for $ty {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            type Total = $total;

            methods! {
                fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
                fn minus(self, other: Self) -> Self { self.wrapping_sub(other) }
                fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
                fn negated(self) -> Self { self.wrapping_neg() }
                fn to_total(self) -> $total { self.into() }
                fn mean(total: $total, count: usize) -> Self { total.checked_div(count as $total).unwrap_or(0) as Self }
            }
        }

        impl Real for $ty {
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;

            methods! { fn magnitude(self) -> Self { self.abs_diff(0) as Self } }
        }
    )*};
}

integers!(i8 => i64, i16 => i64, i32 => i64, i64 => i64, u8 => u64, u16 => u64, u32 => u64, u64 => u64);

macro_rules! inexact {
    ($($ty:ty: $zero:expr, $one:expr, |$count:ident| $divisor:expr $(, $conjugate:ident)?;)*) => {$(
        impl Number for $ty {
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            type Total = Self;

            methods! {
                fn plus(self, other: Self) -> Self { self + other }
                fn minus(self, other: Self) -> Self { self - other }
                fn times(self, other: Self) -> Self { self * other }
                fn negated(self) -> Self { -self }
                fn to_total(self) -> Self { self }
                fn mean(total: Self, $count: usize) -> Self { total / $divisor }
                $(fn conjugate(self) -> Self { self.$conjugate() })?
            }
        }
    )*};
}

inexact! {
    f32: 0.0, 1.0, |count| count as f32;
    f64: 0.0, 1.0, |count| count as f64;
    f16: f16::ZERO, f16::ONE, |count| f16::from_f32(count as f32);
    bf16: bf16::ZERO, bf16::ONE, |count| bf16::from_f32(count as f32);
    Complex<f32>: Complex::ZERO, Complex::ONE, |count| count as f32, conj;
    Complex<f64>: Complex::ZERO, Complex::ONE, |count| count as f64, conj;
}

macro_rules! floats {
    ($($ty:ty: $softplus:expr, $erf:path, $erfc:path;)*) => {$(
        impl Real for $ty {
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;

            methods! { fn magnitude(self) -> Self { self.abs() } }
        }

        impl Elementary for $ty {
            methods! {
                fn softplus(self) -> Self { $softplus(self) }
                fn error_function(self) -> Self { $erf(self) }
                fn complementary_error_function(self) -> Self { $erfc(self) }
            }
        }
    )*};
}

floats! {
    f32: math::softplus, math::erf, math::erfc;
    f64: |x: f64| x.max(0.0) + (-x.abs()).exp().ln_1p(), libm::erf, libm::erfc;
}

/// Evaluates an expression, of a `KernelResult`, with a type name standing for the dtype. The first argument names
/// the set: a constant of `DTypes`, `INEXACT` for the floats and the complex types, or `STORED_` and a
/// constant for that set with the halves as themselves.
#[macro_export]
macro_rules! with_type {
    (FLOATS, $($rest:tt)*) => { $crate::with_type!([F32 f32, F64 f64], $($rest)*) };
    (INDICES, $($rest:tt)*) => { $crate::with_type!([I32 i32, I64 i64], $($rest)*) };
    (BOOL, $($rest:tt)*) => { $crate::with_type!([Bool bool], $($rest)*) };
    (COMPLEX, $($rest:tt)*) => { $crate::with_type!(complex [], $($rest)*) };
    (INEXACT, $($rest:tt)*) => { $crate::with_type!(complex [F32 f32, F64 f64], $($rest)*) };
    (INTEGERS, $($rest:tt)*) => { $crate::with_type!(integers [], $($rest)*) };
    (REALS, $($rest:tt)*) => { $crate::with_type!(integers [F32 f32, F64 f64], $($rest)*) };
    (NUMBERS, $($rest:tt)*) => { $crate::with_type!(complex integers [F32 f32, F64 f64], $($rest)*) };
    (STORED_FLOATS, $($rest:tt)*) => { $crate::with_type!([F32 f32, F64 f64, F16 half::f16, BF16 half::bf16], $($rest)*) };
    (STORED_REALS, $($rest:tt)*) => { $crate::with_type!(integers [F32 f32, F64 f64, F16 half::f16, BF16 half::bf16], $($rest)*) };
    (STORED_NUMBERS, $($rest:tt)*) => { $crate::with_type!(complex integers [F32 f32, F64 f64, F16 half::f16, BF16 half::bf16], $($rest)*) };
    (complex $($more:ident)? [$($variant:ident $ty:ty),*], $($rest:tt)*) => {
        $crate::with_type!($($more)? [$($variant $ty,)* Complex64 num_complex::Complex<f32>, Complex128 num_complex::Complex<f64>], $($rest)*)
    };
    (integers [$($variant:ident $ty:ty),*], $($rest:tt)*) => {
        $crate::with_type!([$($variant $ty,)* I32 i32, I64 i64, I8 i8, I16 i16, U8 u8, U16 u16, U32 u32, U64 u64], $($rest)*)
    };
    ([$($variant:ident $ty:ty),*], $dtype:expr, $name:ident => $body:expr) => {{
        let dtype = $dtype;
        chainrt_core::tensor::match_dtype!(dtype, [$($variant $ty),*], $name => $body, else {
            Err(chainrt_core::kernel::KernelError::new(format!("the dtype {dtype} is not supported")))
        })
    }};
}

/// The `DTypes` of a set that [`with_type`] names.
#[macro_export]
macro_rules! dtype_set {
    (INEXACT) => {
        chainrt_core::DTypes::FLOATS.or(chainrt_core::DTypes::COMPLEX)
    };
    ($set:ident) => {
        chainrt_core::DTypes::$set
    };
}

pub use crate::{dtype_set, with_type};
