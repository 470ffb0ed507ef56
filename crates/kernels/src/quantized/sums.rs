//! The inner loops: the sums of one tile, held in registers.
#![expect(clippy::needless_range_loop, reason = "constant indices are what keeps the sums in registers")]

use std::marker::PhantomData;

use super::dot::{Cell, Dot};
use super::outliers::Outlier;
use super::tile::{Panel, Prefetch, Row, Sink};
use crate::simd::Simd;

/// A tile of several rows asks for its weights this many steps before it needs them.
const AHEAD: usize = 8;
/// Weights that are read only once are asked for this many bytes ahead, which covers the delay of memory.
const STREAMED_AHEAD: usize = 4096;
const LINE: usize = 64;

/// One way to sum.
pub(super) trait Summation {
    type Floats: Simd;
    /// Whether the registers hold a full tile beside all else that a step needs.
    const HAS_FULL_TILES: bool = true;

    /// Runs `work` in a function that is compiled for the instructions.
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R;

    /// The sums of a panel's filters over some rows, less what the rows' zero points add to them.
    ///
    /// # Safety
    /// The processor has the instructions, the panel was packed for them, and the rows' runs are in bounds.
    unsafe fn sums<const ROWS: usize, const VECTORS: usize>(
        panel: &Panel<'_>,
        rows: &[Row; ROWS],
        prefetch: &mut Prefetch,
    ) -> [[Self::Floats; VECTORS]; ROWS];
}

/// Every filter reads every channel.
pub(super) struct Dense<D>(PhantomData<D>);

impl<D: Dot> Dense<D> {
    const VECTOR_BYTES: usize = <D::Floats>::LANES * D::CELL.per_word() * D::CELL.weight_size();

    /// What the sums of a row start from: the excess of its outliers, less what its zero point will add.
    #[inline(always)]
    unsafe fn first_sums<const VECTORS: usize>(panel: &Panel<'_>, unit: usize) -> [D; VECTORS] {
        let lanes = <D::Floats>::LANES;
        let offset = if D::CELL == Cell::Signed { 128 } else { 0 };
        // SAFETY: the caller vouches for the instructions and for the panel, which has a step for every channel.
        unsafe {
            let mut sums = [D::splat(offset - i32::from(panel.affines[unit].zero_point)); VECTORS];
            for vector in 0..VECTORS {
                sums[vector] = D::load(panel.weights.cast::<i32>().add(vector * lanes)).times(sums[vector]);
            }
            let steps = panel.weights.add(VECTORS * lanes * size_of::<i32>());
            for &Outlier { channel, excess } in panel.outliers.get(unit).map_or(&[][..], |it| it.as_slice()) {
                let word = usize::from(channel) / D::CELL.per_word();
                // A word with a 1 in the outlier's cell picks out its weights.
                let picker = D::splat(i32::from_le(1 << (usize::from(channel) * 8 * D::CELL.size() % 32)));
                for vector in 0..VECTORS {
                    let weights = D::load_weights(steps.add((word * VECTORS + vector) * Self::VECTOR_BYTES));
                    sums[vector] =
                        sums[vector].plus(D::splat(0).add_dot(picker, weights).times(D::splat(excess.into())));
                }
            }
            sums
        }
    }
}

impl<D: Dot> Summation for Dense<D> {
    type Floats = D::Floats;

    #[inline(always)]
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        // SAFETY: the caller has checked the instructions.
        unsafe { D::enabled(work) }
    }

    #[inline(always)]
    unsafe fn sums<const ROWS: usize, const VECTORS: usize>(
        panel: &Panel<'_>,
        rows: &[Row; ROWS],
        prefetch: &mut Prefetch,
    ) -> [[D::Floats; VECTORS]; ROWS] {
        let lanes = <D::Floats>::LANES;
        let vector_bytes = Self::VECTOR_BYTES;
        let step_bytes = VECTORS * vector_bytes;
        let words = panel.run_len.div_ceil(D::CELL.per_word());
        // SAFETY: the caller vouches for the instructions, for the panel and for each word of each run.
        unsafe {
            let mut sums = [[D::splat(0); VECTORS]; ROWS];
            let mut step = panel.weights.add(VECTORS * lanes * size_of::<i32>());
            if D::CELL != Cell::Bf16 {
                if panel.affines.len() == 1 {
                    sums = [Self::first_sums(panel, 0); ROWS];
                } else {
                    // The compiler would not unroll a loop over these, and would then keep the sums in memory.
                    macro_rules! for_rows {
                        ($($row:literal)*) => {$(
                            if let (Some(sums), Some(row)) = (sums.get_mut($row), rows.get($row)) {
                                *sums = Self::first_sums(panel, row.unit);
                            }
                        )*};
                    }
                    const { assert!(ROWS <= 6) };
                    for_rows!(0 1 2 3 4 5);
                }
            }
            let mut upcoming = prefetch.next;
            for &run in panel.runs {
                let mut starts = [panel.cells; ROWS];
                for row in 0..ROWS {
                    starts[row] = panel.cells.add((rows[row].start + run) * D::CELL.size());
                }
                for word in 0..words {
                    let mut weights = [D::splat(0); VECTORS];
                    for vector in 0..VECTORS {
                        weights[vector] = D::load_weights(step.add(vector * vector_bytes));
                    }
                    for row in 0..ROWS {
                        let cells = D::splat(starts[row].cast::<i32>().add(word).read_unaligned());
                        for vector in 0..VECTORS {
                            sums[row][vector] = sums[row][vector].add_dot(cells, weights[vector]);
                        }
                    }
                    if vector_bytes == LINE && ROWS > 2 {
                        for vector in 0..VECTORS {
                            <D::Floats>::prefetch_near(step.wrapping_add(AHEAD * step_bytes + vector * LINE).cast());
                        }
                    }
                    for _ in 0..Prefetch::per_step(ROWS, step_bytes) {
                        <D::Floats>::prefetch(upcoming.cast());
                        upcoming = upcoming.wrapping_add(prefetch.stride);
                    }
                    step = step.add(step_bytes);
                }
            }
            prefetch.next = upcoming;
            let mut floats = [[<D::Floats>::splat(0.0); VECTORS]; ROWS];
            macro_rules! convert {
                ($method:ident) => {
                    for row in 0..ROWS {
                        for vector in 0..VECTORS {
                            floats[row][vector] = sums[row][vector].$method();
                        }
                    }
                };
            }
            if D::CELL == Cell::Bf16 || matches!(panel.sink, Sink::Sums(_)) {
                convert!(as_floats)
            } else {
                convert!(to_floats)
            }
            floats
        }
    }
}

