//! The micro-kernel: the windows of one plane of channels, whose input lies in scratch memory with its padding.

use std::mem::MaybeUninit;

use crate::gemm::ColumnOp;
use crate::math;
use crate::simd::Simd;
use crate::window::Window;

/// Output pixels that share each load of the filter. With a row of seven taps, they fit sixteen registers.
pub(super) const PIXELS: usize = 7;

/// The channels of a plane: a cache line of them, or a panel if that is less.
pub(super) const fn plane_width<S: Simd>() -> usize {
    if S::LANES == 16 { 16 } else { S::LANES * S::TILE_VECTORS }
}

/// Some lines of the output.
#[derive(Clone, Copy)]
pub(super) struct Sums<'a> {
    pub window: &'a Window,
    pub lines: usize,
    /// The corner of the first window. A line has `pitch` pixels, which is room for whole groups of [`PIXELS`].
    pub cells: *const f32,
    pub pitch: usize,
    /// The plane's channels for each tap, then for the operand of each column op, a panel apart.
    pub weights: *const f32,
    pub column_ops: &'a [ColumnOp],
    pub clamp: Option<[f32; 2]>,
    /// Swish takes as long as its division, which here runs beside the next sums.
    pub ends_in_swish: bool,
    /// Where the first pixel goes, the distance to the next, and how many channels of each are stored.
    pub out: *mut f32,
    pub out_step: usize,
    pub count: usize,
}

impl Sums<'_> {
    /// # Safety
    /// The processor has `S`, and the pointers are valid for all that is described.
    pub unsafe fn compute<S: Simd>(self) {
        macro_rules! with {
            ($columns:expr) => {
                // SAFETY: the caller has checked that the processor has `S`, and that the pointers cover the lines.
                unsafe {
                    S::enabled(
                        #[inline(always)]
                        move || self.lines::<S>($columns),
                    )
                }
            };
        }
        let columns = self.window.columns;
        // Given as constants, these let neighbouring windows share their loads.
        match [columns.taps, columns.stride, columns.dilation] {
            [3, 1, 1] => with!([3, 1, 1]),
            [3, 2, 1] => with!([3, 2, 1]),
            [5, 1, 1] => with!([5, 1, 1]),
            [5, 2, 1] => with!([5, 2, 1]),
            [7, 1, 1] => with!([7, 1, 1]),
            [taps, 1, dilation] => with!([taps, 1, dilation]),
            other => with!(other),
        }
    }

    /// Writes the sum of each line of the output, as far apart as its pixels are.
    ///
    /// # Safety
    /// As for [`Self::compute`], which has run.
    pub unsafe fn add_up_lines<S: Simd>(self, totals: *mut f32) {
        let (Self { out, out_step, count, .. }, pixels) = (self, self.window.columns.output);
        // SAFETY: the caller has checked that the processor has `S`, and that `out` and `totals` cover the lines.
        unsafe {
            S::enabled(
                #[inline(always)]
                move || {
                    for lane in (0..count).step_by(S::LANES) {
                        for line in 0..self.lines {
                            let (first, mut sum) = (out.add(line * pixels * out_step + lane), S::splat(0.0));
                            for pixel in 0..pixels {
                                sum = sum.plus(S::load_up_to(first.add(pixel * out_step), count - lane));
                            }
                            sum.store_up_to(totals.add(line * out_step + lane), count - lane);
                        }
                    }
                },
            );
        }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices are what keeps the sums in registers")]
    unsafe fn lines<S: Simd>(self, [taps, stride, dilation]: [usize; 3]) {
        let Self { window: &Window { rows, columns, .. }, pitch, out_step, count, .. } = self;
        let (plane, panel) = (plane_width::<S>(), S::LANES * S::TILE_VECTORS);
        let mut spare = MaybeUninit::<[S; PIXELS]>::uninit();
        // SAFETY: the caller has checked that the processor has `S`. The cells have room for whole groups of pixels, and a
        // group that would pass the end of the output goes through `spare`.
        unsafe {
            for line in 0..self.lines {
                let (cells, mut x, mut lane) = (self.cells.add(line * rows.stride * pitch * plane), 0, 0);
                while x < columns.output {
                    let (mut sums, mut weight) = ([S::splat(0.0); PIXELS], self.weights.add(lane));
                    for row_tap in 0..rows.taps {
                        let corner = cells.add((row_tap * rows.dilation * pitch + x * stride) * plane + lane);
                        for tap in 0..taps {
                            let factor = S::load(weight);
                            for pixel in 0..PIXELS {
                                let cell = S::load(corner.add((tap * dilation + pixel * stride) * plane));
                                sums[pixel] = sums[pixel].add_product(cell, factor);
                            }
                            weight = weight.add(panel);
                        }
                    }
                    // A group that reaches past the output is stored whole elsewhere, so that this code has no cases.
                    let is_whole = x + PIXELS <= columns.output && lane + S::LANES <= count;
                    let to = self.out.add((line * columns.output + x) * out_step + lane);
                    let (first, step) = if is_whole { (to, out_step) } else { (spare.as_mut_ptr().cast(), S::LANES) };
                    let mut tile = [[sums[0]]; PIXELS];
                    for pixel in 1..PIXELS {
                        tile[pixel] = [sums[pixel]];
                    }
                    for op in self.column_ops {
                        op.apply(&mut tile, [S::load(weight)]);
                        weight = weight.add(panel);
                    }
                    for pixel in 0..PIXELS {
                        sums[pixel] = tile[pixel][0];
                    }
                    if let Some([low, high]) = self.clamp {
                        for pixel in 0..PIXELS {
                            sums[pixel] = sums[pixel].clamp(S::splat(low), S::splat(high));
                        }
                    }
                    if self.ends_in_swish {
                        for pixel in 0..PIXELS {
                            sums[pixel].mapped(math::swish).store(first.add(pixel * step));
                        }
                    } else {
                        for pixel in 0..PIXELS {
                            sums[pixel].store(first.add(pixel * step));
                        }
                    }
                    if !is_whole {
                        for pixel in 0..PIXELS.min(columns.output - x) {
                            S::load(first.add(pixel * step)).store_up_to(to.add(pixel * out_step), count - lane);
                        }
                    }
                    let has_more_lanes = S::LANES < plane && lane + S::LANES < count;
                    (x, lane) = if has_more_lanes { (x, lane + S::LANES) } else { (x + PIXELS, 0) };
                }
            }
        }
    }
}
