//! Depthwise convolution with one filter for each channel, alone or straight after a convolution that widens.
//!
//! A task takes a strip of lines and one panel of channels at a time. It lays their input out in scratch memory with
//! the padding in place, so that every output pixel is the same sum and the taps come from the cache. If another
//! convolution makes that input, it writes it there directly, and the widest tensor of the block never exists.
//! A pointwise convolution that follows is better left apart: it needs all the panels of a strip at once, and strips
//! that short overlap so much that the block takes a tenth to a fifth longer.

mod strip;
mod sums;

use crate::Cpu;
use crate::cpu::{SharedPointer, share};
use crate::gemm::{self, Epilogue, Packed, Rows};
use crate::simd::with_simd;
use crate::window::{Slide, Window};
use sums::PIXELS;

/// The floats of a strip, which must stay in the second-level cache. Processors with wide panels have more of that.
const STRIP: usize = 40 << 10;
const WIDE_STRIP: usize = 112 << 10;
/// The number of lines for each thread that repays the overlap of their strips.
const OWN_LINES: usize = 7;
/// The pixels under one line of windows, beyond which [`fits`] refuses.
const MAX_STRIP: usize = 1 << 20;

/// Where the convolution's input comes from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Images(&'a [f32]),
    /// The product that makes each pixel from a few values: a narrower pixel, or a small patch. It has no residual.
    Expanded(&'a Rows<'a, f32>, Packed<'a>, Epilogue<'a>),
}

/// The cells that the windows of `outputs` positions cover.
fn extent(slide: Slide, outputs: usize) -> usize {
    (outputs - 1).saturating_mul(slide.stride).saturating_add(slide.reach())
}

/// The pixels of a line in scratch memory, with room for the last group of pixels to be whole.
fn pitch(columns: Slide) -> usize {
    extent(columns, columns.output.max(1).next_multiple_of(PIXELS)).max(columns.before + columns.input)
}

/// Whether a [`Convolution`] takes this window. It does not if padding or dilation are out of all proportion.
pub fn fits(window: &Window) -> bool {
    pitch(window.columns).saturating_mul(window.rows.reach()) <= MAX_STRIP && window.rows.stride <= MAX_STRIP
}

pub struct Convolution<'a> {
    pub window: &'a Window,
    pub source: Source<'a>,
    /// `[rows, columns, channels]`
    pub filter: &'a [f32],
    /// The epilogue, which has no residual.
    pub epilogue: Epilogue<'a>,
}

impl Convolution<'_> {
    /// `line_sums` takes the sum of each line of the output, which is found while that is still in the cache.
    pub fn write(&self, cpu: Cpu<'_>, out: &mut [f32], line_sums: Option<&mut [f32]>) {
        let (Window { batch, rows, columns, channels }, wanted) = (*self.window, self.checked_tasks(cpu));
        assert_eq!(out.len(), self.window.output_pixels() * channels);
        assert!(line_sums.as_ref().is_none_or(|sums| sums.len() == batch * rows.output * channels));
        if out.is_empty() {
            return;
        }
        let (level, panels) = (cpu.level(), channels.div_ceil(gemm::panel_width(cpu.level())));
        let strips = self.strips(cpu, panels, wanted);
        let (groups, out) = (wanted.div_ceil(batch * strips).min(panels), SharedPointer(out.as_mut_ptr()));
        let line_sums = line_sums.map(|sums| SharedPointer(sums.as_mut_ptr()));
        let task = |index: usize| {
            let (image, lines) = (index / groups / strips, share(rows.output, strips, index / groups % strips));
            let first = (image * rows.output + lines.start) * channels;
            let out = (
                out.get().wrapping_add(first * columns.output),
                line_sums.as_ref().map(|it| it.get().wrapping_add(first)),
            );
            let panels = share(panels, groups, index % groups);
            // SAFETY: the sizes were checked above, tasks write apart, and a `Level` proves its instruction set.
            with_simd!(level, S => unsafe { self.strip::<S>(level, (image, lines), panels, out) });
        };
        let count = batch * strips * groups;
        if wanted == 1 { (0..count).for_each(task) } else { cpu.for_each(count, task) }
    }

    /// Establishes what [`Self::strip`] relies on, and gives the number of tasks that the work is worth.
    fn checked_tasks(&self, cpu: Cpu<'_>) -> usize {
        let Window { batch, rows, columns, channels } = *self.window;
        let pixels = batch * rows.input * columns.input;
        let expansion = match self.source {
            Source::Images(images) => {
                assert_eq!(images.len(), pixels * channels);
                0
            }
            Source::Expanded(lhs, weights, epilogue) => {
                assert!(weights.level() == cpu.level() && weights.shape() == [lhs.depth(), channels]);
                assert!(lhs.count() == pixels && epilogue.residual.is_none());
                epilogue.assert_fits(channels);
                pixels * lhs.depth() * channels / 16
            }
        };
        assert_eq!(self.filter.len(), rows.taps * columns.taps * channels);
        assert!(fits(self.window) && self.epilogue.residual.is_none());
        self.epilogue.assert_fits(channels);
        cpu.tasks_for(self.window.output_pixels().saturating_mul(self.filter.len()) / 4 + expansion)
    }

    /// For each image. Neighbouring strips overlap, so there are no more of them than the cache and the threads require.
    fn strips(&self, cpu: Cpu<'_>, panels: usize, tasks: usize) -> usize {
        let Window { batch, rows, columns, channels } = *self.window;
        let width = gemm::panel_width(cpu.level()).min(channels.next_multiple_of(16));
        let room = if width > 32 { WIDE_STRIP } else { STRIP };
        let cached_lines = (room / (pitch(columns) * width)).saturating_sub(rows.reach()) / rows.stride + 1;
        // A product that follows shares its rows out among the threads, and is quickest on those in a thread's own cache.
        let is_tall = tasks > 1 && batch == 1 && rows.output >= OWN_LINES * cpu.threads();
        let for_threads =
            tasks.min(2 * cpu.threads()).div_ceil(batch * panels).max(if is_tall { cpu.threads() } else { 1 });
        let strips = rows.output.div_ceil(cached_lines).max(for_threads);
        let strips =
            if strips > 1 && tasks > 1 && batch == 1 { strips.next_multiple_of(cpu.threads()) } else { strips };
        strips.min(rows.output)
    }
}
