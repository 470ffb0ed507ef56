//! The filters of a layer, rearranged into panels that a tile reads from start to end.
//!
//! A panel is a tile's width of filters; the last is narrower, and padded to whole vectors. It starts with 4 bytes for
//! each filter, the sum of its integers, with which a zero point is taken out of a sum. Each step of the depth follows,
//! with a word's weights for each filter. A run of the depth that is adjacent in the images is padded with zeros to
//! whole words. Each group of filters has panels of its own, except that depthwise filters share theirs, as `f32`.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::Storage;
use super::dot::{Cell, Dot, with_dot};
use crate::cpu::{SharedPointer, share};
use crate::gemm::{Matrix, panel_width};
use crate::window::Window;
use crate::{Cpu, Level};

/// The most taps for which the sums of a depthwise filter are integers that an `f32` holds exactly.
const MAX_DEPTHWISE_TAPS: usize = 512;

/// What the weights are, and how they are applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Int8,
    /// The channels of a group must be even, and the processor must have the instruction.
    Bf16,
    /// Floats, which are packed as [`Storage::write`] says. The window must be pointwise.
    Widened(Storage),
}

/// The sizes of a layer's weights, which are a matrix with a column for each filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filters {
    pub(super) format: Format,
    pub(super) count: usize,
    /// The channels and the filters are cut into this many parts, and each filter reads only its own.
    pub(super) groups: usize,
    /// The depth is this many runs, each of which is adjacent in the images.
    pub(super) runs: usize,
    pub(super) run_len: usize,
}

pub(super) struct PanelPlace {
    pub columns: Range<usize>,
    /// The first channel that the panel reads.
    pub channel: usize,
    /// Where the panel starts in the packed form.
    pub offset: usize,
}

impl Filters {
    /// The sizes of `count` filters for a window. They do not depend on the size of its images.
    pub fn new(format: Format, window: &Window, count: usize, groups: usize) -> Self {
        let Window { rows, columns, channels, .. } = *window;
        let (runs, run_len) = match format {
            Format::Widened(Storage::Bytes { group }) => (channels / group, group),
            _ if columns.dilation == 1 && groups == 1 => (rows.taps, columns.taps * channels),
            _ => (rows.taps * columns.taps, channels / groups),
        };
        Self { format, count, groups, runs, run_len }
    }

    pub(super) fn suit(&self, window: &Window) -> bool {
        let Self { format, count, groups, .. } = *self;
        let fits_format = match format {
            Format::Int8 => true,
            Format::Bf16 => (window.channels / groups).is_multiple_of(2),
            Format::Widened(_) => {
                groups == 1
                    && window.rows.is_pointwise()
                    && window.columns.is_pointwise()
                    && self.depth() == window.channels
            }
        };
        let divides = window.channels.is_multiple_of(groups) && count.is_multiple_of(groups);
        fits_format && divides && self.depth() > 0 && *self == Self::new(format, window, count, groups)
    }

    /// Whether each channel has one filter, so that a vector of filters reads a vector of channels.
    pub(super) fn is_depthwise(&self) -> bool {
        let is_one_each = self.groups > 1 && self.groups == self.count && self.run_len == 1;
        self.format == Format::Int8 && is_one_each && self.runs <= MAX_DEPTHWISE_TAPS
    }

    /// The groups that have panels of their own, and the filters of each.
    fn panel_groups(&self) -> [usize; 2] {
        if self.is_depthwise() { [1, self.count] } else { [self.groups, self.count / self.groups] }
    }

    pub(super) fn panel_count(&self, level: Level) -> usize {
        let [groups, filters] = self.panel_groups();
        groups * filters.div_ceil(panel_width(level))
    }

    pub(super) fn panel(&self, level: Level, index: usize) -> PanelPlace {
        let ([groups, filters], width) = (self.panel_groups(), panel_width(level));
        let per_group = filters.div_ceil(width);
        let (group, first) =
            if groups == 1 { (0, index * width) } else { (index / per_group, index % per_group * width) };
        let column = group * filters + first;
        PanelPlace {
            columns: column..column + width.min(filters - first),
            channel: if self.is_depthwise() { column } else { group * self.run_len },
            offset: (group * filters.next_multiple_of(level.lanes()) + first) * self.filter_bytes(level),
        }
    }

    /// The number of products in each sum.
    pub fn depth(&self) -> usize {
        self.runs * self.run_len
    }

    /// Numbers that tell apart the packed forms of the same weights with the same strides.
    pub fn key(&self, level: Level) -> [usize; 7] {
        [
            self.count,
            self.groups,
            self.runs,
            self.run_len,
            self.filter_bytes(level),
            level.lanes(),
            self.cell(level).size(),
        ]
    }

    pub(super) fn cell(&self, level: Level) -> Cell {
        match self.format {
            Format::Int8 if self.is_depthwise() => Cell::Unsigned,
            Format::Int8 => with_dot!(level, D => D::CELL),
            Format::Bf16 => Cell::Bf16,
            Format::Widened(_) => Cell::Float,
        }
    }

    /// The bytes that a filter takes in its panel.
    pub(super) fn filter_bytes(&self, level: Level) -> usize {
        let cell = self.cell(level);
        let run_bytes = match self.format {
            _ if self.is_depthwise() => size_of::<f32>(),
            Format::Widened(storage) => return self.runs * storage.bytes(self.run_len),
            _ => self.run_len.next_multiple_of(cell.per_word()) * cell.weight_size(),
        };
        size_of::<i32>() + self.runs * run_bytes
    }

