//! The right operand, rearranged into panels that the micro-kernel reads from start to end.
//!
//! A panel is a tile's width of columns, row after row. The last is narrower, and padded to whole vectors.

use crate::simd::{Simd, with_simd};
use crate::{Cpu, Level, transpose};

const BAND: usize = 64;

/// A matrix whose element `(row, column)` is `data[row * strides[0] + column * strides[1]]`.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub data: &'a [f32],
    pub shape: [usize; 2],
    pub strides: [usize; 2],
}

impl<'a> Matrix<'a> {
    /// One column, which is copied to `space` unless its elements are adjacent.
    pub fn column<'b>(&self, index: usize, space: &'b mut Vec<f32>) -> &'b [f32]
    where
        'a: 'b,
    {
        let data = &self.data[index * self.strides[1]..];
        if self.strides[0] == 1 {
            return &data[..self.shape[0]];
        }
        space.clear();
        space.extend((0..self.shape[0]).map(|row| data[row * self.strides[0]]));
        space
    }
}

/// The result of [`pack`].
#[derive(Clone, Copy)]
pub struct Packed<'a> {
    pub(super) data: &'a [f32],
    pub(super) level: Level,
    pub(super) depth: usize,
    pub(super) columns: usize,
}

impl<'a> Packed<'a> {
    /// `data` was filled by [`pack`] at this level, from a matrix of this shape.
    pub fn new(level: Level, data: &'a [f32], shape: [usize; 2]) -> Self {
        assert_eq!(data.len(), packed_len(level, shape));
        Self { data, level, depth: shape[0], columns: shape[1] }
    }

    pub(crate) fn level(&self) -> Level {
        self.level
    }

    pub(crate) fn shape(&self) -> [usize; 2] {
        [self.depth, self.columns]
    }

    /// The columns of a panel, and its weights for a part of the depth.
    #[inline(always)]
    pub(super) fn panel<S: Simd>(&self, panel: usize, start: usize, len: usize) -> (usize, &'a [f32]) {
        let full = S::LANES * S::TILE_VECTORS;
        let columns = full.min(self.columns - panel * full);
        let width = columns.next_multiple_of(S::LANES);
        (columns, &self.data[panel * full * self.depth + start * width..][..len * width])
    }
}

/// The columns of a full panel.
pub fn panel_width(level: Level) -> usize {
    with_simd!(level, S => S::LANES * S::TILE_VECTORS)
}

/// Saturates.
pub fn packed_len(level: Level, [depth, columns]: [usize; 2]) -> usize {
    depth.saturating_mul(columns.next_multiple_of(level.lanes()))
}

pub fn pack(cpu: Cpu<'_>, source: Matrix<'_>, out: &mut [f32]) {
    let Matrix { data, shape: [depth, columns], strides: [row_stride, column_stride] } = source;
    assert_eq!(out.len(), packed_len(cpu.level(), source.shape));
    let panel_width = panel_width(cpu.level());
    cpu.for_rows(out, depth * panel_width, depth * panel_width, |first, panels| {
        for (index, panel) in (first..).zip(panels.chunks_mut(depth * panel_width)) {
            let (width, left) = (panel.len() / depth, index * panel_width);
            let real = width.min(columns - left);
            if real < width {
                panel.fill(0.0);
            }
            if column_stride == 1 {
                for (row, out) in panel.chunks_mut(width).enumerate() {
                    out[..real]
                        .iter_mut()
                        .zip(&data[row * row_stride + left..][..real])
                        .for_each(|(to, from)| *to = *from);
                }
                continue;
            }
            // Down each column, for as many rows as stay in the first-level cache.
            for (band, out) in panel.chunks_mut(BAND * width).enumerate() {
                let source = &data[band * BAND * row_stride + left * column_stride..];
                if row_stride == 1 {
                    transpose::turn(source, [out.len() / width, real], [column_stride, width], out);
                    continue;
                }
                for column in 0..real {
                    for (index, row) in out.chunks_exact_mut(width).enumerate() {
                        row[column] = source[index * row_stride + column * column_stride];
                    }
                }
            }
        }
    });
}
