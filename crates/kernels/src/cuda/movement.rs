//! Filling and copying, whatever the elements mean.

use std::iter::once;

use smallvec::SmallVec;

use super::launch::{BLOCK, Divisor, unit_suffix, widest_unit};
use super::walk::{Axis, Piece, Walk, count};
use super::{Cuda, Error, Module, Span};
use crate::strided::Layout;

const COPIES_PER_THREAD: usize = 4;
/// A matrix with a shorter side would leave most of each tile empty.
const NARROWEST_TILED: usize = 16;

#[repr(C)]
struct Fill {
    aligned: u64,
    start: u64,
    end: u64,
    pattern: [u8; 16],
}

#[repr(C)]
struct StridedCopy {
    from: u64,
    to: u64,
    walk: Walk<2>,
}

#[repr(C)]
struct Transposition {
    from: u64,
    to: u64,
    from_row_stride: i64,
    to_column_stride: i64,
    matrices: Walk<2>,
    row_tiles: Divisor,
    column_tiles: Divisor,
    rows: u32,
    columns: u32,
}

impl Cuda<'_> {
    /// Sets every element to these bytes.
    pub fn fill(self, element: &[u8], out: Span<'_>) -> Result<(), Error> {
        if out.count(element.len()) == 0 {
            return Ok(());
        }
        let (address, pattern) = (self.address(out), std::array::from_fn(|at| element[at % element.len()]));
        let (start, end) = (address % 16, address % 16 + out.len() as u64);
        let fill = Fill { aligned: address - start, start, end, pattern };
        // SAFETY: only the bytes from `start` to `end` are written.
        unsafe { self.launch(Module::Movement, ["fill", "bytes"], end.div_ceil(16) as usize, fill) }
    }

    /// Copies elements of `size` bytes. The layout's arrays are the source and the destination.
    pub fn copy_strided(self, size: usize, layout: &Layout<2>, from: Span<'_>, to: Span<'_>) -> Result<(), Error> {
        let whole = Piece::whole(layout);
        whole.check([from.count(size), to.count(size)]);
        if whole.count() == 0 {
            return Ok(());
        }
        let in_bytes = layout.axes().map(|(len, strides)| (len, strides.map(|stride| stride * size as isize)));
        let bytes = Piece::whole(&Layout::new([0; 2], once((size, [1; 2])).chain(in_bytes)));
        let (run, outer) =
            if bytes.axes[0].1 == [1; 2] { (bytes.axes[0].0, &bytes.axes[1..]) } else { (1, &bytes.axes[..]) };
        let [from_start, to_start] = whole.starts.map(|start| start * size);
        if outer.is_empty() {
            return self.gpu.copy(from.part(from_start..from_start + run), to.part(to_start..to_start + run));
        }
        // Each run of adjacent bytes moves in the widest units that its alignment allows.
        let strides = outer.iter().flat_map(|axis| axis.1).map(isize::unsigned_abs);
        let (from, to) = (self.address(from), self.address(to));
        let unit = widest_unit(strides.chain([run, from as usize, to as usize, from_start, to_start]));
        let outer = outer.iter().map(|&(len, strides)| (len, strides.map(|stride| stride / unit as isize)));
        let units = Layout::new([from_start / unit, to_start / unit], once((run / unit, [1; 2])).chain(outer));
        Piece::whole(&units).for_launches(&mut |piece| {
            let (from, to) = (from + (piece.starts[0] * unit) as u64, to + (piece.starts[1] * unit) as u64);
            // SAFETY: this walk has the same bytes as the one that was checked, in aligned units.
            unsafe { self.copy_units(unit, &piece.axes, from, to) }
        })
    }

    /// # Safety
    /// The walk over the axes stays inside live allocations, from these addresses.
    unsafe fn copy_units(self, unit: usize, axes: &[Axis<2>], from: u64, to: u64) -> Result<(), Error> {
        let is_tiled = |side: usize| move |axis: &Axis<2>| axis.1[side] == 1 && axis.0 >= NARROWEST_TILED;
        let across = axes.iter().position(is_tiled(0)).filter(|&across| across > 0 && is_tiled(1)(&axes[0]));
        let Some(across) = across else {
            let (copy, threads) =
                (StridedCopy { from, to, walk: Walk::new(axes)? }, count(axes).div_ceil(COPIES_PER_THREAD));
            // SAFETY: the kernel touches the positions of the walk.
            return unsafe { self.launch(Module::Movement, ["copy", unit_suffix(unit)], threads, copy) };
        };
        let ((rows, [from_row_stride, _]), (columns, [_, to_column_stride])) = (axes[0], axes[across]);
        let matrices: SmallVec<[_; 8]> = axes[1..across].iter().chain(&axes[across + 1..]).copied().collect();
        let [row_tiles, column_tiles] = [rows, columns].map(|len| len.div_ceil(if unit <= 4 { 64 } else { 32 }));
        let transposition = Transposition {
            from,
            to,
            from_row_stride: from_row_stride as i64,
            to_column_stride: to_column_stride as i64,
            matrices: Walk::new(&matrices)?,
            row_tiles: Divisor::new(row_tiles)?,
            column_tiles: Divisor::new(column_tiles)?,
            rows: rows as u32,
            columns: columns as u32,
        };
        let blocks = count(&matrices) * row_tiles * column_tiles;
        // SAFETY: the kernel touches the positions of the walk, and there is exactly a block for each tile.
        unsafe { self.launch(Module::Movement, ["transpose", unit_suffix(unit)], blocks * BLOCK, transposition) }
    }
}