/// Each filter reads one channel. The sums are small, so floats hold them exactly, and need no shuffling of bytes.
pub(super) struct Depthwise<S>(PhantomData<S>);

impl<S: Simd> Summation for Depthwise<S> {
    type Floats = S;

    #[inline(always)]
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        // SAFETY: the caller has checked the instructions.
        unsafe { S::enabled(work) }
    }

    #[inline(always)]
    unsafe fn sums<const ROWS: usize, const VECTORS: usize>(
        panel: &Panel<'_>,
        rows: &[Row; ROWS],
        _: &mut Prefetch,
    ) -> [[S; VECTORS]; ROWS] {
        // SAFETY: the caller vouches for the instructions, for the panel and for its channels of each pixel.
        unsafe {
            let mut weights = panel.weights.cast::<f32>();
            let mut sums = [[S::splat(0.0); VECTORS]; ROWS];
            for row in 0..ROWS {
                let factor = S::splat(-f32::from(panel.affines[rows[row].unit].zero_point));
                for vector in 0..VECTORS {
                    sums[row][vector] = sums[row][vector].add_product(S::load(weights.add(vector * S::LANES)), factor);
                }
            }
            for &tap in panel.runs {
                weights = weights.add(VECTORS * S::LANES);
                let cells = panel.cells.add(tap);
                for vector in 0..VECTORS {
                    let weight = S::load(weights.add(vector * S::LANES));
                    for row in 0..ROWS {
                        let from = cells.add(rows[row].start + vector * S::LANES);
                        let values = S::load_bytes(from, panel.lanes::<S, VECTORS>(vector));
                        sums[row][vector] = sums[row][vector].add_product(values, weight);
                    }
                }
            }
            sums
        }
    }
}

/// The kinds of [`Storage`](super::Storage), as constants.
pub(super) const BYTES: u8 = 0;
pub(super) const BF16: u8 = 1;
pub(super) const F16: u8 = 2;

/// Floats by narrow weights, which are widened as they are read.
pub(super) struct Widened<S, const STORAGE: u8>(PhantomData<S>);

impl<S: Simd, const STORAGE: u8> Summation for Widened<S, STORAGE> {
    type Floats = S;
    const HAS_FULL_TILES: bool = false;

    #[inline(always)]
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        // SAFETY: the caller has checked the instructions.
        unsafe { S::enabled(work) }
    }

    #[inline(always)]
    unsafe fn sums<const ROWS: usize, const VECTORS: usize>(
        panel: &Panel<'_>,
        rows: &[Row; ROWS],
        _: &mut Prefetch,
    ) -> [[S; VECTORS]; ROWS] {
        let vector_bytes = S::LANES * if STORAGE == BYTES { 1 } else { 2 };
        // SAFETY: the caller vouches for the instructions, for the panel and for each float of each run.
        unsafe {
            let mut sums = [[S::splat(0.0); VECTORS]; ROWS];
            let mut step = panel.weights;
            for &run in panel.runs {
                let mut grid = [[S::splat(0.0); VECTORS]; 2];
                if STORAGE == BYTES {
                    for vector in grid.as_flattened_mut() {
                        *vector = S::load(step.cast());
                        step = step.add(S::LANES * size_of::<f32>());
                    }
                }
                for at in run..run + panel.run_len {
                    for vector in 0..VECTORS {
                        let from = step.add(vector * vector_bytes);
                        let weights = match STORAGE {
                            BYTES => S::load_bytes(from, S::LANES).plus(grid[0][vector]).times(grid[1][vector]),
                            BF16 => S::load_bf16(from.cast()),
                            _ => S::load_f16(from.cast()),
                        };
                        for row in 0..ROWS {
                            let factor = S::splat(*panel.cells.cast::<f32>().add(rows[row].start + at));
                            sums[row][vector] = sums[row][vector].add_product(factor, weights);
                        }
                    }
                    for line in (0..VECTORS * vector_bytes).step_by(LINE) {
                        S::prefetch(step.wrapping_add(STREAMED_AHEAD + line).cast());
                    }
                    step = step.add(VECTORS * vector_bytes);
                }
            }
            sums
        }
    }
}
