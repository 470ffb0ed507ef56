//! Depthwise convolution with one filter for each channel, alone or straight after a pointwise convolution.
//!
//! A task takes a strip of lines and one panel of channels at a time. It lays their input out in scratch memory with
//! the padding in place, so that every output pixel is the same sum and the taps come from the cache. If a pointwise
//! convolution makes that input, it writes it there directly, and the widest tensor of the block never exists.

use std::ops::Range;

use crate::cpu::{SharedPointer, share};
use crate::gemm::{self, Epilogue, Packed, Row};
use crate::scratch::with_scratch;
use crate::simd::{Simd, with_simd};
use crate::window::{Slide, Window};
use crate::{Cpu, Level};

/// Output pixels that share each load of the filter. With two vectors of channels, they fill sixteen registers.
const PIXELS: usize = 7;
/// The floats of a strip, which must stay in the second-level cache.
const STRIP: usize = 40 << 10;
/// The pixels under one line of windows, beyond which [`fits`] refuses.
const LARGEST_STRIP: usize = 1 << 20;

/// Where the convolution's input comes from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Images(&'a [f32]),
    /// Images of fewer channels, and the product that expands each pixel. Its epilogue has no residual.
    Expanded(&'a [f32], Packed<'a>, Epilogue<'a>),
}

/// The cells that the windows of `outputs` positions cover.
fn extent(slide: Slide, outputs: usize) -> usize {
    (outputs - 1).saturating_mul(slide.stride).saturating_add(slide.reach())
}

/// The pixels of a line in scratch memory, with room for the last group of pixels to be whole.
fn pitch(columns: Slide) -> usize {
    extent(columns, columns.output.max(1).next_multiple_of(PIXELS)).max(columns.before + columns.input)
}

/// Whether [`convolve`] takes this window. It does not if padding or dilation are out of all proportion.
pub fn fits(window: &Window) -> bool {
    pitch(window.columns).saturating_mul(window.rows.reach()) <= LARGEST_STRIP && window.rows.stride <= LARGEST_STRIP
}

/// `filter` is `[rows, columns, channels]`. The epilogue has no residual.
pub fn convolve(
    cpu: Cpu<'_>,
    window: &Window,
    source: Source<'_>,
    filter: &[f32],
    epilogue: Epilogue<'_>,
    out: &mut [f32],
) {
    let Window { batch, rows, columns, channels } = *window;
    let (images, depth) = match source {
        Source::Images(images) => (images, channels),
        Source::Expanded(images, weights, epilogue) => {
            assert!(weights.level() == cpu.level() && weights.shape()[1] == channels && epilogue.residual.is_none());
            epilogue.assert_fits(channels);
            (images, weights.shape()[0])
        }
    };
    assert_eq!(images.len(), batch * rows.input * columns.input * depth);
    assert_eq!(filter.len(), rows.taps * columns.taps * channels);
    assert_eq!(out.len(), window.output_pixels() * channels);
    assert!(fits(window) && epilogue.residual.is_none());
    epilogue.assert_fits(channels);
    if out.is_empty() {
        return;
    }
    let (width, pitch) = (gemm::panel_width(cpu.level()), pitch(columns));
    let expansion = if let Source::Expanded(..) = source { images.len() * channels / 16 } else { 0 };
    let wanted = cpu.tasks_for(out.len().saturating_mul(rows.taps * columns.taps) / 4 + expansion);
    let (panels, most_lines) =
        (channels.div_ceil(width), (STRIP / (pitch * width)).saturating_sub(rows.reach()) / rows.stride + 1);
    // Neighbouring strips overlap, so there are no more of them than the cache and the threads require.
    let strips = rows.output.div_ceil(most_lines).max(wanted.min(2 * cpu.threads()).div_ceil(batch * panels));
    let strips = if strips > 1 && wanted > 1 && batch == 1 { strips.next_multiple_of(cpu.threads()) } else { strips };
    let strips = strips.min(rows.output);
    let groups = wanted.div_ceil(batch * strips).min(panels);
    let job = Job { level: cpu.level(), window, source, filter, epilogue, out: SharedPointer(out.as_mut_ptr()), pitch };
    let task = |index: usize| {
        let (image, strip, group) = (index / groups / strips, index / groups % strips, index % groups);
        // SAFETY: the sizes were checked above, tasks write apart, and a `Level` proves its instruction set.
        with_simd!(job.level, S => unsafe { job.run::<S>(image, share(rows.output, strips, strip), share(panels, groups, group)) });
    };
    let count = batch * strips * groups;
    if wanted == 1 { (0..count).for_each(task) } else { cpu.for_each(count, task) }
}

struct Job<'a> {
    level: Level,
    window: &'a Window,
    source: Source<'a>,
    filter: &'a [f32],
    epilogue: Epilogue<'a>,
    out: SharedPointer<f32>,
    pitch: usize,
}

