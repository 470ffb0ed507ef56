//! Matrix products, and convolution as a product whose left rows are read in place: there is no im2col buffer.
//!
//! Packing the left operand, merging the products of one input and other block sizes each gain at most about 1%.
//! Strassen's method would let one request's rows bear on another's.

mod epilogue;
mod generic;
mod grid;
mod pack;
mod schedule;
mod tile;

use smallvec::{SmallVec, smallvec};

pub use epilogue::{ColumnOp, ColumnOps, Epilogue};
pub use generic::multiply_generic;
pub use pack::{Matrix, Packed, pack, packed_len, panel_width};
pub use schedule::multiply;
pub(crate) use {grid::Extent, grid::TaskGrid, schedule::multiply_panel, tile::MAX_ROWS, tile::Row};

use crate::window::Window;

/// A run of a row's elements that are adjacent in memory.
#[derive(Clone, Copy, Debug)]
struct Segment {
    offset: usize,
    len: usize,
}

/// The left operand. Each row is the same list of segments, counted from a start of its own.
#[derive(Clone)]
pub struct Rows<'a, T> {
    data: &'a [T],
    /// The rows form a grid, from the outermost axis in: how many there are, and the distance between their starts.
    grid: [(usize, usize); 3],
    segments: SmallVec<[Segment; 9]>,
}

impl<'a, T> Rows<'a, T> {
    /// `count` rows of `depth` elements, `stride` apart.
    pub fn matrix(data: &'a [T], count: usize, depth: usize, stride: usize) -> Self {
        Self::checked(data, [(1, 0), (1, 0), (count, stride)], smallvec![Segment { offset: 0, len: depth }])
    }

    /// A row for each position of a window that has no padding: the `channels` of each tap in turn.
    pub fn patches(images: &'a [T], window: &Window, channels: std::ops::Range<usize>) -> Self {
        let Window { batch, rows, columns, channels: pixel } = *window;
        assert!(rows.before == 0 && columns.before == 0);
        let line = columns.input * pixel;
        let mut segments = SmallVec::<[Segment; 9]>::new();
        for (row, column) in (0..rows.taps).flat_map(|row| (0..columns.taps).map(move |column| (row, column))) {
            let offset = row * rows.dilation * line + column * columns.dilation * pixel + channels.start;
            match segments.last_mut() {
                Some(last) if last.offset + last.len == offset => last.len += channels.len(),
                _ => segments.push(Segment { offset, len: channels.len() }),
            }
        }
        let step = |count: usize, stride: usize, unit: usize| (count, if count > 1 { stride * unit } else { 0 });
        let grid = [
            (batch, rows.input * line),
            step(rows.output, rows.stride, line),
            step(columns.output, columns.stride, pixel),
        ];
        Self::checked(images, grid, segments)
    }

    /// Establishes what the micro-kernel relies on: every segment of every row lies inside `data`.
    fn checked(data: &'a [T], grid: [(usize, usize); 3], mut segments: SmallVec<[Segment; 9]>) -> Self {
        segments.retain(|segment| segment.len > 0);
        let last_start = grid
            .iter()
            .map(|&(count, stride)| count.saturating_sub(1).saturating_mul(stride))
            .fold(0, usize::saturating_add);
        let rows = Self { data, grid, segments };
        let fits =
            |segment: &Segment| last_start.saturating_add(segment.offset).saturating_add(segment.len) <= data.len();
        assert!(rows.count() == 0 || rows.segments.iter().all(fits));
        rows
    }

    pub(crate) fn count(&self) -> usize {
        self.grid.iter().map(|axis| axis.0).product()
    }

    pub(crate) fn depth(&self) -> usize {
        self.segments.iter().map(|segment| segment.len).sum()
    }

    /// Where each row starts, from row `first` on.
    pub(crate) fn starts(&self, first: usize) -> impl Iterator<Item = usize> + use<T> {
        let [(_, image), (lines, line), (pixels, pixel)] = self.grid;
        let (mut n, mut y, mut x) = if first < pixels {
            (0, 0, first)
        } else {
            (first / pixels / lines, first / pixels % lines, first % pixels)
        };
        std::iter::repeat_with(move || {
            let start = n * image + y * line + x * pixel;
            x += 1;
            if x == pixels {
                (x, y) = (0, y + 1);
                if y == lines {
                    (y, n) = (0, n + 1);
                }
            }
            start
        })
    }
}

/// Where a product goes: row `i` starts at `data[i * stride]`.
pub struct Output<'a, T> {
    pub data: &'a mut [T],
    pub stride: usize,
}

impl<T> Output<'_, T> {
    fn assert_holds(&self, rows: usize, columns: usize) {
        assert!(
            columns <= self.stride && (rows - 1).saturating_mul(self.stride).saturating_add(columns) <= self.data.len()
        );
    }
}
