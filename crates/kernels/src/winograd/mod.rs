//! 3x3 convolution by Winograd's F(4x4, 3x3): 36 products for a patch of 16 pixels, in place of 144.
//!
//! The transforms mix all 36 input pixels of a patch, so the error of each result is in proportion to the whole patch,
//! and not to the result's own terms. [`screen`] therefore admits only the patches for which the two are provably
//! alike. Those take the [`transformed`] path, and the rest are summed [`direct`]ly.

mod direct;
mod screen;
mod transformed;

pub use screen::FilterBounds;
pub use transformed::{pack, packed_len};

use crate::cpu::SharedPointer;
use crate::gemm::{Epilogue, Packed};
use crate::simd::Simd;
use crate::window::{Slide, Window};
use crate::{Cpu, Level};

/// The side of a patch of the output.
const SIDE: usize = 4;
/// The side of the input that a patch reads.
const INPUT_SIDE: usize = SIDE + 2;
/// Channels come in multiples of the widest vector.
const CHANNEL_STEP: usize = 16;
/// The floats of a group of patches and their products, when all the threads work on it together.
const SHARED_GROUP: usize = 1 << 20;
/// Fewer patches do not repay reading weights that are four times as large.
const MIN_PATCHES: usize = 12;

/// How many patches an image has, down and across.
fn patch_grid(window: &Window) -> [usize; 2] {
    [window.rows.output.div_ceil(SIDE), window.columns.output.div_ceil(SIDE)]
}

/// Whether some window with these numbers of channels and of filters [`pays`].
pub fn suits_channels(counts: [usize; 2]) -> bool {
    counts.into_iter().all(|count| (32..=1024).contains(&count) && count.is_multiple_of(CHANNEL_STEP))
}

/// Whether a [`Convolution`] takes this window, and is faster at it than the direct product.
pub fn pays(window: &Window, filters: usize) -> bool {
    let is_plain = |slide: Slide| (slide.taps, slide.stride, slide.dilation) == (3, 1, 1);
    let per_image = patch_grid(window).iter().product::<usize>();
    let is_filled = 5 * window.rows.output * window.columns.output >= 3 * per_image * SIDE * SIDE;
    [window.rows, window.columns].into_iter().all(is_plain)
        && suits_channels([window.channels, filters])
        && is_filled
        && (MIN_PATCHES..=u32::MAX as usize).contains(&(window.batch * per_image))
}

/// A convolution whose window [`pays`].
pub struct Convolution<'a> {
    pub window: &'a Window,
    pub filters: usize,
    pub input: &'a [f32],
    pub epilogue: Epilogue<'a>,
}

/// A convolution with its patches divided between the two paths. Each patch is in exactly one list.
pub struct Screened<'a> {
    convolution: &'a Convolution<'a>,
    admitted: &'a [u32],
    rejected: &'a [u32],
}

impl Screened<'_> {
    /// How many patches Winograd's transform may compute.
    pub fn admitted(&self) -> usize {
        self.admitted.len()
    }

    /// How many patches must be summed directly.
    pub fn rejected(&self) -> usize {
        self.rejected.len()
    }

    /// Writes the admitted patches. `weights` is what [`pack`] gave at this level.
    pub fn write_admitted(&self, cpu: Cpu<'_>, weights: &[f32], out: &mut [f32]) {
        transformed::convolve(cpu, &self.convolution.job(cpu, out), self.admitted, weights);
    }

    /// Writes the rejected patches. `weights` is the filter as a matrix with a column for each output channel.
    pub fn write_rejected(&self, cpu: Cpu<'_>, weights: Packed<'_>, out: &mut [f32]) {
        direct::convolve(cpu, &self.convolution.job(cpu, out), self.rejected, weights);
    }
}

/// Where a patch lies: its image, and the row and the column of its first output pixel.
#[derive(Clone, Copy)]
struct Patch {
    image: usize,
    y: usize,
    x: usize,
}

