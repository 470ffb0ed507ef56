//! Roots, exponentials, logarithms, and the error and gamma functions.

use chainrt_kernels::scalar::Unary;

use super::cuda::cuda_functions;
use super::{EXPENSIVE, elementwise_ops};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    cuda_entry::<Erf>(),
    cuda_entry::<Erfc>(),
    cuda_entry::<Exp>(),
    cuda_entry::<Expm1>(),
    entry::<Lgamma>(),
    cuda_entry::<Log>(),
    cuda_entry::<Log1p>(),
    cuda_entry::<Rsqrt>(),
    cuda_entry::<Sqrt>(),
    entry::<Xlog1py>(),
    entry::<Xlogy>(),
];

elementwise_ops! {
    Sqrt = Unary::Sqrt, INEXACT, EXPENSIVE, "The square root.", |x| x.sqrt();
    Rsqrt = Unary::Rsqrt, INEXACT, EXPENSIVE, "The reciprocal of the square root.", |x| T::ONE / x.sqrt();
    Erf = Unary::Erf, FLOATS, EXPENSIVE, "The error function.", |x| x.error_function();
    Erfc = Unary::Erfc, FLOATS, EXPENSIVE, "One minus the error function.", |x| x.complementary_error_function();
    Exp = Unary::Exp, INEXACT, EXPENSIVE, "The exponential.", |x| x.exponential();
    Expm1 = Unary::Expm1, INEXACT, EXPENSIVE, "`exp(x) - 1`, accurate near 0.", |x| x.exponential_minus_one();
    Log = Unary::Log, INEXACT, EXPENSIVE, "The natural logarithm.", |x| x.logarithm();
    Log1p = Unary::Log1p, INEXACT, EXPENSIVE, "`log(1 + x)`, accurate near 0.", |x| x.logarithm_of_one_plus();
    Lgamma FLOATS, 8 * EXPENSIVE, "The logarithm of the size of the gamma function.", |x| libm::Libm::<T>::lgamma(x);
    Xlog1py INEXACT, EXPENSIVE, "`x * log(1 + y)`, or 0 where `x` is 0.",
        |x, y| if x == T::ZERO { x } else { x * y.logarithm_of_one_plus() };
    Xlogy INEXACT, EXPENSIVE, "`x * log(y)`, or 0 where `x` is 0.", |x, y| if x == T::ZERO { x } else { x * y.logarithm() };
}

cuda_functions! {
    CUDA_FLOATS: Sqrt, Rsqrt, Erf, Erfc, Exp, Expm1, Log, Log1p;
}
