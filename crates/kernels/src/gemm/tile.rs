//! The micro-kernel: tiles of the output, each held in registers.

use std::ptr::null;

use super::{ColumnOps, Epilogue, Segment};
use crate::simd::Simd;

/// The most rows of a tile. Six pointers and six broadcasts suit every instruction set's registers.
pub(crate) const MAX_ROWS: usize = 6;
const UNROLL: usize = 4;
/// Where a vector is a whole cache line, the processor does not fetch a panel from the second-level cache in time, so
/// it is asked to, this many steps ahead.
const AHEAD: usize = 8;
/// The most weights that stay in the first-level cache. Their tiles are brief, and prefetching at each step would slow
/// them.
const FEW_WEIGHTS: usize = 4 << 10;
/// Such a tile makes its prefetches at once, which stalls it if they are more than some floats for each row.
const PREFETCHED_PER_ROW: usize = 24;

/// The offsets of a row in the left operand and in the output.
pub(crate) type Row = [usize; 2];

/// The part of an [`Epilogue`] that is done in registers.
#[derive(Clone, Copy)]
pub(super) struct Finish<'a> {
    column_ops: ColumnOps<'a>,
    /// The first column of the panel.
    column: usize,
    /// The residual from that column on, or null if there is none.
    residual: *const f32,
    clamp: Option<[f32; 2]>,
}

impl<'a> Finish<'a> {
    pub fn of(epilogue: &Epilogue<'a>, column: usize) -> Self {
        let residual = epilogue.residual.map_or(null(), |values| values[column..].as_ptr());
        Self { column_ops: epilogue.column_ops, column, residual, clamp: epilogue.clamp }
    }
}

/// One panel of the product, over a part of the depth.
pub(super) struct Tiles<'a> {
    pub lhs: *const f32,
    pub segments: &'a [Segment],
    /// The panel's weights for `segments`.
    pub weights: &'a [f32],
    pub columns: usize,
    pub out: *mut f32,
    /// Where a vector is a whole cache line, the distance between those of a row of the output. Others are adjacent.
    pub line_step: usize,
    /// Whether the output holds the sums over an earlier part of the depth.
    pub resumes: bool,
    pub finish: Finish<'a>,
    /// The weights that are needed next. The tiles share out their prefetching.
    pub upcoming: *const f32,
}

/// Where the next prefetch goes, and the floats between two; or with few weights, those that each tile prefetches.
type Prefetch = (*const f32, usize);

