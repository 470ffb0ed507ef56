//! Functions of elements. Those on integers never fail: each has an answer for every pair of operands.

use crate::elementwise::{CHEAP, EXPENSIVE, by_squaring, elementwise_ops, map};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    entry::<Cbrt>(),
    entry::<CountLeadingZeros>(),
    entry::<Divide>(),
    entry::<Power>(),
    entry::<ReducePrecision>(),
    entry::<Remainder>(),
    entry::<RoundAway>(),
    entry::<ShiftLeft>(),
    entry::<ShiftRightArithmetic>(),
    entry::<ShiftRightLogical>(),
];

/// A count of places as an unsigned number, and at most 64.
#[inline(always)]
fn places(count: impl Into<i128>) -> u32 {
    (count.into() as u64).min(64) as u32
}

/// The bits of an integer, at the top of a word.
#[inline(always)]
fn at_top<T: Into<i128>>(value: T) -> u64 {
    (value.into() as u64) << (64 - 8 * size_of::<T>())
}

#[inline(always)]
fn power<T: Number + Into<i128>>(base: T, exponent: T) -> T {
    match (base.into(), exponent.into()) {
        (1 | -1, exponent) | (_, exponent @ 0..) => by_squaring(base, exponent as u64),
        _ => T::ZERO,
    }
}

elementwise_ops! {
    in "chainrt.";
    ShiftLeft INTEGERS, CHEAP, "Shifts left by `y`, read as unsigned; 0 from the width up.",
        |x, y| x.unbounded_shl(places(y));
    ShiftRightLogical INTEGERS, CHEAP, "Shifts right by `y`, read as unsigned, and fills with zeros.",
        |x, y| at_top(x).unbounded_shr(64 - T::BITS + places(y)) as T;
    ShiftRightArithmetic INTEGERS, CHEAP, "Shifts right by `y`, read as unsigned, and fills with the top bit.",
        |x, y| (at_top(x) as i64).unbounded_shr(64 - T::BITS + places(y)) as T;
    Divide INTEGERS, EXPENSIVE, "Divides, and rounds toward 0; `x / 0` has every bit set.",
        |x, y| if y == 0 { !0 } else { x.wrapping_div(y) };
    Remainder INTEGERS, EXPENSIVE, "The remainder that has the sign of `x`; `x % 0` is `x`.",
        |x, y| if y == 0 { x } else { x.wrapping_rem(y) };
    Power INTEGERS, 4 * EXPENSIVE, "`x` to the power `y`, rounded toward 0; 0 to a negative power is 0.", |x, y| power(x, y);
    CountLeadingZeros INTEGERS, CHEAP, "The number of zeros above the highest set bit.", |x| x.leading_zeros() as T;
    Cbrt FLOATS, 4 * EXPENSIVE, "The cube root.", |x| x.cbrt();
    RoundAway FLOATS, CHEAP, "The nearest integer; a half rounds away from 0.", |x| x.round();
}

#[derive(Clone, Copy)]
struct ReducePrecision {
    exponent_bits: usize,
    mantissa_bits: usize,
}

impl ReducePrecision {
    /// Rounds the bits of a float that has `mantissa` and `exponent` bits, and is no NaN.
    fn rounded(self, mut bits: u64, mantissa: usize, exponent: usize) -> u64 {
        if self.mantissa_bits < mantissa {
            let dropped = mantissa - self.mantissa_bits;
            let is_odd = bits >> dropped & 1;
            bits = (bits + (1 << (dropped - 1)) - 1 + is_odd) >> dropped << dropped;
        }
        if self.exponent_bits >= exponent {
            return bits;
        }
        let all_ones = (1 << exponent) - 1;
        let sign = bits & 1 << (mantissa + exponent);
        let bias = (1_i64 << (self.exponent_bits - 1)) - 1;
        match (bits >> mantissa & all_ones) as i64 - (all_ones >> 1) as i64 {
            power if power > bias => sign | all_ones << mantissa,
            power if power <= -bias => sign,
            _ => bits,
        }
    }
}

impl Kernel for ReducePrecision {
    const DEF: KernelDef =
        KernelDef::pure("chainrt.ReducePrecision", "Rounds as a narrower float without subnormal numbers would.")
            .inputs(&[Input::main("x")])
            .attributes(&["exponent_bits", "mantissa_bits"])
            .elementwise()
            .computes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let exponent_bits = attrs.get("exponent_bits")?;
        ensure!(exponent_bits > 0, "exponent_bits must be at least 1");
        Ok(Self { exponent_bits, mantissa_bits: attrs.get("mantissa_bits")? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let format = *self;
        if args[0].dtype() == DType::F32 {
            let rounded = move |x: f32| f32::from_bits(format.rounded(x.to_bits().into(), 23, 8) as u32);
            return map(cx, args, EXPENSIVE, move |x: f32| if x.is_nan() { x } else { rounded(x) });
        }
        map(
            cx,
            args,
            EXPENSIVE,
            move |x: f64| if x.is_nan() { x } else { f64::from_bits(format.rounded(x.to_bits(), 52, 11)) },
        )
    }
}
