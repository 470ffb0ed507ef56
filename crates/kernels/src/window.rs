//! A window that slides over images in NHWC order, and the general loops over it.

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
    /// Along an axis of one cell.
    pub const STILL: Self = Self { input: 1, output: 1, taps: 1, stride: 1, dilation: 1, before: 0 };

    /// The cells from the first tap to the last.
    pub(crate) fn reach(&self) -> usize {
        (self.taps.max(1) - 1) * self.dilation + 1
    }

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
        ((self.output.max(1) - 1) * self.stride + self.reach()).saturating_sub(self.before + self.input)
    }

    /// The output positions that read a cell, in order, each with the tap that does.
    fn readers(self, cell: usize) -> impl Iterator<Item = (usize, usize)> {
        let position = cell + self.before;
        let first = (position + 1).saturating_sub(self.reach()).div_ceil(self.stride);
        (first..self.output.min(position / self.stride + 1)).filter_map(move |output| {
            let distance = position - output * self.stride;
            distance.is_multiple_of(self.dilation).then_some((output, distance / self.dilation))
        })
    }

    /// With taps and output positions exchanged: the same cells meet, but the sums run over the positions.
    pub fn exchanged(self) -> Self {
        Self { output: self.taps, taps: self.output, stride: self.dilation, dilation: self.stride, ..self }
    }

    /// Whether each output position reads its own cell and no other.
    pub fn is_pointwise(&self) -> bool {
        (self.taps, self.stride, self.before, self.output) == (1, 1, 0, self.input)
    }
}

/// A two-dimensional window over a batch of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub batch: usize,
    pub rows: Slide,
    pub columns: Slide,
    /// The number of the input's channels.
    pub channels: usize,
}

impl Window {
    /// The window that makes a convolution of a matmul.
    pub fn over_rows(rows: usize, depth: usize) -> Self {
        Self {
            batch: 1,
            rows: Slide::STILL,
            columns: Slide { input: rows, output: rows, ..Slide::STILL },
            channels: depth,
        }
    }

    pub fn output_pixels(&self) -> usize {
        self.batch * self.rows.output * self.columns.output
    }

    /// The image, row and column of an output pixel.
    #[inline(always)]
    fn locate(&self, pixel: usize) -> [usize; 3] {
        let line = pixel / self.columns.output;
        [line / self.rows.output, line % self.rows.output, pixel % self.columns.output]
    }

    /// How many taps of an output pixel fall on real cells.
    pub fn real_tap_count(&self, pixel: usize) -> usize {
        let [_, y, x] = self.locate(pixel);
        self.rows.real_taps(y).len() * self.columns.real_taps(x).len()
    }

