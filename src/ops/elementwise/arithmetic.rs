//! Arithmetic and comparison.

use super::{CHEAP, elementwise_ops};
use crate::ops::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    entry::<Abs>(),
    entry::<AddV2>(),
    entry::<Less>(),
    entry::<LogicalAnd>(),
    entry::<Maximum>(),
    entry::<Minimum>(),
    entry::<Mul>(),
    entry::<Neg>(),
    entry::<RealDiv>(),
    entry::<Square>(),
    entry::<SquaredDifference>(),
    entry::<Sub>(),
];

elementwise_ops! {
    Abs REALS, CHEAP, "The absolute value.", |x| x.magnitude();
    Neg NUMBERS, CHEAP, "The negative.", |x| x.negated();
    Square NUMBERS, CHEAP, "The square.", |x| x.times(x);
    AddV2 NUMBERS, CHEAP, "Adds.", |x, y| x.plus(y);
    Sub NUMBERS, CHEAP, "Subtracts.", |x, y| x.minus(y);
    Mul NUMBERS, CHEAP, "Multiplies.", |x, y| x.times(y);
    RealDiv INEXACT, CHEAP, "Divides.", |x, y| x / y;
    SquaredDifference NUMBERS, CHEAP, "The square of the difference.", |x, y| x.minus(y).conjugate().times(x.minus(y));
    Maximum REALS, CHEAP, "The greater of the two, or NaN if either is.", |x, y| x.greater_of(y);
    Minimum REALS, CHEAP, "The lesser of the two, or NaN if either is.", |x, y| x.lesser_of(y);
    Less REALS -> Bool, CHEAP, "Whether `x < y`.", |x, y| x < y;
    LogicalAnd BOOL, CHEAP, "Whether both are true.", |x, y| x & y;
}
