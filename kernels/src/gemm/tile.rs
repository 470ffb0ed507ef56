//! The micro-kernel: one tile of the output, held in registers.

use std::ptr::null;

use super::{Epilogue, Segment};
use crate::simd::Simd;

/// The most rows of a tile. Six pointers and six broadcasts suit every instruction set's registers.
pub(super) const MAX_ROWS: usize = 6;
const UNROLL: usize = 4;

/// The part of an [`Epilogue`] that is done in registers, from the tile's first column on. What is absent is null.
#[derive(Clone, Copy)]
pub(super) struct Finish {
    scale: *const f32,
    bias: *const f32,
    residual: *const f32,
    clamp: Option<[f32; 2]>,
}

impl Finish {
    pub const NOTHING: Self = Self { scale: null(), bias: null(), residual: null(), clamp: None };

    pub fn of(epilogue: &Epilogue<'_>, column: usize) -> Self {
        let [scale, bias, residual] = [epilogue.scale, epilogue.bias, epilogue.residual]
            .map(|values| values.map_or(null(), |values| values[column..].as_ptr()));
        Self { scale, bias, residual, clamp: epilogue.clamp }
    }
}

pub(super) struct Tile<'a> {
    /// Where each row of the left operand starts, and the offset of its results. The length is the tile's height.
    pub rows: &'a [(*const f32, usize)],
    pub segments: &'a [Segment],
    /// The panel, at the depth where `segments` begin.
    pub panel: *const f32,
    pub columns: usize,
    pub out: *mut f32,
    /// Whether the output holds the sums over an earlier part of the depth.
    pub resumes: bool,
    pub finish: Finish,
    /// This tile's share of the weights that are needed next: where it begins, and the floats between prefetches.
    pub upcoming: (*const f32, usize),
}

/// How many prefetches a tile issues for `depth` steps.
pub(super) fn prefetches<S: Simd>(depth: usize) -> usize {
    depth / UNROLL * (S::LANES / 4)
}

impl Tile<'_> {
    /// # Safety
    /// The processor has `S`. The rows' segments, the panel, the epilogue and the output are all in bounds.
    #[inline(always)]
    pub unsafe fn compute<S: Simd>(&self) {
        // SAFETY: the caller's.
        unsafe {
            if self.rows.len() == MAX_ROWS && self.columns == S::LANES * S::TILE_VECTORS {
                return match S::TILE_VECTORS {
                    2 => S::enabled(
                        #[inline(always)]
                        || self.of_size::<S, MAX_ROWS, 2>(2 * S::LANES),
                    ),
                    _ => S::enabled(
                        #[inline(always)]
                        || self.of_size::<S, MAX_ROWS, 4>(4 * S::LANES),
                    ),
                };
            }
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
                    || self.of_size::<S, 1, VECTORS>(self.columns),
                ),
                2 => S::enabled(
                    #[inline(always)]
                    || self.of_size::<S, 2, VECTORS>(self.columns),
                ),
                3 => S::enabled(
                    #[inline(always)]
                    || self.of_size::<S, 3, VECTORS>(self.columns),
                ),
                4 => S::enabled(
                    #[inline(always)]
                    || self.of_size::<S, 4, VECTORS>(self.columns),
                ),
                5 => S::enabled(
                    #[inline(always)]
                    || self.of_size::<S, 5, VECTORS>(self.columns),
                ),
                _ => S::enabled(
                    #[inline(always)]
                    || self.of_size::<S, MAX_ROWS, VECTORS>(self.columns),
                ),
            }
        }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices are what keeps the sums in registers")]
    unsafe fn of_size<S: Simd, const ROWS: usize, const VECTORS: usize>(&self, columns: usize) {
        // Only the last vector of a row can be partial.
        let lanes = |vector: usize| if vector + 1 == VECTORS { columns - vector * S::LANES } else { S::LANES };
        // SAFETY: the caller's.
        unsafe {
            let offset = |row: usize, vector: usize| self.rows.get_unchecked(row).1 + vector * S::LANES;
            let mut sums = [[S::splat(0.0); VECTORS]; ROWS];
            // The lines that the end needs arrive while the sums are made.
            let Finish { scale, bias, residual, clamp } = self.finish;
            for row in 0..ROWS {
                for vector in (0..VECTORS).step_by((16 / S::LANES).max(1)) {
                    S::prefetch_near(self.out.wrapping_add(offset(row, vector)));
                    if !residual.is_null() {
                        S::prefetch_near(residual.wrapping_add(offset(row, vector)));
                    }
                }
            }
            let (mut panel, (mut upcoming, ahead)) = (self.panel, self.upcoming);
            for segment in self.segments {
                let rows: [*const f32; ROWS] =
                    std::array::from_fn(|row| self.rows.get_unchecked(row).0.add(segment.offset));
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
            /// Replaces every sum.
            macro_rules! update {
                (|$sum:ident, $row:pat_param, $vector:pat_param| $value:expr) => {
                    for row in 0..ROWS {
                        for vector in 0..VECTORS {
                            let ($sum, $row, $vector) = (sums[row][vector], row, vector);
                            sums[row][vector] = $value;
                        }
                    }
                };
            }
            if self.resumes {
                update!(|sum, row, vector| sum.plus(S::load_up_to(self.out.add(offset(row, vector)), lanes(vector))));
            }
            if !scale.is_null() {
                update!(|sum, _, vector| sum.times(S::load_up_to(scale.add(vector * S::LANES), lanes(vector))));
            }
            if !bias.is_null() {
                update!(|sum, _, vector| sum.plus(S::load_up_to(bias.add(vector * S::LANES), lanes(vector))));
            }
            if !residual.is_null() {
                update!(|sum, row, vector| sum.plus(S::load_up_to(residual.add(offset(row, vector)), lanes(vector))));
            }
            if let Some([low, high]) = clamp {
                update!(|sum, _, _| sum.clamp(S::splat(low), S::splat(high)));
            }
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    sums[row][vector].store_up_to(self.out.add(offset(row, vector)), lanes(vector));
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