impl Tiles<'_> {
    /// # Safety
    /// The processor has `S`. The rows' segments, the epilogue and the output are all in bounds.
    #[inline(always)]
    pub unsafe fn compute<S: Simd>(&self, rows: &[Row]) {
        // The rows are spread evenly over the tiles: a last tile of one row would waste most of its time.
        let (count, vectors) = (rows.len().div_ceil(MAX_ROWS), self.columns.div_ceil(S::LANES));
        let height = rows.len().div_ceil(count);
        let (taller, shorter) = rows.split_at((rows.len() - count * (height - 1)) * height);
        let prefetches = self.weights.len() / (vectors * S::LANES) / UNROLL * (S::LANES / 4) * count;
        let mut prefetch = (self.upcoming, self.weights.len().div_ceil(prefetches.max(1)).min(16));
        for (rows, height) in [(taller, height), (shorter, height - 1)].into_iter().filter(|part| !part.0.is_empty()) {
            // SAFETY: the caller has checked that the processor has `S`, and these are some of the rows that it vouches for.
            prefetch.0 = unsafe {
                match vectors {
                    2 if S::TILE_VECTORS == 2 && self.columns == 2 * S::LANES => {
                        self.of_width::<S, 2, true>(rows, height, prefetch)
                    }
                    // Masks cost AVX-512 nothing.
                    4 if S::TILE_VECTORS == 4 && S::LANES < 16 && self.columns == 4 * S::LANES => {
                        self.of_width::<S, 4, true>(rows, height, prefetch)
                    }
                    1 => self.of_width::<S, 1, false>(rows, height, prefetch),
                    3 if S::TILE_VECTORS > 2 => self.of_width::<S, 3, false>(rows, height, prefetch),
                    4 if S::TILE_VECTORS > 2 => self.of_width::<S, 4, false>(rows, height, prefetch),
                    _ => self.of_width::<S, 2, false>(rows, height, prefetch),
                }
            };
        }
    }

    /// Gives where the next prefetch goes.
    #[inline(always)]
    unsafe fn of_width<S: Simd, const VECTORS: usize, const IS_FULL: bool>(
        &self,
        rows: &[Row],
        height: usize,
        mut prefetch: Prefetch,
    ) -> *const f32 {
        macro_rules! of_height {
            ($height:expr, $has_few_weights:expr) => {
                // SAFETY: the caller has checked that the processor has `S`, and each tile takes `height` of its rows.
                unsafe {
                    S::enabled(
                        #[inline(always)]
                        move || {
                            let columns = if IS_FULL { VECTORS * S::LANES } else { self.columns };
                            for rows in rows.as_chunks().0 {
                                self.tile::<S, { $height }, VECTORS, $has_few_weights>(rows, columns, &mut prefetch);
                            }
                            prefetch.0
                        },
                    )
                }
            };
        }
        match height {
            1 => of_height!(1, false),
            2 => of_height!(2, false),
            3 => of_height!(3, false),
            4 => of_height!(4, false),
            5 => of_height!(5, false),
            _ if self.weights.len() <= FEW_WEIGHTS.min(rows.len() * PREFETCHED_PER_ROW) => {
                prefetch.1 = self.weights.len().div_ceil(rows.len() / MAX_ROWS);
                of_height!(MAX_ROWS, true)
            }
            _ => of_height!(MAX_ROWS, false),
        }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices are what keeps the sums in registers")]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize, const HAS_FEW_WEIGHTS: bool>(
        &self,
        rows: &[Row; ROWS],
        columns: usize,
        (upcoming, ahead): &mut Prefetch,
    ) {
        // Only the last vector of a row can be partial.
        let lanes = |vector: usize| if vector + 1 == VECTORS { columns - vector * S::LANES } else { S::LANES };
        let vector_step = if S::LANES == 16 { self.line_step } else { S::LANES };
        let offset = |rows: &[Row; ROWS], row: usize, vector: usize| rows[row][1] + vector * vector_step;
        let Finish { residual, clamp, .. } = self.finish;
        // The lines that the end needs arrive while the sums are made.
        for row in 0..ROWS {
            for vector in (0..VECTORS).step_by(16 / S::LANES) {
                S::prefetch_near(self.out.wrapping_add(offset(rows, row, vector)));
                if !residual.is_null() {
                    S::prefetch_near(residual.wrapping_add(offset(rows, row, vector)));
                }
            }
        }
        if HAS_FEW_WEIGHTS {
            (0..*ahead).step_by(16).for_each(|at| S::prefetch(upcoming.wrapping_add(at)));
            *upcoming = upcoming.wrapping_add(*ahead);
        }
        // SAFETY: the caller has checked that the processor has `S`, and that the rows, the weights and the output cover this tile.
        unsafe {
            let (mut sums, mut panel) = ([[S::splat(0.0); VECTORS]; ROWS], self.weights.as_ptr());
            // So few sums would each wait for their last addition, so every step of the loop has its own.
            let mut partial = [sums; UNROLL];
            for segment in self.segments {
                let starts: [*const f32; ROWS] = std::array::from_fn(|row| self.lhs.add(rows[row][0] + segment.offset));
                let mut at = 0;
                while at + UNROLL <= segment.len {
                    for step in 0..UNROLL {
                        let sums = if ROWS * VECTORS <= 2 { &mut partial[step] } else { &mut sums };
                        add_outer_product(sums, &starts, at + step, panel.add(step * VECTORS * S::LANES));
                        if !HAS_FEW_WEIGHTS && S::LANES == 16 && ROWS > 2 {
                            for vector in 0..VECTORS {
                                S::prefetch_near(panel.wrapping_add(((step + AHEAD) * VECTORS + vector) * S::LANES));
                            }
                        }
                        if !HAS_FEW_WEIGHTS && step < S::LANES / 4 {
                            S::prefetch(*upcoming);
                            *upcoming = upcoming.wrapping_add(*ahead);
                        }
                    }
                    (at, panel) = (at + UNROLL, panel.add(UNROLL * VECTORS * S::LANES));
                }
                while at < segment.len {
                    add_outer_product(&mut sums, &starts, at, panel);
                    (at, panel) = (at + 1, panel.add(VECTORS * S::LANES));
                }
            }
            // A copy, or each store would have them read again.
            let (out, rows) = (self.out, &{ *rows });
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
            if ROWS * VECTORS <= 2 {
                for part in partial {
                    update!(|sum, row, vector| sum.plus(part[row][vector]));
                }
            }
            if self.resumes {
                update!(|sum, row, vector| sum.plus(S::load_up_to(out.add(offset(rows, row, vector)), lanes(vector))));
            }
            self.finish.column_ops.apply(&mut sums, self.finish.column, columns);
            if !residual.is_null() {
                update!(
                    |sum, row, vector| sum.plus(S::load_up_to(residual.add(offset(rows, row, vector)), lanes(vector)))
                );
            }
            if let Some([low, high]) = clamp {
                update!(|sum, _, _| sum.clamp(S::splat(low), S::splat(high)));
            }
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    sums[row][vector].store_up_to(out.add(offset(rows, row, vector)), lanes(vector));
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
    // SAFETY: the caller has checked that the processor has `S`, that each row has an element `at`, and that `panel` has its vectors.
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
