//! Depthwise convolution with one filter for each channel.

use crate::Cpu;
use crate::simd::{Simd, with_simd};
use crate::window::Window;

/// `filter` is `[rows, columns, channels]`. Taps on the padding are skipped, so no padded copy is made.
pub fn convolve(cpu: Cpu<'_>, window: &Window, input: &[f32], filter: &[f32], out: &mut [f32]) {
    let Window { batch, rows, columns, channels } = *window;
    assert_eq!(input.len(), batch * rows.input * columns.input * channels);
    assert_eq!(filter.len(), rows.taps * columns.taps * channels);
    assert_eq!(out.len(), window.output_pixels() * channels);
    let line_len = columns.output * channels;
    cpu.for_rows(out, line_len, line_len * rows.taps * columns.taps / 4, |first, lines| {
        for (index, out) in (first..).zip(lines.chunks_mut(line_len)) {
            let image = &input[index / rows.output * rows.input * columns.input * channels..];
            let line = Line {
                window,
                image: image.as_ptr(),
                filter: filter.as_ptr(),
                out: out.as_mut_ptr(),
                y: index % rows.output,
            };
            // SAFETY: the sizes were checked above, and a `Level` proves its instruction set.
            with_simd!(cpu.level(), S => unsafe { S::enabled(#[inline(always)] || line.compute::<S>()) });
        }
    });
}

/// One line of the output.
struct Line<'a> {
    window: &'a Window,
    image: *const f32,
    filter: *const f32,
    out: *mut f32,
    y: usize,
}

impl Line<'_> {
    /// Takes neighbouring pixels together where all their taps are real, so that they share the loads of the filter.
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self) {
        let columns = self.window.columns;
        let is_inside = |x: usize| x < columns.output && columns.real_taps(x).len() == columns.taps;
        let mut x = 0;
        while x < columns.output {
            // SAFETY: the caller's; and the pixels of a group have the same taps.
            x += unsafe {
                match is_inside(x) {
                    true if is_inside(x + 7) => self.pixels::<S, 8>(x),
                    true if is_inside(x + 3) => self.pixels::<S, 4>(x),
                    _ => self.pixels::<S, 1>(x),
                }
            };
        }
    }

    #[inline(always)]
    unsafe fn pixels<S: Simd, const COUNT: usize>(&self, x: usize) -> usize {
        let channels = self.window.channels;
        let whole = channels - channels % S::LANES;
        // SAFETY: the caller's.
        unsafe {
            for channel in (0..whole).step_by(S::LANES) {
                self.vector::<S, COUNT>(x, channel, S::LANES);
            }
            if whole < channels {
                self.vector::<S, COUNT>(x, whole, channels - whole);
            }
        }
        COUNT
    }

    #[inline(always)]
    unsafe fn vector<S: Simd, const COUNT: usize>(&self, x: usize, channel: usize, lanes: usize) {
        let Window { rows, columns, channels, .. } = *self.window;
        // SAFETY: real taps lie inside the image and the filter, and `lanes` keeps within the channels.
        unsafe {
            let mut sums = [S::splat(0.0); COUNT];
            for row_tap in rows.real_taps(self.y) {
                let line = self.image.add(rows.cell(self.y, row_tap) * columns.input * channels + channel);
                for tap in columns.real_taps(x) {
                    let weights =
                        S::load_up_to(self.filter.add((row_tap * columns.taps + tap) * channels + channel), lanes);
                    let first = line.add(columns.cell(x, tap) * channels);
                    for (pixel, sum) in sums.iter_mut().enumerate() {
                        *sum = sum
                            .add_product(S::load_up_to(first.add(pixel * columns.stride * channels), lanes), weights);
                    }
                }
            }
            for (pixel, sum) in sums.into_iter().enumerate() {
                sum.store_up_to(self.out.add((x + pixel) * channels + channel), lanes);
            }
        }
    }
}
