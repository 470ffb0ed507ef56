//! Transposed convolution, as a matrix product and col2im.
//!
//! The product gives what each position of the window contributes through each tap, so no zero of a stride or of
//! padding is multiplied. Each cell of the result then adds up its own contributions, in a fixed order.

use std::ops::Range;

use super::images::Window;
use super::launch::{Divisor, narrow};
use super::{Array, Cuda, Element, Error, Matrices, Module};
use crate::strided::Layout;
use crate::window::{self, Slide};

/// The memory that the contributions should take at once. It fits the second-level cache of a large GPU.
const PATCH_BYTES: usize = 32 << 20;
/// The windows at the edge of a band are multiplied again for the next, so a band is at least this many windows high.
const MIN_BAND_WINDOWS: usize = 4;
/// The channels in a pack.
const LANES: usize = 4;

#[repr(C)]
struct Col2Im {
    patches: u64,
    out: u64,
    window: Window,
    packs: Divisor,
    columns: Divisor,
    rows: Divisor,
    row_stride: Divisor,
    column_stride: Divisor,
    first_line: u32,
    first_window_line: u32,
    count: u32,
}

/// Some rows of pixels, counted through the whole batch.
struct Band {
    lines: Range<usize>,
    /// The lines of the gradient whose windows may cover them.
    window_lines: Range<usize>,
}

impl Band {
    fn new(rows: Slide, lines: Range<usize>) -> Self {
        let in_batch = |line: usize, position: usize| line / rows.input * rows.output + position.min(rows.output);
        let padded_row = |line: usize| line % rows.input + rows.before;
        let first = (padded_row(lines.start) + 1).saturating_sub(rows.reach()).div_ceil(rows.stride);
        let end = padded_row(lines.end - 1) / rows.stride + 1;
        Self { window_lines: in_batch(lines.start, first)..in_batch(lines.end - 1, end), lines }
    }
}

impl Cuda<'_> {
    /// The gradient of a convolution for its input. `filter` is `[rows, columns, channels, filters]`, `gradient` is
    /// shaped like the convolution's result, and `out` like its input. Both are in NHWC order.
    pub fn convolve_transposed(
        self,
        window: &window::Window,
        filters: usize,
        [filter, gradient, out]: [Array<'_>; 3],
    ) -> Result<(), Error> {
        let checked = Window::checked(window, out, gradient, filters)?;
        filter.check(out.element, &[window.rows.taps, window.columns.taps, window.channels, filters]);
        if gradient.len() == 0 || out.len() == 0 {
            return self.fill(&[0], out.span);
        }
        if out.element == Element::F32 {
            return self.convolve_in_bands(window, checked, filters, [filter, gradient, out]);
        }
        // Halves are widened, so that the contributions are not rounded. TF32 holds every half exactly.
        let mut cuda = self;
        cuda.uses_tf32 = self.gpu.compute_capability() >= (8, 0);
        cuda.with_widened(filter, |filter| {
            cuda.with_widened(gradient, |gradient| {
                cuda.convolve_in_bands(window, checked, filters, [filter, gradient, out])
            })
        })
    }

    fn with_widened(self, halves: Array<'_>, work: impl FnOnce(Array<'_>) -> Result<(), Error>) -> Result<(), Error> {
        self.with_temporary(halves.len() * size_of::<f32>(), |span| {
            let floats = Array::new(Element::F32, span);
            self.cast(halves, None, floats)?;
            work(floats)
        })
    }

    /// The filter and the gradient are of `f32`. All three arrays fit the window, and none is empty.
    fn convolve_in_bands(
        self,
        window: &window::Window,
        checked: Window,
        filters: usize,
        [filter, gradient, out]: [Array<'_>; 3],
    ) -> Result<(), Error> {
        let window::Window { batch, rows, columns, channels } = *window;
        let patch_len = filter.len() / filters;
        let contribute = |window_lines: &Range<usize>, patches: Array<'_>| {
            let all = [
                Matrices { array: gradient.skip(window_lines.start * columns.output * filters), strides: [filters, 1] },
                Matrices { array: filter, strides: [1, filters] },
                Matrices { array: patches, strides: [patch_len, 1] },
            ];
            self.multiply([window_lines.len() * columns.output, filters, patch_len], &Layout::new([0; 3], []), all)
        };
        if rows.is_pointwise() && columns.is_pointwise() && out.element == Element::F32 {
            return contribute(&(0..batch * rows.output), out);
        }

        let line_count = narrow(batch * rows.input, "the number of pixels")? as usize;
        let line_bytes = (columns.output * size_of::<f32>()).saturating_mul(patch_len);
        let height = (PATCH_BYTES / line_bytes * rows.input / rows.output).max(MIN_BAND_WINDOWS * rows.reach());
        let bands = (0..line_count).step_by(height).map(|first| Band::new(rows, first..line_count.min(first + height)));
        let most_lines = bands.clone().map(|band| band.window_lines.len()).max().unwrap_or(0);
        let is_packed = channels.is_multiple_of(LANES) && out.is_aligned(LANES);
        let (kernel, packs) = if is_packed { ("packed", channels / LANES) } else { ("single", channels) };
        self.with_temporary(most_lines.saturating_mul(line_bytes), |patches| {
            for Band { lines, window_lines } in bands {
                if !window_lines.is_empty() {
                    contribute(&window_lines, Array::new(Element::F32, patches))?;
                }
                let count = lines.len() * columns.input * packs;
                let col2im = Col2Im {
                    patches: self.address(patches),
                    out: self.address(out.skip(lines.start * columns.input * channels).span),
                    window: checked,
                    packs: Divisor::new(packs)?,
                    columns: Divisor::new(columns.input)?,
                    rows: Divisor::new(rows.input)?,
                    row_stride: Divisor::new(rows.stride)?,
                    column_stride: Divisor::new(columns.stride)?,
                    first_line: lines.start as u32,
                    first_window_line: narrow(window_lines.start, "the number of pixels")?,
                    count: narrow(count, "the size of the result")?,
                };
                // SAFETY: the band lies in the result, and the temporary has the patch of each window that covers it.
                unsafe { self.launch(Module::Col2Im, [kernel, out.element.suffix()], count, col2im) }?;
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_band_has_every_window_that_covers_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let [input, output, taps, stride, dilation] = [9, 9, 4, 4, 3].map(|most| rng.usize(1..=most));
            let rows = Slide { input, output, taps, stride, dilation, before: rng.usize(..6) };
            let first = rng.usize(..3 * input);
            let band = Band::new(rows, first..rng.usize(first + 1..=3 * input));
            assert!(band.window_lines.end <= 3 * output);
            for window_line in 0..3 * output {
                let (image, position) = (window_line / output, window_line % output);
                let mut covered = rows.real_taps(position).map(|tap| image * input + rows.cell(position, tap));
                let is_needed = covered.any(|line| band.lines.contains(&line));
                assert!(!is_needed || band.window_lines.contains(&window_line), "{rows:?} {:?}", band.lines);
            }
        }
    }
}
