//! A window that slides over images in NHWC order, and the general loop over it.

use std::ops::Range;

use crate::Cpu;
use crate::elementwise::Plain;

/// How a window moves along one spatial axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slide {
    pub input: usize,
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding before the first cell.
    pub before: usize,
}

impl Slide {
    /// The taps that fall on real cells for one output position.
    #[inline(always)]
    pub fn real_taps(&self, output: usize) -> Range<usize> {
        let start = output * self.stride;
        let (missing, left) = (self.before.saturating_sub(start), (self.before + self.input).saturating_sub(start));
        let (first, end) = if self.dilation == 1 {
            (missing, left)
        } else {
            (missing.div_ceil(self.dilation), left.div_ceil(self.dilation))
        };
        first..end.min(self.taps)
    }

    /// The cell under one of the real taps.
    #[inline(always)]
    pub fn cell(&self, output: usize, tap: usize) -> usize {
        output * self.stride + tap * self.dilation - self.before
    }

    /// The padding after the last cell that some window reaches.
    pub fn after(&self) -> usize {
        let reach = (self.output.max(1) - 1) * self.stride + (self.taps.max(1) - 1) * self.dilation + 1;
        reach.saturating_sub(self.before + self.input)
    }
}

/// A two-dimensional window over a batch of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub batch: usize,
    pub rows: Slide,
    pub columns: Slide,
    /// Of the input.
    pub channels: usize,
}

impl Window {
    pub fn output_pixels(&self) -> usize {
        self.batch * self.rows.output * self.columns.output
    }

    /// Sets each output pixel to `start`, calls `add` with it, an input pixel and the tap's index for each real tap,
    /// and then calls `finish` with it and the number of those taps.
    #[inline]
    pub fn accumulate<T: Plain, O: Plain>(
        &self,
        cpu: Cpu<'_>,
        input: &[T],
        out: &mut [O],
        start: O,
        add: impl Fn(&mut [O], &[T], usize) + Sync,
        finish: impl Fn(&mut [O], usize) + Sync,
    ) {
        let Self { rows, columns, channels, .. } = *self;
        let Some(depth) = out.len().checked_div(self.output_pixels()) else { return };
        let line_len = columns.output * depth;
        cpu.for_rows(out, line_len, line_len.saturating_mul(rows.taps).saturating_mul(columns.taps), |first, lines| {
            cpu.vectorized(
                #[inline(always)]
                || {
                    for (line, pixels) in (first..).zip(lines.chunks_mut(line_len)) {
                        let (image, y) = (line / rows.output, line % rows.output);
                        for (x, pixel) in pixels.chunks_mut(depth).enumerate() {
                            pixel.fill(start);
                            for row_tap in rows.real_taps(y) {
                                let input_line = (image * rows.input + rows.cell(y, row_tap)) * columns.input;
                                for tap in columns.real_taps(x) {
                                    let cell = &input[(input_line + columns.cell(x, tap)) * channels..][..channels];
                                    add(pixel, cell, row_tap * columns.taps + tap);
                                }
                            }
                            finish(pixel, rows.real_taps(y).len() * columns.real_taps(x).len());
                        }
                    }
                },
            );
        });
    }
}
