//! Quotients and remainders.

use chainrt_kernels::scalar::{Binary, Unary};

use super::cuda::cuda_functions;
use super::{CHEAP, EXPENSIVE, Function, broadcasting, compiled, elementwise_ops, plain_ops, routine_of};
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
    RealDiv = Binary::Div, INEXACT, CHEAP, "Divides.", |x, y| x.over(y);
    Reciprocal = Unary::Reciprocal, INEXACT, CHEAP, "`1 / x`.", |x| T::ONE.over(x);
    DivNoNan = Binary::DivNoNan, INEXACT, CHEAP, "`x / y`, or 0 where `y` is 0.",
        |x, y| if y == T::ZERO { T::ZERO } else { x.over(y) };
    Xdivy INEXACT, CHEAP, "`x / y`, or 0 where `x` is 0.", |x, y| if x == T::ZERO { x } else { x.over(y) };
}

plain_ops! {
    Inv(x) dtype_set!(INEXACT), "The earlier name of `Reciprocal`.", broadcasting, |cx, args| Reciprocal.cpu(cx, args),
        is Unary::Reciprocal, routine |args, result| Reciprocal.routine(args, result);
}

/// Defines divisions, each with a function that gives its loop for a dtype.
macro_rules! divisions {
    ($($name:ident $(= $primitive:expr,)? $set:ident, $summary:literal, $function:ident;)*) => {
        plain_ops! {$(
            $name(x, y) DTypes::$set, $summary, broadcasting, |cx, args| divide(cx, args, $function) $(, is $primitive)?,
                maps elementwise(),                routine |args, result| routine_of($function(args[0].dtype()).ok()?, args, result);
        )*}
    };
}

divisions! {
    Div = Binary::Div, NUMBERS, "Divides; integers round toward 0.", quotient;
    FloorDiv = Binary::FloorDiv, REALS, "Divides, and rounds down.", floored_quotient;
    TruncateDiv REALS, "Divides, and rounds toward 0.", truncated_quotient;
    TruncateMod REALS, "Another name of `Mod`.", remainder;
    Mod REALS, "The remainder that has the sign of `x`.", remainder;
    FloorMod = Binary::FloorMod, REALS, "The remainder that has the sign of `y`.", floored_remainder;
}

cuda_functions! {
    CUDA_FLOATS: Reciprocal, Inv, RealDiv, Div, DivNoNan, FloorDiv, FloorMod;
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

type Division = KernelResult<&'static dyn Function>;

fn divide(cx: &Context<'_>, args: Args<'_>, function: fn(DType) -> Division) -> Tensors {
    let dtype = args[0].dtype();
    if DTypes::INTEGERS.contains(dtype) {
        let zero =
            with_type!(INTEGERS, dtype, T => Ok(args[1].values::<T>().iter().position(|&divisor| divisor == 0)))?;
        if let Some(index) = zero {
            bail!("integer division by zero: element {index} of {} is 0", args.fact(1));
        }
    }
    function(dtype)?.cpu(cx, args)
}

/// Gives the loop of a closure from the enclosing function, if the dtype is an integer. No divisor may be zero.
macro_rules! return_if_integer {
    ($dtype:ident, |$x:ident, $y:ident| $body:expr) => {
        if DTypes::INTEGERS.contains($dtype) {
            return with_type!(INTEGERS, $dtype, T => {
                Ok(compiled!(T, EXPENSIVE, if |divisors| !divisors.contains(&0), |$x, $y| $body))
            });
        }
    };
}

fn quotient(dtype: DType) -> Division {
    return_if_integer!(dtype, |x, y| x.wrapping_div(y));
    RealDiv::function(dtype)
}

fn truncated_quotient(dtype: DType) -> Division {
    if DTypes::INTEGERS.contains(dtype) {
        return quotient(dtype);
    }
    with_type!(FLOATS, dtype, T => Ok(compiled!(T, CHEAP, |x, y| (x / y).trunc())))
}

fn floored_quotient(dtype: DType) -> Division {
    return_if_integer!(dtype, |x, y| x.wrapping_div(y) - T::from(rounded_up(x.wrapping_rem(y), y)));
    with_type!(FLOATS, dtype, T => Ok(compiled!(T, CHEAP, |x, y| (x / y).floor())))
}

fn remainder(dtype: DType) -> Division {
    return_if_integer!(dtype, |x, y| x.wrapping_rem(y));
    with_type!(FLOATS, dtype, T => Ok(compiled!(T, 4 * EXPENSIVE, |x, y| x % y)))
}

fn floored_remainder(dtype: DType) -> Division {
    return_if_integer!(dtype, |x, y| with_sign_of(x.wrapping_rem(y), y));
    with_type!(FLOATS, dtype, T => Ok(compiled!(T, 4 * EXPENSIVE, |x, y| with_sign_of(x % y, y))))
}
