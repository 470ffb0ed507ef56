//! Moving rows by index: the loops behind gathers and scatters.
//!
//! A tensor is read as rows of one length, whatever its shape. The indices have been checked, and a negative one
//! names no row.

use crate::prelude::*;

/// The index that names no row.
pub(crate) const NOWHERE: i64 = -1;

/// A tensor of `i64` with the first of `items`, of which there must be enough.
pub(crate) fn index_tensor(
    cx: &Context<'_>,
    shape: &[usize],
    items: impl IntoIterator<Item = i64>,
) -> KernelResult<Tensor> {
    let mut out = cx.allocate(DType::I64, shape)?;
    out.values_mut::<i64>().iter_mut().zip(items).for_each(|(slot, item)| *slot = item);
    Ok(out)
}

/// The row-major position of a cell, or `None` if it is outside `shape`, whose product must fit an `i64`.
pub(super) fn ravel(cell: &[i64], shape: &[usize]) -> Option<i64> {
    let step = |flat: i64, (&index, &size): (&i64, &usize)| {
        ((index as u64) < size as u64).then(|| flat.wrapping_mul(size as i64).wrapping_add(index))
    };
    cell.iter().zip(shape).try_fold(0, step)
}

/// The inverse of [`ravel`].
pub(crate) fn unravel(mut flat: usize, shape: &[usize], cell: &mut [i64]) {
    for (index, &size) in cell.iter_mut().zip(shape).rev() {
        (*index, flat) = ((flat % size) as i64, flat / size);
    }
}

/// A tensor of `shape` whose row `i` is row `sources[i]` of `source`, or zeros.
pub(crate) fn take_rows(cx: &Context<'_>, source: &Tensor, sources: &[i64], shape: &[usize]) -> KernelResult<Tensor> {
    let mut out = cx.allocate(source.dtype(), shape)?;
    let row_len = out.len().checked_div(sources.len()).unwrap_or(0);
    with_slot!(source.dtype(), T => {
        let table = source.slots::<T>();
        cx.for_rows(out.slots_mut::<T>(), row_len, row_len + 2, |first, rows| {
            for (row, &index) in rows.chunks_exact_mut(row_len).zip(&sources[first..]) {
                match (usize::try_from(index), row) {
                    (Ok(index), [only]) => only.clone_from(&table[index]),
                    (Ok(index), row) => row.clone_from_slice(&table[index * row_len..][..row_len]),
                    (Err(_), row) => row.fill(T::default()),
                }
            }
        });
    });
    Ok(out)
}

/// Calls `visit` with each `i` and row `targets[i]` of `out`. One row's visits come in order, on one thread.
fn for_targets<T: Element>(
    cx: &Context<'_>,
    targets: &[i64],
    row_len: usize,
    out: &mut [T],
    visit: impl Fn(usize, &mut [T]) + Sync,
) {
    /// Unless the targets are sorted every task reads them all, which only rows of this length repay.
    const LONG_ROW: usize = 64;
    let Some(rows) = out.len().checked_div(row_len).filter(|&rows| rows > 0) else { return };
    let is_sorted = targets.is_sorted();
    let cost = if is_sorted || row_len >= LONG_ROW { targets.len().saturating_mul(row_len).div_ceil(rows) } else { 0 };
    cx.for_rows(out, row_len, cost, |first, part| {
        let owned = first as i64..(first + part.len() / row_len) as i64;
        let seek = |row: i64| targets.partition_point(|&target| target < row);
        let entries = if is_sorted { seek(owned.start)..seek(owned.end) } else { 0..targets.len() };
        for entry in entries.filter(|&entry| owned.contains(&targets[entry])) {
            visit(entry, &mut part[(targets[entry] as usize - first) * row_len..][..row_len]);
        }
    });
}

/// Copies row `i` of `source` to row `targets[i]` of `out`. The last of several wins, and a single row
/// serves every target.
pub(crate) fn put_rows(cx: &Context<'_>, source: &Tensor, targets: &[i64], row_len: usize, out: &mut Tensor) {
    let stride = if source.len() == row_len { 0 } else { row_len };
    with_slot!(source.dtype(), T => {
        let table = source.slots::<T>();
        for_targets(cx, targets, row_len, out.slots_mut::<T>(), |entry, row| match row {
            [only] => only.clone_from(&table[entry * stride]),
            _ => row.clone_from_slice(&table[entry * stride..][..row_len]),
        });
    });
}

/// How an update is combined with what is already there.
#[derive(Clone, Copy)]
pub enum Fold {
    /// For bools this is the disjunction, and for strings the concatenation.
    Add,
    Subtract,
    /// As in TensorFlow, the extremes keep a NaN that is there but ignore one in an update.
    Max,
    Min,
}

/// Combines row `i` of `source` with row `targets[i]` of `out`.
pub(super) fn fold_rows(
    cx: &Context<'_>,
    fold: Fold,
    source: &Tensor,
    targets: &[i64],
    row_len: usize,
    out: &mut Tensor,
) -> KernelResult<()> {
    macro_rules! combine {
        ($ty:ty, |$old:ident, $new:ident| $combined:expr) => {{
            let updates = source.values::<$ty>();
            for_targets(cx, targets, row_len, out.values_mut::<$ty>(), |entry, row| {
                row.iter_mut().zip(&updates[entry * row_len..]).for_each(|($old, $new)| *$old = $combined);
            });
            Ok(())
        }};
    }
    match (fold, source.dtype()) {
        (Fold::Add, DType::Bool) => combine!(bool, |old, new| *old | *new),
        (Fold::Add, DType::String) => combine!(ByteString, |old, new| [&**old, &**new].concat().into()),
        (Fold::Add, dtype) => with_type!(NUMBERS, dtype, T => combine!(T, |old, new| old.plus(*new))),
        (Fold::Subtract, dtype) => with_type!(NUMBERS, dtype, T => combine!(T, |old, new| old.minus(*new))),
        (Fold::Max, dtype) => {
            with_type!(REALS, dtype, T => combine!(T, |old, new| if *new > *old { *new } else { *old }))
        }
        (Fold::Min, dtype) => {
            with_type!(REALS, dtype, T => combine!(T, |old, new| if *new < *old { *new } else { *old }))
        }
    }
}