/// The input of some lines of the output, for one panel of channels.
struct Strip<'a> {
    /// Lines of `pitch` pixels, each as wide as a full panel.
    cells: &'a mut [f32],
    /// Those of its lines that are not padding.
    real: Range<usize>,
    /// The pixel of the input, counted through the batch, at which they start.
    first_pixel: usize,
    /// For an expansion: each real pixel, counted from the first, in the input and in `cells`.
    rows: &'a [Row],
}

impl Job<'_> {
    unsafe fn run<S: Simd>(&self, image: usize, lines: Range<usize>, panels: Range<usize>) {
        let (Window { rows, columns, channels, .. }, width) = (*self.window, S::LANES * S::TILE_VECTORS);
        let (top, height, line_len) = (lines.start * rows.stride, extent(rows, lines.len()), self.pitch * width);
        let real =
            rows.before.saturating_sub(top).min(height)..(rows.before + rows.input).saturating_sub(top).min(height);
        let first_pixel = (image * rows.input + (top + real.start).saturating_sub(rows.before)) * columns.input;
        let (taps, staged_len) = (rows.taps * columns.taps, columns.output * width);
        let (depth, expanded) = match self.source {
            Source::Expanded(_, weights, _) => (weights.shape()[0], real.len() * columns.input),
            Source::Images(_) => (channels, 0),
        };
        let rows_len = expanded * size_of::<Row>() / size_of::<f32>();
        with_scratch(height * line_len + (taps + 2) * width + staged_len + rows_len, |scratch| {
            let (cells, rest) = scratch.split_at_mut(height * line_len);
            let (weights, rest) = rest.split_at_mut((taps + 2) * width);
            let (staged, rest) = rest.split_at_mut(staged_len);
            // SAFETY: any bits are floats, and are integers; and the parts before this one are whole vectors.
            let pixels = unsafe { &mut rest.align_to_mut::<Row>().1[..expanded] };
            for (line, pixels) in pixels.chunks_mut(columns.input.max(1)).enumerate() {
                for (x, pixel) in pixels.iter_mut().enumerate() {
                    *pixel = [(line * columns.input + x) * depth, line * line_len + x * width];
                }
            }
            for (index, line) in cells.chunks_mut(line_len).enumerate() {
                let kept = if real.contains(&index) { columns.before..columns.before + columns.input } else { 0..0 };
                line[..kept.start * width].fill(0.0);
                line[kept.end * width..].fill(0.0);
            }
            let mut strip = Strip { cells, real, first_pixel, rows: pixels };
            for panel in panels {
                let own = panel * width..channels.min((panel + 1) * width);
                self.load_weights(weights, own.clone(), width);
                // SAFETY: the caller's.
                unsafe { self.fill::<S>(&mut strip, own.clone()) };
                for (index, y) in lines.clone().enumerate() {
                    let cells = strip.cells[index * rows.stride * line_len..].as_ptr();
                    let out =
                        self.out.get().wrapping_add((image * rows.output + y) * columns.output * channels + own.start);
                    // SAFETY: the strip covers the windows of its lines, and this task alone writes these channels.
                    unsafe { self.line::<S>(cells, weights, (out, own.len()), staged) };
                }
            }
        });
    }

    /// A full panel for each tap, then one of scales and one of biases.
    #[inline(always)]
    fn load_weights(&self, weights: &mut [f32], own: Range<usize>, width: usize) {
        let taps = self.filter.chunks(self.window.channels).map(|tap| (Some(tap), 0.0));
        let sources = taps.chain([(self.epilogue.scale, 1.0), (self.epilogue.bias, -0.0)]);
        for (panel, (source, default)) in weights.chunks_mut(width).zip(sources) {
            match source {
                Some(source) if own.len() == width => panel.copy_from_slice(&source[own.start..][..width]),
                _ => {
                    panel.fill(default);
                    source.into_iter().for_each(|source| panel[..own.len()].copy_from_slice(&source[own.clone()]));
                }
            }
        }
    }

    unsafe fn fill<S: Simd>(&self, strip: &mut Strip<'_>, own: Range<usize>) {
        let (Window { columns, channels, .. }, width) = (*self.window, S::LANES * S::TILE_VECTORS);
        if strip.real.is_empty() || columns.input == 0 {
            return;
        }
        let first = strip.cells[(strip.real.start * self.pitch + columns.before) * width..].as_mut_ptr();
        let (lines, line_len) = (strip.real.len(), self.pitch * width);
        // SAFETY: the real lines lie inside the images and inside the strip.
        unsafe {
            match self.source {
                Source::Images(images) => S::enabled(
                    #[inline(always)]
                    || {
                        let mut from = images.as_ptr().add(strip.first_pixel * channels + own.start);
                        for line in 0..lines {
                            for x in 0..columns.input {
                                for lane in (0..S::TILE_VECTORS).map(|vector| vector * S::LANES) {
                                    let vector = S::load_up_to(from.wrapping_add(lane), own.len().saturating_sub(lane));
                                    vector.store(first.add(line * line_len + x * width + lane));
                                }
                                S::prefetch(from.wrapping_add(32 * channels));
                                from = from.wrapping_add(channels);
                            }
                        }
                    },
                ),
                Source::Expanded(images, weights, epilogue) => {
                    let (pixels, panel) =
                        (images.as_ptr().add(strip.first_pixel * weights.shape()[0]), own.start / width);
                    gemm::multiply_panel::<S>(pixels, strip.rows, (weights, panel), epilogue, first);
                    if let Some(activation) = epilogue.activation {
                        activation.activate(self.level, first, [lines, columns.input * width, line_len]);
                    }
                }
            }
        }
    }

    /// One line of the output, of which `count` channels are real. An activation is applied to it in `staged`.
    unsafe fn line<S: Simd>(
        &self,
        cells: *const f32,
        weights: &[f32],
        (out, count): (*mut f32, usize),
        staged: &mut [f32],
    ) {
        let (Window { columns, channels, .. }, width) = (*self.window, S::LANES * S::TILE_VECTORS);
        let target = match self.epilogue.activation {
            Some(_) => (staged.as_mut_ptr(), width, width),
            None => (out, channels, count),
        };
        // The lines of the output arrive while the sums are made.
        for x in 0..columns.output {
            (0..count).step_by(16).for_each(|lane| S::prefetch(out.wrapping_add(x * channels + lane)));
        }
        // SAFETY: the caller's.
        unsafe {
            match columns.stride {
                1 => S::enabled(
                    #[inline(always)]
                    || self.sums::<S>(cells, weights, target, 1),
                ),
                2 => S::enabled(
                    #[inline(always)]
                    || self.sums::<S>(cells, weights, target, 2),
                ),
                stride => S::enabled(
                    #[inline(always)]
                    || self.sums::<S>(cells, weights, target, stride),
                ),
            }
            if let Some(activation) = self.epilogue.activation {
                activation.activate(self.level, staged.as_mut_ptr(), [columns.output, width, width]);
                S::enabled(
                    #[inline(always)]
                    move || {
                        for x in 0..columns.output {
                            for lane in
                                (0..S::TILE_VECTORS).map(|vector| vector * S::LANES).filter(|&lane| lane < count)
                            {
                                S::load(staged.as_ptr().add(x * width + lane))
                                    .store_up_to(out.add(x * channels + lane), count - lane);
                            }
                        }
                    },
                );
            }
        }
    }

    /// The target is where the first pixel goes, the distance to the next, and the channels of each.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant indices are what keeps the sums in registers")]
    unsafe fn sums<S: Simd>(
        &self,
        cells: *const f32,
        weights: &[f32],
        target: (*mut f32, usize, usize),
        stride: usize,
    ) {
        let (Window { rows, columns, .. }, width) = (*self.window, S::LANES * S::TILE_VECTORS);
        let (out, out_step, count) = target;
        let [low, high] = self.epilogue.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        let mut spare = std::mem::MaybeUninit::<[[S; 2]; PIXELS]>::uninit();
        // SAFETY: the caller's; a line of the strip has room for whole groups of pixels, and every pixel a full panel.
        unsafe {
            for x in (0..columns.output).step_by(PIXELS) {
                for lane in (0..count).step_by(2 * S::LANES) {
                    let (mut sums, mut weight) = ([[S::splat(0.0); 2]; PIXELS], weights.as_ptr().add(lane));
                    for row_tap in 0..rows.taps {
                        let mut cell = cells.add((row_tap * rows.dilation * self.pitch + x * stride) * width + lane);
                        for _ in 0..columns.taps {
                            for half in 0..2 {
                                let factor = S::load(weight.add(half * S::LANES));
                                for pixel in 0..PIXELS {
                                    let value = S::load(cell.add(pixel * stride * width + half * S::LANES));
                                    sums[pixel][half] = sums[pixel][half].add_product(value, factor);
                                }
                            }
                            (cell, weight) = (cell.wrapping_add(columns.dilation * width), weight.add(width));
                        }
                    }
                    // A group that reaches past the output is stored whole elsewhere, so that this code has no cases.
                    let (is_whole, to) =
                        (x + PIXELS <= columns.output && lane + 2 * S::LANES <= count, out.add(x * out_step + lane));
                    let (first, step) =
                        if is_whole { (to, out_step) } else { (spare.as_mut_ptr().cast::<f32>(), 2 * S::LANES) };
                    for half in 0..2 {
                        let at = half * S::LANES;
                        let (scale, bias) = (S::load(weight.add(at)), S::load(weight.add(width + at)));
                        for pixel in 0..PIXELS {
                            let value = bias.add_product(sums[pixel][half], scale).clamp(S::splat(low), S::splat(high));
                            value.store(first.add(pixel * step + at));
                        }
                    }
                    if !is_whole {
                        for pixel in 0..PIXELS.min(columns.output - x) {
                            for at in (0..(count - lane).min(2 * S::LANES)).step_by(S::LANES) {
                                S::load(first.add(pixel * step + at))
                                    .store_up_to(to.add(pixel * out_step + at), count - lane - at);
                            }
                        }
                    }
                }
            }
        }
    }
}
