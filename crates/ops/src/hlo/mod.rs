//! The ops of StableHLO that TensorFlow has no counterpart of, or one that differs at the edges.

mod assertion;
mod body;
mod elements;
mod indexing;
mod padding;
mod sort;
mod windows;

use crate::prelude::*;

pub(super) const FAMILIES: &[&[Entry]] =
    &[assertion::KERNELS, elements::KERNELS, indexing::KERNELS, padding::KERNELS, sort::KERNELS, windows::KERNELS];

/// As many results as the attribute `N` says.
const OUTPUTS: &[Output] = &[Output::list("outputs", "N")];

/// The attribute `N` of an op that works on several tensors at once.
fn tensor_count(attrs: &Attrs) -> KernelResult<usize> {
    let count = attrs.get("N")?;
    let max = chainrt_dialect::limits::MAX_RESULTS;
    ensure!((1..=max).contains(&count), "N is {count}, but must be in [1, {max}]");
    Ok(count)
}

/// The sizes that all the operands have.
fn common_dims(args: &[Fact<'_>]) -> KernelResult<Dims> {
    args.iter().try_fold(Dims::from_slice(args[0].dims()?), |dims, arg| {
        Dim::merge_all(&dims, arg.dims()?)
            .ok_or_else(|| KernelError::new(format!("{arg} must have the shape of {}", args[0])))
    })
}

fn check_scalars(args: &[Fact<'_>]) -> KernelResult<()> {
    args.iter().try_for_each(|arg| arg.of_rank::<0>().map(drop))
}

fn check_same_dtypes(a: &[Fact<'_>], b: &[Fact<'_>]) -> KernelResult<()> {
    for (a, b) in a.iter().zip(b) {
        ensure!(a.dtype() == b.dtype(), "{a} and {b} must have the same dtype");
    }
    Ok(())
}

/// An operand that has an integer for each of `rank` axes. Those that are not known yet are `None`.
fn per_axis(arg: Fact<'_>, rank: usize) -> KernelResult<Vec<Option<i64>>> {
    ensure!(arg.of_rank::<1>()?[0].may_be(rank), "{arg} must have an entry for each of {rank} axes");
    Ok(arg.partial_ints().map_or_else(|_| vec![None; rank], |ints| ints.iter().map(|int| int.get()).collect()))
}
