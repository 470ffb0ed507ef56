//! Raising to a power.

use chainrt_kernels::scalar::Binary;

use super::cuda::cuda_functions;
use super::{CHEAP, EXPENSIVE, broadcasting, map, plain_ops, zip};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[cuda_entry::<Pow>()];

plain_ops! {
    Pow(x, y) DTypes::NUMBERS, "`x` to the power `y`.", broadcasting, power, is Binary::Pow;
}

cuda_functions! {
    CUDA_FLOATS: Pow;
}

fn power(cx: &Context<'_>, args: Args<'_>) -> Tensors {
    if DTypes::INTEGERS.contains(args[0].dtype()) {
        return with_type!(INTEGERS, args[0].dtype(), T => {
            if let Some(exponent) = args[1].values::<T>().iter().find(|&&exponent| i128::from(exponent) < 0) {
                bail!("integers cannot be raised to the negative power {exponent}");
            }
            zip(cx, args, 4 * EXPENSIVE, |x: T, y| by_squaring(x, i128::from(y) as u64))
        });
    }
    // The exponents that models use need no logarithm.
    match args[1].as_slice::<f32>() {
        Some([2.0]) => map(cx, args, CHEAP, |x: f32| x * x),
        Some([3.0]) => map(cx, args, CHEAP, |x: f32| x * x * x),
        Some([-1.0]) => map(cx, args, CHEAP, |x: f32| 1.0 / x),
        Some([0.5]) => map(cx, args, EXPENSIVE, half_power),
        Some([-0.5]) => map(cx, args, EXPENSIVE, |x: f32| 1.0 / half_power(x)),
        _ => {
            with_type!(INEXACT, args[0].dtype(), T => zip(cx, args, 4 * EXPENSIVE, #[inline(always)] |x: T, y| x.power(y)))
        }
    }
}

/// `x` to the power of a half, which differs from the square root at -0 and at minus infinity.
#[inline(always)]
fn half_power(x: f32) -> f32 {
    if x == f32::NEG_INFINITY { f32::INFINITY } else { x.sqrt().abs() }
}

pub(crate) fn by_squaring<T: Number>(mut base: T, mut exponent: u64) -> T {
    let mut product = T::ONE;
    while exponent > 0 {
        if exponent % 2 == 1 {
            product = product.times(base);
        }
        (base, exponent) = (base.times(base), exponent / 2);
    }
    product
}
