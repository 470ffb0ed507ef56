//! One panel of a layer over some rows: tiles of sums, each finished while it is in registers.

use super::affine::Quantizer;
use super::outliers::Outliers;
use super::sums::Summation;
use super::{Affine, Epilogue, Residual};
use crate::simd::Simd;

/// The rows of a full tile. The rest of a task's rows are done four, two and one at a time.
pub(super) const TILE_ROWS: usize = crate::gemm::MAX_ROWS;

/// A pixel of the result.
#[derive(Clone, Copy)]
pub(super) struct Row {
    /// The offset of the first cell under the window.
    pub start: usize,
    /// Which of the affine maps, and of the lists of outliers, is the row's.
    pub unit: usize,
}

/// Where the rows of a panel go.
#[derive(Clone, Copy)]
pub(super) enum Sink {
    Floats(*mut f32),
    Quantized(*mut u8, Affine),
    /// The bits of integers, in the place of floats.
    Sums(*mut f32),
}

// SAFETY: whoever writes through it promises that no two threads touch the same element.
unsafe impl Sync for Sink {}

impl Sink {
    pub fn add(self, elements: usize) -> Self {
        match self {
            Self::Floats(out) => Self::Floats(out.wrapping_add(elements)),
            Self::Quantized(out, affine) => Self::Quantized(out.wrapping_add(elements), affine),
            Self::Sums(out) => Self::Sums(out.wrapping_add(elements)),
        }
    }
}

/// The tiles of one panel bring the next into the second-level cache, a little at each step.
pub(super) struct Prefetch {
    pub next: *const u8,
    pub stride: usize,
}

impl Prefetch {
    /// A full tile seldom works alone, so it leaves most of the lines to the others.
    pub const fn per_step(rows: usize, step_bytes: usize) -> usize {
        if rows == TILE_ROWS { 1 } else { step_bytes.div_ceil(64) }
    }
}

pub(super) struct Panel<'a> {
    /// The images, from the first channel that the panel reads.
    pub cells: *const u8,
    /// The offset of each run of cells from a row's start.
    pub runs: &'a [usize],
    pub run_len: usize,
    pub affines: &'a [Affine],
    pub outliers: &'a [Outliers],
    pub weights: *const u8,
    /// The panel's first filter, and how many it has.
    pub column: usize,
    pub columns: usize,
    pub epilogue: &'a Epilogue<'a>,
    /// The offset of the first row's first column in the residual, and the distance between its rows.
    pub residual_start: usize,
    pub residual_stride: usize,
    /// The first row's first column, and the distance between rows.
    pub sink: Sink,
    pub sink_stride: usize,
}

