//! Quotients and remainders.

use chainrt_kernels::cuda::{Binary, Unary};

use super::cuda::cuda_functions;
use super::{CHEAP, EXPENSIVE, broadcasting, elementwise_ops, plain_ops, zip};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    cuda_entry::<Div>(),
    cuda_entry::<DivNoNan>(),
    cuda_entry::<FloorDiv>(),
    cuda_entry::<FloorMod>(),
    cuda_entry::<Inv>(),
    entry::<Mod>(),
    cuda_entry::<RealDiv>(),
    cuda_entry::<Reciprocal>(),
    entry::<TruncateDiv>(),
    entry::<TruncateMod>(),
    entry::<Xdivy>(),
];

elementwise_ops! {
    RealDiv INEXACT, CHEAP, "Divides.", |x, y| x.over(y);
    Reciprocal INEXACT, CHEAP, "`1 / x`.", |x| T::ONE.over(x);
    DivNoNan INEXACT, CHEAP, "`x / y`, or 0 where `y` is 0.", |x, y| if y == T::ZERO { T::ZERO } else { x.over(y) };
    Xdivy INEXACT, CHEAP, "`x / y`, or 0 where `x` is 0.", |x, y| if x == T::ZERO { x } else { x.over(y) };
}

plain_ops! {
    Inv(x) dtype_set!(INEXACT), "The earlier name of `Reciprocal`.", broadcasting, |cx, args| Reciprocal.cpu(cx, args);
    Div(x, y) DTypes::NUMBERS, "Divides; integers round toward 0.", broadcasting, quotient;
    FloorDiv(x, y) DTypes::REALS, "Divides, and rounds down.", broadcasting, floored_quotient;
    TruncateDiv(x, y) DTypes::REALS, "Divides, and rounds toward 0.", broadcasting, truncated_quotient;
    TruncateMod(x, y) DTypes::REALS, "Another name of `Mod`.", broadcasting, remainder;
    Mod(x, y) DTypes::REALS, "The remainder that has the sign of `x`.", broadcasting, remainder;
    FloorMod(x, y) DTypes::REALS, "The remainder that has the sign of `y`.", broadcasting, floored_remainder;
}

cuda_functions! {
    Reciprocal CUDA_FLOATS, Unary::Reciprocal;
    Inv CUDA_FLOATS, Unary::Reciprocal;
    RealDiv CUDA_FLOATS, Binary::Div;
    Div CUDA_FLOATS, Binary::Div;
    DivNoNan CUDA_FLOATS, Binary::DivNoNan;
    FloorDiv CUDA_FLOATS, Binary::FloorDiv;
    FloorMod CUDA_FLOATS, Binary::FloorMod;
}

/// Applies a closure to integer operands, once no divisor has turned out to be zero.
macro_rules! divide_integers {
    ($cx:ident, $args:ident, |$x:ident, $y:ident| $body:expr) => {
        with_type!(INTEGERS, $args[0].dtype(), T => {
            if let Some(index) = $args[1].values::<T>().iter().position(|&divisor| divisor == 0) {
                bail!("integer division by zero: element {index} of {} is 0", $args.fact(1));
            }
            zip($cx, $args, EXPENSIVE, |$x: T, $y: T| $body)
        })
    };
}

fn are_integers(args: &Args<'_>) -> bool {
    DTypes::INTEGERS.contains(args[0].dtype())
}

/// Whether a division that truncated, and left `remainder`, rounded up.
#[inline(always)]
fn rounded_up<T: Real>(remainder: T, divisor: T) -> bool {
    remainder != T::ZERO && (remainder < T::ZERO) != (divisor < T::ZERO)
}

#[inline(always)]
fn with_sign_of<T: Real>(remainder: T, divisor: T) -> T {
    if rounded_up(remainder, divisor) { remainder.plus(divisor) } else { remainder }
}

fn quotient(cx: &Context<'_>, args: Args<'_>) -> Tensors {
    if are_integers(&args) { divide_integers!(cx, args, |x, y| x.wrapping_div(y)) } else { RealDiv.cpu(cx, args) }
}

fn truncated_quotient(cx: &Context<'_>, args: Args<'_>) -> Tensors {
    if are_integers(&args) {
        return quotient(cx, args);
    }
    with_type!(FLOATS, args[0].dtype(), T => zip(cx, args, CHEAP, #[inline(always)] |x: T, y| (x / y).trunc()))
}

fn floored_quotient(cx: &Context<'_>, args: Args<'_>) -> Tensors {
    if are_integers(&args) {
        return divide_integers!(cx, args, |x, y| x.wrapping_div(y) - T::from(rounded_up(x.wrapping_rem(y), y)));
    }
    with_type!(FLOATS, args[0].dtype(), T => zip(cx, args, CHEAP, #[inline(always)] |x: T, y| (x / y).floor()))
}

fn remainder(cx: &Context<'_>, args: Args<'_>) -> Tensors {
    if are_integers(&args) {
        return divide_integers!(cx, args, |x, y| x.wrapping_rem(y));
    }
    with_type!(FLOATS, args[0].dtype(), T => zip(cx, args, 4 * EXPENSIVE, |x: T, y| x % y))
}

fn floored_remainder(cx: &Context<'_>, args: Args<'_>) -> Tensors {
    if are_integers(&args) {
        return divide_integers!(cx, args, |x, y| with_sign_of(x.wrapping_rem(y), y));
    }
    with_type!(FLOATS, args[0].dtype(), T => zip(cx, args, 4 * EXPENSIVE, |x: T, y| with_sign_of(x % y, y)))
}
