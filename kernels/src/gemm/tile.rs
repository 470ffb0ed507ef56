//! The micro-kernel: one tile of the output, held in registers.

use super::Segment;
use crate::simd::Simd;

/// The most rows of a tile. Six pointers and six broadcasts suit every instruction set's registers.
pub(super) const MAX_ROWS: usize = 6;
const UNROLL: usize = 4;

#[derive(Clone, Copy)]
pub(super) enum Start {
    Zero,
    /// The bias of the tile's first column.
    Bias(*const f32),
    /// The sums over an earlier part of the depth, which are in the output.
    Resume,
}

pub(super) struct Tile<'a> {
    /// Where each row of the left operand starts. The length is the tile's height.
    pub rows: &'a [*const f32],
    pub segments: &'a [Segment],
    /// The panel, at the depth where `segments` begin.
    pub panel: *const f32,
    pub columns: usize,
    pub out: *mut f32,
    pub out_stride: usize,
    pub start: Start,
    pub clamp: Option<[f32; 2]>,
    /// This tile's share of the weights that are needed next: where it begins, and the floats between prefetches.
    pub upcoming: (*const f32, usize),
}

/// How many prefetches a tile issues for `depth` steps.
pub(super) fn prefetches<S: Simd>(depth: usize) -> usize {
    depth / UNROLL * (S::LANES / 4)
}

impl Tile<'_> {
    /// # Safety
    /// The processor has `S`. The rows' segments, the panel, the bias and the output are all in bounds.
    #[inline(always)]
    pub unsafe fn compute<S: Simd>(&self) {
        // SAFETY: the caller's.
        unsafe {
            match self.columns.div_ceil(S::LANES) {
                1 => self.of_width::<S, 1>(),
                3 if S::TILE_VECTORS > 2 => self.of_width::<S, 3>(),
                4 if S::TILE_VECTORS > 2 => self.of_width::<S, 4>(),
                _ => self.of_width::<S, 2>(),
            }
        }
    }

    #[inline(always)]
    unsafe fn of_width<S: Simd, const VECTORS: usize>(&self) {
        // SAFETY: the caller's.
        unsafe {
            match self.rows.len() {
                1 => S::enabled(
                    #[inline(always)]
                    || self.of_size::<S, 1, VECTORS>(),
                ),
                2 => S::enabled(
                    #[inline(always)]
                    || self.of_size::<S, 2, VECTORS>(),
                ),
                3 => S::enabled(
                    #[inline(always)]
                    || self.of_size::<S, 3, VECTORS>(),
                ),
                4 => S::enabled(
                    #[inline(always)]
                    || self.of_size::<S, 4, VECTORS>(),
                ),
                5 => S::enabled(
                    #[inline(always)]
                    || self.of_size::<S, 5, VECTORS>(),
                ),
                _ => S::enabled(
                    #[inline(always)]
                    || self.of_size::<S, MAX_ROWS, VECTORS>(),
                ),
            }
        }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices are what keeps the sums in registers")]
    unsafe fn of_size<S: Simd, const ROWS: usize, const VECTORS: usize>(&self) {
        // Only the last vector of a row can be partial.
        let lanes = |vector: usize| if vector + 1 == VECTORS { self.columns - vector * S::LANES } else { S::LANES };
        let out = |row: usize, vector: usize| self.out.wrapping_add(row * self.out_stride + vector * S::LANES);
        // SAFETY: the caller's.
        unsafe {
            let mut sums = [[S::splat(0.0); VECTORS]; ROWS];
            for vector in 0..VECTORS {
                for row in 0..ROWS {
                    match self.start {
                        Start::Zero => {}
                        Start::Bias(bias) => {
                            sums[row][vector] = S::load_up_to(bias.add(vector * S::LANES), lanes(vector))
                        }
                        Start::Resume => sums[row][vector] = S::load_up_to(out(row, vector), lanes(vector)),
                    }
                }
            }
            let (mut panel, (mut upcoming, ahead)) = (self.panel, self.upcoming);
            for segment in self.segments {
                let rows: [*const f32; ROWS] =
                    std::array::from_fn(|row| self.rows.get_unchecked(row).add(segment.offset));
                let mut at = 0;
                while at + UNROLL <= segment.len {
                    for step in 0..UNROLL {
                        add_outer_product(&mut sums, &rows, at + step, panel.add(step * VECTORS * S::LANES));
                        if step < S::LANES / 4 {
                            S::prefetch(upcoming);
                            upcoming = upcoming.wrapping_add(ahead);
                        }
                    }
                    (at, panel) = (at + UNROLL, panel.add(UNROLL * VECTORS * S::LANES));
                }
                while at < segment.len {
                    add_outer_product(&mut sums, &rows, at, panel);
                    (at, panel) = (at + 1, panel.add(VECTORS * S::LANES));
                }
            }
            if let Some([low, high]) = self.clamp {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        sums[row][vector] = sums[row][vector].clamp(S::splat(low), S::splat(high));
                    }
                }
            }
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    sums[row][vector].store_up_to(out(row, vector), lanes(vector));
                }
            }
        }
    }
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant indices are what keeps the sums in registers")]
unsafe fn add_outer_product<S: Simd, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[S; VECTORS]; ROWS],
    rows: &[*const f32; ROWS],
    at: usize,
    panel: *const f32,
) {
    // SAFETY: the caller's.
    unsafe {
        let mut weights = [S::splat(0.0); VECTORS];
        for vector in 0..VECTORS {
            weights[vector] = S::load(panel.add(vector * S::LANES));
        }
        for row in 0..ROWS {
            let factor = S::splat(*rows[row].add(at));
            for vector in 0..VECTORS {
                sums[row][vector] = sums[row][vector].add_product(factor, weights[vector]);
            }
        }
    }
}
