//! Row splits: where each row of a ragged axis starts, and then where the last one ends.

use std::ops::Range;

use chainrt_ops::prelude::*;

use super::rows::zeros;
use super::{check_countable, collect_ints};

pub(crate) fn row_ranges(splits: &[i64]) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    splits.windows(2).map(|pair| pair[0] as usize..pair[1] as usize)
}

pub(super) fn longest_row(splits: &[i64]) -> usize {
    row_ranges(splits).map(|row| row.len()).max().unwrap_or(0)
}

/// The number of rows of an operand that holds splits.
pub(crate) fn row_count(splits: Fact<'_>) -> KernelResult<Dim> {
    let [len] = splits.of_rank()?;
    ensure!(len.get() != Some(0), "{splits} must not be empty");
    Ok(len.map(|len| len - 1))
}

/// The part of `len` items that the rows lie in. `splits` is not empty.
pub(crate) fn checked_span(splits: &[i64], len: usize) -> KernelResult<Range<usize>> {
    let first = splits[0];
    let last = splits[splits.len() - 1];
    ensure!(first >= 0 && splits.is_sorted(), "the splits {} must be sorted and not negative", Bracketed(splits));
    ensure!(last as usize <= len, "the splits end at {last}, but there are only {len} items");
    Ok(first as usize..last as usize)
}

/// Checks that the rows make up all of `len` items.
pub(super) fn check_covering(splits: &[i64], len: usize) -> KernelResult<()> {
    let span = checked_span(splits, len)?;
    ensure!(span == (0..len), "the splits run from {} to {}, but must run from 0 to {len}", span.start, span.end);
    Ok(())
}

/// The splits of rows of these lengths, and their total, which saturates far beyond what can be allocated.
pub(super) fn splits_of_lengths(
    cx: &Context<'_>,
    lengths: impl ExactSizeIterator<Item = usize>,
) -> KernelResult<(Tensor, usize)> {
    let count = lengths.len();
    let mut total = 0_i64;
    let ends = lengths.map(|length| {
        total = total.saturating_add_unsigned(length as u64);
        total
    });
    let splits = collect_ints(cx, &[count + 1], std::iter::once(0).chain(ends))?;
    Ok((splits, total as usize))
}

/// The splits of `count` rows, from the row of each item. Those must be sorted and in `0..count`.
pub(super) fn splits_of_sorted(cx: &Context<'_>, rows: &[i64], count: usize) -> KernelResult<Tensor> {
    let mut splits = zeros(cx, DType::I64, &[count + 1])?;
    let ends = &mut splits.values_mut::<i64>()[1..];
    rows.iter().zip(1..).for_each(|(&row, end)| ends[row as usize] = end);
    // An empty row ends where the one before it does.
    for row in 1..count {
        ends[row] = ends[row].max(ends[row - 1]);
    }
    Ok(splits)
}

/// Checks that `ids` are sorted and in `0..count`.
pub(super) fn check_sorted_ids(ids: &[i64], count: usize) -> KernelResult<()> {
    if let Some(at) = ids.windows(2).position(|pair| pair[0] > pair[1]) {
        bail!("the ids must be sorted, but {} follows {} at position {}", ids[at + 1], ids[at], at + 1);
    }
    match ids.first().into_iter().chain(ids.last()).find(|&&id| id as u64 >= count as u64) {
        Some(id) => bail!("the id {id} is not in [0, {count})"),
        None => Ok(()),
    }
}

/// Splits of `i64` in the dtype of a result.
pub(crate) fn narrowed(cx: &Context<'_>, splits: &Tensor, dtype: DType) -> KernelResult<Tensor> {
    check_countable(splits.values::<i64>().last().map_or(0, |&last| last as usize), dtype)?;
    cx.cast(splits, dtype)
}
