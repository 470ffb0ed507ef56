//! The circular and hyperbolic functions, and their inverses. `Tanh` is among the activations.

use chainrt_kernels::math;
use chainrt_kernels::scalar::{Binary, Unary};

use super::cuda::cuda_functions;
use super::{EXPENSIVE, Function, broadcasting, compiled, elementwise_ops, plain_ops, routine_of};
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
    Asin = Unary::Asin, INEXACT, SCALAR, "The inverse sine.", |x| x.inverse_sine();
    Acos = Unary::Acos, INEXACT, SCALAR, "The inverse cosine.", |x| x.inverse_cosine();
    Atan = Unary::Atan, INEXACT, SCALAR, "The inverse tangent.", |x| x.inverse_tangent();
    Atan2 = Binary::Atan2, FLOATS, SCALAR, "The angle of the point `(x, y)`.", |y, x| y.atan2(x);
    Sinh = Unary::Sinh, INEXACT, SCALAR, "The hyperbolic sine.", |x| x.sinh();
    Cosh = Unary::Cosh, INEXACT, SCALAR, "The hyperbolic cosine.", |x| x.cosh();
    Asinh = Unary::Asinh, INEXACT, SCALAR, "The inverse hyperbolic sine.", |x| x.inverse_hyperbolic_sine();
    Acosh = Unary::Acosh, INEXACT, SCALAR, "The inverse hyperbolic cosine.", |x| x.inverse_hyperbolic_cosine();
    Atanh = Unary::Atanh, INEXACT, SCALAR, "The inverse hyperbolic tangent.", |x| x.inverse_hyperbolic_tangent();
}

/// Defines ops from a vectorised function of moderate `f32` angles, and a method for everything else.
macro_rules! circular_ops {
    ($($name:ident $summary:literal, $vectorised:path, $general:ident;)*) => {$(
        impl $name {
            fn of_moderate_angles() -> &'static dyn Function {
                compiled!(f32, 2 * EXPENSIVE, if are_moderate, |angle| $vectorised(angle))
            }

            fn of_any_angles(dtype: DType) -> KernelResult<&'static dyn Function> {
                with_type!(INEXACT, dtype, T => Ok(compiled!(T, SCALAR, |angle| angle.$general())))
            }
        }

        plain_ops! {
            $name(x) dtype_set!(INEXACT), $summary, broadcasting,
            |cx, args| match args[0].as_slice() {
                Some(angles) if are_moderate(angles) => $name::of_moderate_angles().cpu(cx, args),
                _ => $name::of_any_angles(args[0].dtype())?.cpu(cx, args),
            },
            is Unary::$name,
            routine |args, result| match args[0].dtype() {
                DType::F32 => routine_of($name::of_moderate_angles(), args, result),
                dtype => routine_of($name::of_any_angles(dtype).ok()?, args, result),
            };
        }
    )*};
}

circular_ops! {
    Sin "The sine.", math::sin, sin;
    Cos "The cosine.", math::cos, cos;
    Tan "The tangent.", math::tan, tangent;
}

cuda_functions! {
    CUDA_FLOATS: Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, Atan2;
}

fn are_moderate(angles: &[f32]) -> bool {
    angles.iter().fold(true, |all, angle| all & (angle.abs() <= math::MAX_ANGLE))
}
