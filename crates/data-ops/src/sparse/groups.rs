//! Grouping positions by an integer key.

use std::ops::Range;

use chainrt_ops::prelude::*;

use super::collect_ints;
use super::rows::zeros;
use super::splits::{row_ranges, splits_of_sorted};

/// Positions in groups: group `g` is the `members` from `splits[g]` up to `splits[g + 1]`.
pub(super) struct Groups {
    pub splits: Tensor,
    /// The positions, group after group, or `None` if they are 0, 1, 2 and so on.
    pub members: Option<Tensor>,
}

impl Groups {
    /// A stable counting sort of the positions of `keys`, which must be below `count`. Negative keys are left out.
    pub fn by_key(cx: &Context<'_>, keys: &[i64], count: usize) -> KernelResult<Self> {
        if keys.first().is_none_or(|&key| key >= 0) && keys.is_sorted() {
            return Ok(Self { splits: splits_of_sorted(cx, keys, count)?, members: None });
        }
        let kept = || keys.iter().enumerate().filter(|pair| *pair.1 >= 0).map(|(at, &key)| (at, key as usize));
        let mut splits = zeros(cx, DType::I64, &[count + 1])?;
        // Each cursor goes from its group's size to its start, and then, as the members are placed, to its end.
        let cursors = &mut splits.values_mut::<i64>()[1..];
        kept().for_each(|(_, key)| cursors[key] += 1);
        let total = cursors.iter_mut().fold(0, |start, cursor| start + std::mem::replace(cursor, start));
        let mut members = cx.allocate(DType::I64, &[total as usize])?;
        let slots = members.values_mut::<i64>();
        for (at, key) in kept() {
            slots[cursors[key] as usize] = at as i64;
            cursors[key] += 1;
        }
        Ok(Self { splits, members: Some(members) })
    }

    /// The number of members of all the groups.
    pub fn total(&self) -> usize {
        self.splits.values::<i64>()[self.splits.len() - 1] as usize
    }

    /// The members of each group from `first` on.
    pub fn iter_from(&self, first: usize) -> impl Iterator<Item = impl ExactSizeIterator<Item = usize>> {
        let members = self.members.as_ref().map(Tensor::values::<i64>);
        let resolve = move |range: Range<usize>| range.map(move |at| members.map_or(at, |all| all[at] as usize));
        row_ranges(&self.splits.values()[first..]).map(resolve)
    }

    /// The members of each group as a tensor.
    pub fn to_tensors(&self, cx: &Context<'_>) -> impl Iterator<Item = KernelResult<Tensor>> {
        self.iter_from(0).map(|group| collect_ints(cx, &[group.len()], group.map(|member| member as i64)))
    }
}
