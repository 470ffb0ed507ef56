//! What is known of the items of a list.

use chainrt_dialect::limits::MAX_RANK;

use crate::prelude::*;

/// The type that an `element_shape` operand states. In it -1 is an unknown size, or as a scalar an unknown rank.
pub(super) fn stated_type(dtype: DType, shape: Fact<'_>) -> KernelResult<TensorType> {
    match shape.dims() {
        Err(_) => Ok(TensorType::unranked(dtype)),
        Ok([]) => {
            let only = shape.int().unwrap_or(-1);
            ensure!(only == -1, "{shape} is {only}, but must be a vector, or -1 for an unknown rank");
            Ok(TensorType::unranked(dtype))
        }
        Ok([rank]) => {
            let Some(rank) = rank.get() else { return Ok(TensorType::unranked(dtype)) };
            ensure!(rank <= MAX_RANK, "{shape} is too long for a shape");
            let Ok(sizes) = shape.ints() else { return Ok(TensorType::new(dtype, vec![Dim::UNKNOWN; rank])) };
            ensure!(sizes.iter().all(|&size| size >= -1), "{shape} has a size below -1: {}", Bracketed(&sizes));
            Ok(TensorType::new(dtype, sizes.iter().map(|&size| usize::try_from(size).map_or(Dim::UNKNOWN, Dim::from))))
        }
        Ok(_) => bail!("{shape} must be a scalar or a vector"),
    }
}

pub(super) fn type_of(tensor: &Tensor) -> TensorType {
    Fact::of(tensor).to_type()
}

/// What is known of items that are of both types.
pub(super) fn merged(known: &TensorType, other: &TensorType) -> KernelResult<TensorType> {
    let mismatch = || KernelError::new(format!("the items of the list cannot be both {known} and {other}"));
    match (known.dims(), other.dims()) {
        _ if known.dtype() != other.dtype() => Err(mismatch()),
        (Some(a), Some(b)) => Ok(TensorType::new(known.dtype(), Dim::merge_all(a, b).ok_or_else(mismatch)?)),
        (Some(_), None) => Ok(known.clone()),
        (None, _) => Ok(other.clone()),
    }
}

/// `known`, narrowed by items that must all have one shape.
pub(super) fn common_type<'a>(
    known: TensorType,
    mut items: impl Iterator<Item = &'a Tensor>,
) -> KernelResult<TensorType> {
    items.try_fold(known, |known, item| merged(&known, &type_of(item)))
}

/// The shape of zeros that stand in for items.
pub(super) fn full_shape(element: &TensorType) -> KernelResult<&[usize]> {
    element
        .sizes()
        .map_err(|_| KernelError::new(format!("items are missing, and their shape is not fully known: {element}")))
}

/// The type of one row along the first axis.
pub(super) fn row_type(whole: &TensorType) -> KernelResult<TensorType> {
    match whole.dims() {
        Some([]) => bail!("{whole} has no rows: it must have at least rank 1"),
        Some([_, row @ ..]) => Ok(TensorType::new(whole.dtype(), row.iter().copied())),
        None => Ok(whole.clone()),
    }
}

/// The type of `count` such rows.
pub(super) fn rows_type(count: Dim, row: &TensorType) -> TensorType {
    row.dims().map_or_else(|| row.clone(), |dims| TensorType::new(row.dtype(), [count].iter().chain(dims).copied()))
}

/// A result's type with each 0 left unknown. A kernel is not run for a result that is known to be empty, but the
/// faults of a list and of an index into it show only there.
pub(super) fn never_empty(mut result: TensorType) -> TensorType {
    result.dims.iter_mut().flatten().filter(|dim| dim.get() == Some(0)).for_each(|dim| *dim = Dim::UNKNOWN);
    result
}