impl Convolution<'_> {
    /// Judges each patch by its own input and the filters' `bounds`, and lends the verdicts to `work`.
    pub fn screen<R>(&self, cpu: Cpu<'_>, bounds: &FilterBounds, work: impl FnOnce(Screened<'_>) -> R) -> R {
        let Window { batch, rows, columns, channels } = *self.window;
        assert!(pays(self.window, self.filters));
        assert_eq!(self.input.len(), batch * rows.input * columns.input * channels);
        self.epilogue.assert_fits(self.filters);
        screen::divide(cpu, self, bounds, |admitted, rejected| work(Screened { convolution: self, admitted, rejected }))
    }

    fn job(&self, cpu: Cpu<'_>, out: &mut [f32]) -> Job<'_> {
        assert_eq!(out.len(), self.window.output_pixels() * self.filters);
        assert!(self.epilogue.residual.is_none_or(|residual| residual.len() == out.len()));
        Job { convolution: self, level: cpu.level(), out: SharedPointer(out.as_mut_ptr()) }
    }

    fn locate(&self, index: u32) -> Patch {
        let [down, across] = patch_grid(self.window);
        let line = index as usize / across;
        Patch { image: line / down, y: line % down * SIDE, x: index as usize % across * SIDE }
    }

    /// The rows and the columns of a patch that lie inside the output.
    #[inline(always)]
    fn real_size(&self, patch: Patch) -> [usize; 2] {
        [SIDE.min(self.window.rows.output - patch.y), SIDE.min(self.window.columns.output - patch.x)]
    }

    /// The input pixel at a place in a patch, counted through the batch, unless that place is padding.
    #[inline(always)]
    fn input_pixel(&self, patch: Patch, down: usize, across: usize) -> Option<usize> {
        let Window { rows, columns, .. } = *self.window;
        let row = (patch.y + down).wrapping_sub(rows.before);
        let column = (patch.x + across).wrapping_sub(columns.before);
        (row < rows.input && column < columns.input).then(|| (patch.image * rows.input + row) * columns.input + column)
    }
}

/// A convolution with its output, whose sizes have been checked.
struct Job<'a> {
    convolution: &'a Convolution<'a>,
    level: Level,
    out: SharedPointer<f32>,
}

impl Job<'_> {
    /// Where a patch starts in the output, and the distance between its lines.
    #[inline(always)]
    fn place(&self, patch: Patch) -> (usize, usize) {
        let Convolution { window, filters, .. } = *self.convolution;
        let line_len = window.columns.output * filters;
        ((patch.image * window.rows.output + patch.y) * line_len + patch.x * filters, line_len)
    }

    /// Finishes one vector of channels of a patch, whose `sums` go row by row, and stores the real pixels.
    ///
    /// # Safety
    /// The processor has `S`, the vector's channels exist, and no other thread has this patch.
    #[inline(always)]
    unsafe fn store<S: Simd>(&self, patch: Patch, channel: usize, mut sums: [[S; 1]; SIDE * SIDE]) {
        let Convolution { filters, ref epilogue, .. } = *self.convolution;
        let [height, width] = self.convolution.real_size(patch);
        let (first, line_len) = self.place(patch);
        let [low, high] = epilogue.bounds();
        // SAFETY: the caller's conditions hold, and only pixels inside the output are touched.
        unsafe {
            epilogue.column_ops.apply(&mut sums, channel, S::LANES);
            for down in 0..SIDE {
                for across in 0..SIDE {
                    if down < height && across < width {
                        let at = first + down * line_len + across * filters + channel;
                        let [mut value] = sums[down * SIDE + across];
                        if let Some(residual) = epilogue.residual {
                            value = value.plus(S::load(residual.as_ptr().add(at)));
                        }
                        value.clamp(S::splat(low), S::splat(high)).store(self.out.get().add(at));
                    }
                }
            }
        }
    }

    /// Applies the activation to a patch whose channels have all been stored.
    ///
    /// # Safety
    /// No other thread has this patch.
    #[inline(always)]
    unsafe fn activate(&self, patch: Patch) {
        if let Some(activation) = self.convolution.epilogue.activation {
            let [height, width] = self.convolution.real_size(patch);
            let (first, line_len) = self.place(patch);
            let runs = [height, width * self.convolution.filters, line_len];
            // SAFETY: the runs are the real pixels of the caller's own patch.
            unsafe { activation.activate(self.level, self.out.get().add(first), runs) };
        }
    }
}
