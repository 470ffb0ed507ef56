//! Strided walks, cut into pieces that one launch can take.

use smallvec::SmallVec;

use super::Error;
use super::launch::Divisor;
use crate::strided::Layout;

const MAX_RANK: usize = 8;
/// A power of two, so that cutting a long row keeps its packs aligned.
const MAX_COUNT: usize = 1 << 30;

/// A size, and a stride in each of `K` arrays.
pub(super) type Axis<const K: usize> = (usize, [isize; K]);

#[repr(C)]
pub(super) struct Walk<const K: usize> {
    strides: [[i64; K]; MAX_RANK],
    sizes: [Divisor; MAX_RANK],
    rank: u32,
    count: u32,
}

impl<const K: usize> Walk<K> {
    /// The axes are some of a [`Piece`]'s.
    pub fn new(axes: &[Axis<K>]) -> Result<Self, Error> {
        let (rank, count) = (axes.len().max(1) as u32, count(axes) as u32);
        let mut walk = Self { strides: [[0; K]; MAX_RANK], sizes: Default::default(), rank, count };
        for (index, &(size, strides)) in axes.iter().enumerate() {
            (walk.sizes[index], walk.strides[index]) = (Divisor::new(size)?, strides.map(|stride| stride as i64));
        }
        Ok(walk)
    }
}

pub(super) fn count<const K: usize>(axes: &[Axis<K>]) -> usize {
    axes.iter().fold(1, |count, axis| count.saturating_mul(axis.0))
}

/// Consecutive positions of a walk.
#[derive(Clone)]
pub(super) struct Piece<const K: usize> {
    /// The innermost comes first. There is at least one, and only a lone one may have the size 1.
    pub axes: SmallVec<[Axis<K>; MAX_RANK]>,
    pub starts: [usize; K],
    /// The positions that come before it.
    pub first: usize,
}

impl<const K: usize> Piece<K> {
    pub fn whole(layout: &Layout<K>) -> Self {
        let axes = layout.axes().enumerate().filter(|(index, axis)| *index == 0 || axis.0 != 1);
        Self { axes: axes.map(|(_, axis)| axis).collect(), starts: layout.starts(), first: 0 }
    }

    pub fn count(&self) -> usize {
        count(&self.axes)
    }

    /// Panics unless every position lies inside arrays of these lengths.
    #[track_caller]
    pub fn check(&self, lens: [usize; K]) {
        for (array, len) in lens.into_iter().enumerate().filter(|_| self.count() > 0) {
            let reaches = self.axes.iter().map(|(size, strides)| (*size as i128 - 1) * strides[array] as i128);
            let start = self.starts[array] as i128;
            let (low, high) = reaches.fold((start, start), |(low, high), reach| {
                (low.saturating_add(reach.min(0)), high.saturating_add(reach.max(0)))
            });
            assert!(low >= 0 && high < len as i128, "the walk reaches {low}..={high} in an array of {len}");
        }
    }

    /// Calls `visit` on pieces that are not empty, that fit a [`Walk`], and that together make up this one.
    pub fn for_launches(&self, visit: &mut impl FnMut(&Self) -> Result<(), Error>) -> Result<(), Error> {
        let (count, rank) = (self.count(), self.axes.len());
        if count == 0 {
            return Ok(());
        } else if rank <= MAX_RANK && count <= MAX_COUNT {
            return visit(self);
        }
        let (size, strides) = self.axes[rank - 1];
        let step = if rank > MAX_RANK { 1 } else { (MAX_COUNT / (count / size)).max(1) };
        (0..size).step_by(step).try_for_each(|at| {
            let mut piece = self.clone();
            piece.first += at * (count / size);
            piece.starts = std::array::from_fn(|k| self.starts[k].wrapping_add_signed(strides[k] * at as isize));
            piece.axes[rank - 1].0 = step.min(size - at);
            if piece.axes[rank - 1].0 == 1 && rank > 1 {
                piece.axes.pop();
            }
            piece.for_launches(visit)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(layout: &Layout<1>) -> Vec<(usize, usize, usize)> {
        let mut pieces = Vec::new();
        let mut note = |piece: &Piece<1>| {
            Walk::new(&piece.axes).map(|_| pieces.push((piece.first, piece.count(), piece.starts[0])))
        };
        Piece::whole(layout).for_launches(&mut note).unwrap();
        pieces
    }

    #[test]
    fn a_walk_is_cut_if_it_is_too_long_or_has_too_many_axes() {
        let long = Layout::new([7], [(2 * MAX_COUNT + 5, [1])]);
        let expected =
            [(0, MAX_COUNT, 7), (MAX_COUNT, MAX_COUNT, MAX_COUNT + 7), (2 * MAX_COUNT, 5, 2 * MAX_COUNT + 7)];
        assert_eq!(pieces(&long), expected);
        let reversed_axes = Layout::new([0], (0..9).map(|axis| (2, [256 >> axis])));
        assert_eq!(pieces(&reversed_axes), [(0, 256, 0), (256, 256, 1)]);
    }

    #[test]
    #[should_panic(expected = "the walk reaches -1..=3 in an array of 4")]
    fn a_walk_must_stay_inside_its_array() {
        Piece::whole(&Layout::new([3], [(5, [-1])])).check([4]);
    }
}
