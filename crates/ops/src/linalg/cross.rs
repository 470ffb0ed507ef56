//! The cross product.

use crate::elementwise::{plain_ops, same_shapes};
use crate::prelude::*;

pub(super) const ENTRY: Entry = entry::<Cross>();

plain_ops! {
    Cross(a, b) DTypes::REALS, "The cross product of each pair of vectors.", vectors_of_three, cross;
}

fn vectors_of_three(args: &[Fact<'_>]) -> Types {
    ensure!(args[0].dims()?.last().is_some_and(|len| len.may_be(3)), "the last axis of {} must have size 3", args[0]);
    same_shapes(args)
}

fn cross(cx: &Context<'_>, args: Args<'_>) -> Tensors {
    let mut out = cx.output(0)?;
    with_type!(REALS, out.dtype(), T => {
        let [left, right] = [0, 1].map(|index| args[index].values::<T>().as_chunks::<3>().0);
        for ((product, a), b) in out.values_mut::<T>().as_chunks_mut().0.iter_mut().zip(left).zip(right) {
            *product = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| a[i].times(b[j]).minus(a[j].times(b[i])));
        }
        Ok(())
    })?;
    Ok(out.into())
}
