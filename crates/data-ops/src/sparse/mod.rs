//! Segments, and sparse and ragged tensors.
//!
//! Indices are widened to `i64` on the way in. Most ops only work out where each row goes, and leave the elements to
//! [`rows`], so little here is compiled for each dtype.

mod bincount;
mod coordinates;
mod groups;
mod partitions;
mod product;
mod ragged;
mod ragged_to_dense;
mod ragged_variants;
mod rearranging;
mod reducing;
mod rows;
mod search;
mod segments;
mod sets;
pub(crate) mod splits;
mod sum;
mod to_dense;
mod unique;

use chainrt_ops::prelude::*;

pub(super) const FAMILIES: &[&[Entry]] = &[
    bincount::KERNELS,
    partitions::KERNELS,
    product::KERNELS,
    ragged::KERNELS,
    ragged_to_dense::KERNELS,
    ragged_variants::KERNELS,
    rearranging::KERNELS,
    reducing::KERNELS,
    search::KERNELS,
    segments::KERNELS,
    sets::KERNELS,
    sum::KERNELS,
    to_dense::KERNELS,
    unique::KERNELS,
];

const I32: DTypes = DTypes::of(&[DType::I32]);
const I64: DTypes = DTypes::of(&[DType::I64]);
/// The reals of 32 and 64 bits.
const WIDE_REALS: DTypes = DTypes::of(&[DType::F32, DType::F64]).or(DTypes::INDICES);

/// The size that a scalar operand gives.
fn given_size(size: Fact<'_>) -> KernelResult<Dim> {
    size.of_rank::<0>()?;
    size.size()
}

/// The axes of `data` after those that `ids` must have too.
fn row_dims<'a>(data: Fact<'a>, ids: Fact<'_>) -> KernelResult<&'a [Dim]> {
    let leading = ids.dims()?;
    match data.dims()?.split_at_checked(leading.len()) {
        Some((shared, row)) if Dim::merge_all(shared, leading).is_some() => Ok(row),
        _ => bail!("the shape of {data} must start with that of {ids}"),
    }
}

/// A type with `count` rows of the dtype of `data`.
fn with_rows(data: Fact<'_>, count: Dim, row: &[Dim]) -> TensorType {
    data.shaped(std::iter::once(count).chain(row.iter().copied()))
}

/// A tensor of `i64` from `items`, of which there must be enough.
fn collect_ints(cx: &Context<'_>, shape: &[usize], items: impl IntoIterator<Item = i64>) -> KernelResult<Tensor> {
    let mut out = cx.allocate(DType::I64, shape)?;
    let slots = out.values_mut::<i64>();
    // Unlike `zip`, this lets nested iterators run as plain loops.
    items.into_iter().take(slots.len()).enumerate().for_each(|(at, item)| slots[at] = item);
    Ok(out)
}

/// Checks that `dtype`, which is `i32` or `i64`, can count to `count`.
fn check_countable(count: usize, dtype: DType) -> KernelResult<()> {
    ensure!(dtype == DType::I64 || i32::try_from(count).is_ok(), "{count} elements are too many to index with {dtype}");
    Ok(())
}
