//! The circular and hyperbolic functions, and their inverses. `Tanh` is among the activations.

use chainrt_kernels::cuda::{Binary, Unary};
use chainrt_kernels::math;

use super::cuda::cuda_functions;
use super::{EXPENSIVE, broadcasting, elementwise_ops, map, plain_ops};
use crate::analytic::Trigonometric;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    cuda_entry::<Acos>(),
    cuda_entry::<Acosh>(),
    cuda_entry::<Asin>(),
    cuda_entry::<Asinh>(),
    cuda_entry::<Atan>(),
    cuda_entry::<Atan2>(),
    cuda_entry::<Atanh>(),
    cuda_entry::<Cos>(),
    cuda_entry::<Cosh>(),
    cuda_entry::<Sin>(),
    cuda_entry::<Sinh>(),
    cuda_entry::<Tan>(),
];

/// The cost of a function that is a call for each element.
const SCALAR: usize = 8 * EXPENSIVE;

elementwise_ops! {
    Asin INEXACT, SCALAR, "The inverse sine.", |x| x.inverse_sine();
    Acos INEXACT, SCALAR, "The inverse cosine.", |x| x.inverse_cosine();
    Atan INEXACT, SCALAR, "The inverse tangent.", |x| x.inverse_tangent();
    Atan2 FLOATS, SCALAR, "The angle of the point `(x, y)`.", |y, x| y.atan2(x);
    Sinh INEXACT, SCALAR, "The hyperbolic sine.", |x| x.sinh();
    Cosh INEXACT, SCALAR, "The hyperbolic cosine.", |x| x.cosh();
    Asinh INEXACT, SCALAR, "The inverse hyperbolic sine.", |x| x.inverse_hyperbolic_sine();
    Acosh INEXACT, SCALAR, "The inverse hyperbolic cosine.", |x| x.inverse_hyperbolic_cosine();
    Atanh INEXACT, SCALAR, "The inverse hyperbolic tangent.", |x| x.inverse_hyperbolic_tangent();
}

/// Defines ops from a vectorised function of moderate `f32` angles, and a method for everything else.
macro_rules! circular_ops {
    ($($name:ident $summary:literal, $vectorised:path, $general:ident;)*) => {
        plain_ops! {$(
            $name(x) dtype_set!(INEXACT), $summary, broadcasting, |cx, args| match args[0].as_slice() {
                Some(angles) if are_moderate(angles) => map(cx, args, 2 * EXPENSIVE, $vectorised),
                _ => with_type!(INEXACT, args[0].dtype(), T => map(cx, args, SCALAR, T::$general)),
            };
        )*}
    };
}

circular_ops! {
    Sin "The sine.", math::sin, sin;
    Cos "The cosine.", math::cos, cos;
    Tan "The tangent.", math::tan, tangent;
}

cuda_functions! {
    Sin CUDA_FLOATS, Unary::Sin;
    Cos CUDA_FLOATS, Unary::Cos;
    Tan CUDA_FLOATS, Unary::Tan;
    Asin CUDA_FLOATS, Unary::Asin;
    Acos CUDA_FLOATS, Unary::Acos;
    Atan CUDA_FLOATS, Unary::Atan;
    Sinh CUDA_FLOATS, Unary::Sinh;
    Cosh CUDA_FLOATS, Unary::Cosh;
    Asinh CUDA_FLOATS, Unary::Asinh;
    Acosh CUDA_FLOATS, Unary::Acosh;
    Atanh CUDA_FLOATS, Unary::Atanh;
    Atan2 CUDA_FLOATS, Binary::Atan2;
}

fn are_moderate(angles: &[f32]) -> bool {
    angles.iter().fold(true, |all, angle| all & (angle.abs() <= math::MAX_ANGLE))
}