    /// The input pixels under the real taps of an output pixel, row by row.
    #[inline(always)]
    pub fn cells(&self, pixel: usize) -> impl Iterator<Item = usize> + use<> {
        let (Self { rows, columns, .. }, [image, y, x]) = (*self, self.locate(pixel));
        rows.real_taps(y).flat_map(move |row_tap| {
            let line = (image * rows.input + rows.cell(y, row_tap)) * columns.input;
            columns.real_taps(x).map(move |tap| line + columns.cell(x, tap))
        })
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

    /// The greatest of the real cells under each window, or a NaN among them; `lowest` if there are none. The channels
    /// are a multiple of 16, and that many stay in registers.
    pub fn maxima(&self, cpu: Cpu<'_>, input: &[f32], lowest: f32, out: &mut [f32]) {
        let Self { rows, columns, channels, .. } = *self;
        assert!(channels.is_multiple_of(16) && out.len() == self.output_pixels() * channels);
        let (line_len, chunks) = (columns.output * channels, input.as_chunks::<16>().0);
        cpu.for_rows(out, line_len, line_len.saturating_mul(rows.taps).saturating_mul(columns.taps), |first, lines| {
            cpu.vectorized(
                #[inline(always)]
                || {
                    for (line, pixels) in (first..).zip(lines.chunks_mut(line_len)) {
                        let (image, y) = (line / rows.output, line % rows.output);
                        for (x, pixel) in pixels.chunks_mut(channels).enumerate() {
                            let (row_taps, column_taps) = (rows.real_taps(y), columns.real_taps(x));
                            for (part, out) in pixel.as_chunks_mut::<16>().0.iter_mut().enumerate() {
                                let mut greatest = [lowest; 16];
                                for row_tap in row_taps.clone() {
                                    let input_line = (image * rows.input + rows.cell(y, row_tap)) * columns.input;
                                    for tap in column_taps.clone() {
                                        let cell = chunks[(input_line + columns.cell(x, tap)) * (channels / 16) + part];
                                        for (most, value) in greatest.iter_mut().zip(cell) {
                                            *most = if (value > *most) | value.is_nan() { value } else { *most };
                                        }
                                    }
                                }
                                *out = greatest;
                            }
                        }
                    }
                },
            );
        });
    }

    /// The transpose of [`Self::accumulate`]: carries some `lines` of the output, counted through the batch, back to
    /// `images`. `add` is given the input pixels under a run of neighbouring taps, the output pixel counted from the
    /// first line, and the index of the run's first tap.
    ///
    /// An input pixel is visited in the order of the output pixels, so sums do not depend on how lines are grouped.
    #[inline]
    pub fn spread<T: Plain>(
        &self,
        cpu: Cpu<'_>,
        lines: Range<usize>,
        images: &mut [T],
        add: impl Fn(&mut [T], usize, usize) + Sync,
    ) {
        let Self { rows, columns, channels, .. } = *self;
        if lines.is_empty() {
            return;
        }
        let input_line = |line: usize, offset: usize| {
            let row = (line % rows.output * rows.stride + offset).saturating_sub(rows.before);
            line / rows.output * rows.input + row.min(rows.input)
        };
        let (start, end) = (input_line(lines.start, 0), input_line(lines.end - 1, rows.reach()));
        let line_len = columns.input * channels;
        let cost = [rows.taps.div_ceil(rows.stride), columns.taps, channels]
            .into_iter()
            .fold(columns.output, usize::saturating_mul);
        cpu.for_rows(&mut images[start * line_len..end * line_len], line_len, cost, |first, part| {
            cpu.vectorized(
                #[inline(always)]
                || {
                    for (index, cells) in (start + first..).zip(part.chunks_mut(line_len)) {
                        for (y, row_tap) in rows.readers(index % rows.input) {
                            let line = index / rows.input * rows.output + y;
                            if !lines.contains(&line) {
                                continue;
                            }
                            for x in 0..columns.output {
                                let (pixel, mut taps) =
                                    ((line - lines.start) * columns.output + x, columns.real_taps(x));
                                while !taps.is_empty() {
                                    let count = if columns.dilation == 1 { taps.len() } else { 1 };
                                    let run = &mut cells[columns.cell(x, taps.start) * channels..][..count * channels];
                                    add(run, pixel, row_tap * columns.taps + taps.start);
                                    taps.start += count;
                                }
                            }
                        }
                    }
                },
            );
        });
    }

    /// Calls `visit` with each input pixel that one tap falls on, and the output pixel for which it does.
    #[inline(always)]
    pub fn for_tap(&self, tap: usize, mut visit: impl FnMut(usize, usize)) {
        let Self { batch, rows, columns, .. } = *self;
        let (row_tap, column_tap) = (tap / columns.taps, tap % columns.taps);
        let (ys, xs) = (rows.exchanged().real_taps(row_tap), columns.exchanged().real_taps(column_tap));
        for image in 0..batch {
            for y in ys.clone() {
                let input_line = (image * rows.input + rows.cell(y, row_tap)) * columns.input;
                for x in xs.clone() {
                    visit(input_line + columns.cell(x, column_tap), (image * rows.output + y) * columns.output + x);
                }
            }
        }
    }
}