impl Panel<'_> {
    /// Only the last vector of a row can be partial.
    #[inline(always)]
    pub fn lanes<S: Simd, const VECTORS: usize>(&self, vector: usize) -> usize {
        if vector + 1 == VECTORS { self.columns - vector * S::LANES } else { S::LANES }
    }

    /// # Safety
    /// The processor has the instructions of `K`, for which the panel was packed. The rows' runs, the epilogue and the
    /// sink are in bounds.
    pub unsafe fn compute<K: Summation>(&self, rows: &[Row], prefetch: &mut Prefetch) {
        // SAFETY: the caller vouches for all that these need.
        unsafe {
            match self.columns.div_ceil(<K::Floats>::LANES) {
                1 => self.of_width::<K, 1>(rows, prefetch),
                3 if <K::Floats>::TILE_VECTORS > 2 => self.of_width::<K, 3>(rows, prefetch),
                4 if <K::Floats>::TILE_VECTORS > 2 => self.of_width::<K, 4>(rows, prefetch),
                _ => self.of_width::<K, 2>(rows, prefetch),
            }
        }
    }

    #[inline(always)]
    unsafe fn of_width<K: Summation, const VECTORS: usize>(&self, rows: &[Row], prefetch: &mut Prefetch) {
        // SAFETY: the caller vouches for the instructions and the rows, each of which one of these calls takes.
        unsafe {
            let done = if K::HAS_FULL_TILES { self.of_height::<K, TILE_ROWS, VECTORS>(rows, 0, prefetch) } else { 0 };
            let done = self.of_height::<K, 4, VECTORS>(rows, done, prefetch);
            let done = self.of_height::<K, 2, VECTORS>(rows, done, prefetch);
            self.of_height::<K, 1, VECTORS>(rows, done, prefetch);
        }
    }

    /// Does as many tiles as fit in the rows from `first` on, and gives the row after them.
    #[inline(always)]
    unsafe fn of_height<K: Summation, const ROWS: usize, const VECTORS: usize>(
        &self,
        rows: &[Row],
        first: usize,
        prefetch: &mut Prefetch,
    ) -> usize {
        let tiles = rows[first..].as_chunks::<ROWS>().0;
        if !tiles.is_empty() {
            // SAFETY: the caller vouches for the instructions and the rows.
            unsafe {
                K::enabled(
                    #[inline(always)]
                    move || {
                        for (index, rows) in tiles.iter().enumerate() {
                            self.expect::<K::Floats, ROWS, VECTORS>(first + index * ROWS);
                            let sums = K::sums::<ROWS, VECTORS>(self, rows, prefetch);
                            self.finish(sums, rows, first + index * ROWS);
                        }
                    },
                )
            }
        }
        first + tiles.len() * ROWS
    }

    /// Asks for the lines that the end of a tile needs, so that they arrive while its sums are made.
    #[inline(always)]
    fn expect<S: Simd, const ROWS: usize, const VECTORS: usize>(&self, first: usize) {
        let fetch = |start: *const u8, stride: usize, size: usize| {
            for row in first..first + ROWS {
                for at in (0..VECTORS * S::LANES * size).step_by(64) {
                    S::prefetch_near(start.wrapping_add(row * stride * size + at).cast());
                }
            }
        };
        match self.sink {
            Sink::Floats(start) | Sink::Sums(start) => fetch(start.cast(), self.sink_stride, 4),
            Sink::Quantized(start, _) => fetch(start, self.sink_stride, 1),
        }
        match self.epilogue.residual {
            Some(Residual::Floats(all)) => {
                fetch(all.as_ptr().wrapping_add(self.residual_start).cast(), self.residual_stride, 4)
            }
            Some(Residual::Quantized(all, _)) => {
                fetch(all.as_ptr().wrapping_add(self.residual_start), self.residual_stride, 1)
            }
            None => {}
        }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices are what keeps the sums in registers")]
    unsafe fn finish<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        mut sums: [[S; VECTORS]; ROWS],
        rows: &[Row; ROWS],
        first: usize,
    ) {
        /// Evaluates the expression for every sum.
        macro_rules! for_each {
            (|$sum:ident, $row:ident, $vector:pat_param| $work:expr) => {
                for $row in 0..ROWS {
                    for vector in 0..VECTORS {
                        let ($sum, $vector) = (&mut sums[$row][vector], vector);
                        $work;
                    }
                }
            };
        }
        // These are copies, or each store would have them read again.
        let Self { column, columns, residual_start, residual_stride, sink, sink_stride, .. } = *self;
        let Epilogue { scales, column_ops, residual, clamp, .. } = *self.epilogue;
        let lanes = |vector: usize| if vector + 1 == VECTORS { columns - vector * S::LANES } else { S::LANES };
        let in_residual =
            |row: usize, vector: usize| residual_start + (first + row) * residual_stride + vector * S::LANES;
        let in_sink = |row: usize, vector: usize| (first + row) * sink_stride + vector * S::LANES;
        // SAFETY: the caller has checked the instructions, and that the epilogue and the sink cover this tile.
        unsafe {
            if !scales.is_empty() {
                let mut own = [S::splat(0.0); VECTORS];
                for vector in 0..VECTORS {
                    own[vector] = S::load_up_to(scales.as_ptr().add(column + vector * S::LANES), lanes(vector));
                }
                let scale = |row: usize| self.affines[rows[row].unit].scale;
                for_each!(|sum, row, vector| *sum = sum.times(own[vector].times(S::splat(scale(row)))));
            }
            column_ops.apply(&mut sums, column, columns);
            match residual {
                Some(Residual::Floats(all)) => for_each!(|sum, row, vector| {
                    *sum = sum.plus(S::load_up_to(all.as_ptr().add(in_residual(row, vector)), lanes(vector)))
                }),
                Some(Residual::Quantized(all, Affine { scale, zero_point })) => {
                    let (scale, zero_point) = (S::splat(scale), S::splat(zero_point.into()));
                    for_each!(|sum, row, vector| {
                        let bytes = S::load_bytes(all.as_ptr().add(in_residual(row, vector)), lanes(vector));
                        *sum = sum.plus(bytes.minus(zero_point).times(scale))
                    })
                }
                None => {}
            }
            if let Some([low, high]) = clamp {
                for_each!(|sum, row, _| *sum = sum.clamp(S::splat(low), S::splat(high)));
            }
            match sink {
                Sink::Floats(out) | Sink::Sums(out) => {
                    for_each!(|sum, row, vector| sum.store_up_to(out.add(in_sink(row, vector)), lanes(vector)))
                }
                Sink::Quantized(out, affine) => {
                    let quantizer = Quantizer::new(affine);
                    for_each!(|sum, row, vector| quantizer.store(*sum, out.add(in_sink(row, vector)), lanes(vector)))
                }
            }
        }
    }
}
