//! Elementary functions.

use super::{DEAR, elementwise_ops};
use crate::ops::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<Erf>(), entry::<Erfc>(), entry::<Rsqrt>(), entry::<Sqrt>()];

elementwise_ops! {
    Sqrt INEXACT, DEAR, "The square root.", |x| x.sqrt();
    Rsqrt INEXACT, DEAR, "The reciprocal of the square root.", |x| T::ONE / x.sqrt();
    Erf FLOATS, DEAR, "The error function.", |x| x.error_function();
    Erfc FLOATS, DEAR, "One minus the error function.", |x| x.complementary_error_function();
}