    /// The bytes of the packed form. It saturates.
    pub fn packed_len(&self, level: Level) -> usize {
        let [groups, filters] = self.panel_groups();
        self.filter_bytes(level).saturating_mul(groups * filters.next_multiple_of(level.lanes()))
    }

    /// Packs the weights whose element `(row, filter)` is number `row * strides[0] + filter * strides[1]` of those in
    /// `bytes`. Both `bytes` and `out` are aligned as their elements would be, and `out` to 4 bytes.
    pub fn pack(&self, cpu: Cpu<'_>, bytes: &[u8], strides: [usize; 2], out: &mut [u8]) {
        let level = cpu.level();
        assert_eq!(out.len(), self.packed_len(level));
        let (filter_bytes, cell, count) = (self.filter_bytes(level), self.cell(level), self.panel_count(level));
        let tasks = cpu.tasks_for(out.len()).min(count);
        let start = SharedPointer(out.as_mut_ptr());
        cpu.for_each(tasks, |task| {
            for PanelPlace { columns, offset, .. } in share(count, tasks, task).map(|index| self.panel(level, index)) {
                let width = columns.len().next_multiple_of(level.lanes());
                // SAFETY: the panels lie apart in `out`, which stays borrowed, and each belongs to one task.
                let panel = unsafe { std::slice::from_raw_parts_mut(start.get().add(offset), width * filter_bytes) };
                panel.fill(0);
                if let Format::Widened(storage) = self.format {
                    let weights = Matrix { data: cast_slice(bytes), shape: [self.depth(), self.count], strides };
                    let mut column = Vec::new();
                    for (own, filter) in columns.enumerate() {
                        storage.write(weights.column(filter, &mut column), own, width, panel);
                    }
                    continue;
                }
                let source = Source {
                    bytes: &bytes[columns.start * strides[1] * cell.weight_size()..],
                    strides,
                    count: columns.len(),
                };
                let (sums, steps) = panel.split_at_mut(width * size_of::<i32>());
                cpu.vectorized(
                    #[inline(always)]
                    || match (self.format, cell) {
                        _ if self.is_depthwise() => source.widen(cast_slice_mut(sums), cast_slice_mut(steps)),
                        (Format::Bf16, _) => self.interleave::<2, 2>(source, width, steps),
                        (_, Cell::Wide) => {
                            self.interleave::<2, 1>(source, width, steps);
                            add_up::<2>(steps, cast_slice_mut(sums));
                        }
                        _ => {
                            self.interleave::<4, 1>(source, width, steps);
                            add_up::<4>(steps, cast_slice_mut(sums));
                        }
                    },
                );
            }
        });
    }

    /// Fills the steps of a panel of `width` filters, each with `STEP` weights of `SIZE` bytes for a filter.
    #[inline(always)]
    fn interleave<const STEP: usize, const SIZE: usize>(&self, source: Source<'_>, width: usize, steps: &mut [u8]) {
        let weights = source.bytes.as_chunks::<SIZE>().0;
        let words = steps.as_chunks_mut::<SIZE>().0.as_chunks_mut::<STEP>().0;
        let [down, across] = source.strides;
        let starts = (0..self.runs).flat_map(|run| (0..self.run_len).step_by(STEP).map(move |at| (run, at)));
        for (step, (run, at)) in words.chunks_mut(width).zip(starts) {
            let weights = &weights[(run * self.run_len + at) * down..];
            let words = &mut step[..source.count];
            match (STEP.min(self.run_len - at), down, across) {
                (len, _, 1) if len == STEP => {
                    let rows: [_; STEP] = std::array::from_fn(|row| &weights[row * down..][..words.len()]);
                    for (filter, word) in words.iter_mut().enumerate() {
                        *word = std::array::from_fn(|row| rows[row][filter]);
                    }
                }
                (len, 1, _) if len == STEP => {
                    for (filter, word) in words.iter_mut().enumerate() {
                        word.copy_from_slice(&weights[filter * across..][..STEP]);
                    }
                }
                (len, ..) => {
                    for (filter, word) in words.iter_mut().enumerate() {
                        (0..len).for_each(|row| word[row] = weights[row * down + filter * across]);
                    }
                }
            }
        }
    }
}

/// The weights of one panel's filters.
#[derive(Clone, Copy)]
struct Source<'a> {
    bytes: &'a [u8],
    strides: [usize; 2],
    count: usize,
}

impl Source<'_> {
    fn widen(self, sums: &mut [f32], taps: &mut [f32]) {
        for (tap, weights) in taps.chunks_mut(sums.len()).enumerate() {
            for filter in 0..self.count {
                weights[filter] = f32::from(self.bytes[tap * self.strides[0] + filter * self.strides[1]] as i8);
                sums[filter] += weights[filter];
            }
        }
    }
}

#[inline(always)]
fn add_up<const STEP: usize>(steps: &[u8], sums: &mut [i32]) {
    for step in steps.as_chunks::<STEP>().0.chunks(sums.len()) {
        for (sum, word) in sums.iter_mut().zip(step) {
            *sum = sum.wrapping_add(word.iter().map(|&weight| i32::from(weight as i8)).sum());
        }
    }
}
