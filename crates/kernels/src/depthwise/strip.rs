//! One task: some lines of the output, for some panels of channels.

use std::ops::Range;

use super::sums::{Sums, plane_width};
use super::{Convolution, Source, extent, pitch};
use crate::Level;
use crate::formula::Formula;
use crate::gemm::{self, Row};
use crate::scalar::Unary;
use crate::scratch::with_scratch;
use crate::simd::Simd;
use crate::window::Window;

/// The floats that wait together for their activation, or for their place in the output to arrive in the cache.
const BATCH: usize = 1024;

/// The input of the lines, for one panel at a time.
struct Strip<'a> {
    /// For each plane of the panel, lines of `pitch` pixels.
    cells: &'a mut [f32],
    pitch: usize,
    plane_len: usize,
    /// The strip's lines that are not padding.
    real: Range<usize>,
    /// The pixel of the input, counted through the batch, at which they start.
    first_pixel: usize,
    /// For an expansion: where the values of each real pixel start, and its place in `cells` counted from the first.
    rows: &'a [Row],
}

impl Convolution<'_> {
    /// `out` and `line_sums` are where those of the first of the lines begin.
    ///
    /// # Safety
    /// `S` is the level's, the sizes are checked, and nothing else touches these channels of these lines.
    pub(super) unsafe fn strip<S: Simd>(
        &self,
        level: Level,
        (image, lines): (usize, Range<usize>),
        panels: Range<usize>,
        (out, line_sums): (*mut f32, Option<*mut f32>),
    ) {
        let Window { rows, columns, channels, .. } = *self.window;
        let (width, plane, pitch) = (S::LANES * S::TILE_VECTORS, plane_width::<S>(), pitch(columns));
        let (top, height, line_len) = (lines.start * rows.stride, extent(rows, lines.len()), pitch * plane);
        let real =
            rows.before.saturating_sub(top).min(height)..(rows.before + rows.input).saturating_sub(top).min(height);
        let first_pixel = (image * rows.input + (top + real.start).saturating_sub(rows.before)) * columns.input;
        let expanded = if let Source::Expanded(..) = self.source { real.len() * columns.input } else { 0 };
        let (plane_len, batch_lines) = (height * line_len, (BATCH / (columns.output * plane)).max(1));
        let cells_len = width.min(channels).div_ceil(plane) * plane_len;
        let column_ops = self.epilogue.column_ops.ops();
        let weights_len = (rows.taps * columns.taps + column_ops.len()) * width;
        let staged_len = batch_lines * columns.output * plane;
        let rows_len = expanded * size_of::<Row>() / size_of::<f32>();
        with_scratch(cells_len + weights_len + staged_len + rows_len, |scratch| {
            let (cells, rest) = scratch.split_at_mut(cells_len);
            let (weights, rest) = rest.split_at_mut(weights_len);
            let (staged, rest) = rest.split_at_mut(staged_len);
            // SAFETY: any bits are floats, and are integers; and the parts before this one are whole vectors.
            let pixels = unsafe { &mut rest.align_to_mut::<Row>().1[..expanded] };
            if let Source::Expanded(lhs, ..) = self.source {
                for (line, pixels) in pixels.chunks_mut(columns.input.max(1)).enumerate() {
                    for ((x, pixel), start) in
                        pixels.iter_mut().enumerate().zip(lhs.starts(first_pixel + line * columns.input))
                    {
                        *pixel = [start, line * line_len + x * plane];
                    }
                }
            }
            for (index, line) in (0..height).cycle().zip(cells.chunks_mut(line_len)) {
                let kept = if real.contains(&index) { columns.before..columns.before + columns.input } else { 0..0 };
                line[..kept.start * plane].fill(0.0);
                line[kept.end * plane..].fill(0.0);
            }
            let ends_in_swish = self.epilogue.activation.and_then(Formula::single_function) == Some(Unary::Swish);
            let mut strip = Strip { cells, pitch, plane_len, real, first_pixel, rows: pixels };
            for own in panels.map(|panel| panel * width..channels.min((panel + 1) * width)) {
                self.load_weights(weights, own.clone(), width);
                // SAFETY: the caller has checked that the processor has `S`, and the strip has room for these channels.
                unsafe { self.fill::<S>(level, &mut strip, own.clone()) };
                for (lane, cells) in (0..own.len()).step_by(plane).zip(strip.cells.chunks(plane_len)) {
                    for line in (0..lines.len()).step_by(batch_lines) {
                        let sums = Sums {
                            window: self.window,
                            lines: batch_lines.min(lines.len() - line),
                            cells: cells[line * rows.stride * line_len..].as_ptr(),
                            pitch,
                            weights: weights[lane..].as_ptr(),
                            column_ops,
                            clamp: self.epilogue.clamp,
                            ends_in_swish,
                            out: out.wrapping_add(line * columns.output * channels + own.start + lane),
                            out_step: channels,
                            count: plane.min(own.len() - lane),
                        };
                        // SAFETY: the processor has `S`, the strip covers the windows of its lines, and `out` has them.
                        unsafe {
                            self.finish::<S>(level, sums, staged);
                            if let Some(line_sums) = line_sums {
                                sums.add_up_lines::<S>(line_sums.add(line * channels + own.start + lane));
                            }
                        }
                    }
                }
            }
        });
    }

    /// Lays out a full panel for each tap, and then one for the operand of each column op.
    #[inline(always)]
    fn load_weights(&self, weights: &mut [f32], own: Range<usize>, width: usize) {
        let sources = self.filter.chunks(self.window.channels).chain(self.epilogue.column_ops.operands());
        for (panel, source) in weights.chunks_mut(width).zip(sources) {
            if own.len() == width {
                panel.copy_from_slice(&source[own.start..][..width]);
            } else {
                panel.fill(0.0);
                panel[..own.len()].copy_from_slice(&source[own.clone()]);
            }
        }
    }

    unsafe fn fill<S: Simd>(&self, level: Level, strip: &mut Strip<'_>, own: Range<usize>) {
        let (Window { columns, channels, .. }, plane) = (*self.window, plane_width::<S>());
        if strip.real.is_empty() || columns.input == 0 {
            return;
        }
        let first = strip.cells[(strip.real.start * strip.pitch + columns.before) * plane..].as_mut_ptr();
        let (lines, line_len, plane_len) = (strip.real.len(), strip.pitch * plane, strip.plane_len);
        let (count, planes) = (own.len(), own.len().div_ceil(plane));
        // SAFETY: the real lines lie inside the images and inside the strip.
        unsafe {
            match self.source {
                Source::Images(images) => {
                    let mut from = images.as_ptr().add(strip.first_pixel * channels + own.start);
                    S::enabled(
                        #[inline(always)]
                        move || {
                            for line in 0..lines {
                                for x in 0..columns.input {
                                    for lane in (0..S::TILE_VECTORS).map(|vector| vector * S::LANES) {
                                        if lane / plane < planes {
                                            let at =
                                                lane / plane * plane_len + line * line_len + x * plane + lane % plane;
                                            S::load_up_to(from.wrapping_add(lane), count.saturating_sub(lane))
                                                .store(first.add(at));
                                        }
                                        if lane % plane == 0 && lane < count {
                                            S::prefetch(from.wrapping_add(32 * channels + lane));
                                        }
                                    }
                                    from = from.wrapping_add(channels);
                                }
                            }
                        },
                    );
                }
                Source::Expanded(lhs, weights, epilogue) => {
                    let panel = own.start / (S::LANES * S::TILE_VECTORS);
                    gemm::multiply_panel::<S>(lhs, strip.rows, (weights, panel), epilogue, (first, plane_len));
                    if let Some(activation) = epilogue.activation {
                        for start in (0..planes).map(|index| first.add(index * plane_len)) {
                            activation.activate(level, start, [lines, columns.input * plane, line_len]);
                        }
                    }
                }
            }
        }
    }

    /// Makes the sums. Any activation but swish is applied to them in `staged`.
    #[inline(always)]
    unsafe fn finish<S: Simd>(&self, level: Level, sums: Sums<'_>, staged: &mut [f32]) {
        let Sums { out, out_step, count, .. } = sums;
        let (pixels, plane, staged) =
            (sums.lines * self.window.columns.output, plane_width::<S>(), staged.as_mut_ptr());
        // The lines of the output arrive while the sums are made.
        (0..pixels).for_each(|pixel| S::prefetch(out.wrapping_add(pixel * out_step)));
        // SAFETY: the caller's; and `staged` has a whole plane for each pixel.
        unsafe {
            let Some(activation) = self.epilogue.activation.filter(|_| !sums.ends_in_swish) else {
                return sums.compute::<S>();
            };
            Sums { out: staged, out_step: plane, count: plane, ..sums }.compute::<S>();
            activation.activate(level, staged, [pixels, plane, plane]);
            S::enabled(
                #[inline(always)]
                move || {
                    for pixel in 0..pixels {
                        for lane in (0..plane).step_by(S::LANES).filter(|&lane| lane < count) {
                            let value = S::load(staged.add(pixel * plane + lane));
                            value.store_up_to(out.add(pixel * out_step + lane), count - lane);
                        }
                    }
                },
            );
        }
    }
}
