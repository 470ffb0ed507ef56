//! Cutting a product into tasks for the threads, blocks for the caches, and tiles for the registers.

use std::ops::Range;

use smallvec::SmallVec;

use super::tile::{Finish, MAX_ROWS, Row, Tiles};
use super::{Epilogue, Extent, Output, Packed, Rows, Segment, TaskGrid, pack};
use crate::Cpu;
use crate::cpu::SharedPointer;
use crate::simd::{Simd, with_simd};

/// At most so much of the depth at a time, and so many tiles of rows in a task, that the rows, the weights in use
/// and those being prefetched all fit the second-level cache. Long rows allow half the tiles, wide panels half the depth.
const MAX_DEPTH: usize = 1024;
const MAX_TILES: usize = 24;
const SHORT_ROW: usize = 256;
/// Multiply-adds that take as long as one simple operation on an element in memory.
const PRODUCTS_PER_OPERATION: usize = 16;

/// A part of the depth: where it starts, how long it is, and which of the pieces of segments make it up.
struct Slab {
    start: usize,
    len: usize,
    pieces: Range<usize>,
}

struct Product<'a> {
    lhs: &'a Rows<'a, f32>,
    rhs: Packed<'a>,
    epilogue: Epilogue<'a>,
    out: SharedPointer<f32>,
    out_stride: usize,
    pieces: &'a [Segment],
    slabs: &'a [Slab],
    panel_width: usize,
    grid: TaskGrid,
}

/// `out = epilogue(lhs * rhs)`
pub fn multiply(cpu: Cpu<'_>, lhs: &Rows<'_, f32>, rhs: Packed<'_>, epilogue: Epilogue<'_>, out: Output<'_, f32>) {
    let (rows, columns) = (lhs.count(), rhs.columns);
    if rows == 0 || columns == 0 {
        return;
    }
    out.assert_holds(rows, columns);
    assert!(lhs.depth() == rhs.depth && epilogue.residual.is_none_or(|residual| residual.len() == out.data.len()));
    epilogue.assert_fits(columns);
    let panel_width = pack::panel_width(rhs.level);
    // A product of few rows takes the time that its weights take to arrive.
    let wanted = cpu.tasks_for((rows.max(MAX_ROWS) * columns).saturating_mul(rhs.depth) / PRODUCTS_PER_OPERATION);
    let mut cut = Cut::default();
    cut.fill(&lhs.segments, rhs.depth, if panel_width > 32 { MAX_DEPTH / 2 } else { MAX_DEPTH });
    let Cut { pieces, slabs } = &cut;
    // With a single slab, small tasks lose no reuse, and the threads end closer together.
    let wanted = if wanted >= 8 * cpu.threads() && slabs.len() == 1 { 2 * wanted } else { wanted };
    let most_tiles = if rhs.depth > SHORT_ROW { MAX_TILES / 2 } else { MAX_TILES };
    let grid = TaskGrid::new(cpu, Extent { rows, columns, weight_bytes: size_of_val(rhs.data) }, most_tiles, wanted);
    let (out_stride, out) = (out.stride, SharedPointer(out.data.as_mut_ptr()));
    let product = Product { lhs, rhs, epilogue, out, out_stride, pieces, slabs, panel_width, grid };
    // SAFETY: the operands' constructors and the checks above establish the bounds, and a `Level` its instructions.
    let task = |index| with_simd!(rhs.level, S => unsafe { product.run::<S>(index) });
    product.grid.for_each(cpu, task);
}

/// The depth, as slabs of equal length.
#[derive(Default)]
struct Cut {
    pieces: SmallVec<[Segment; 16]>,
    slabs: SmallVec<[Slab; 8]>,
}

impl Cut {
    /// In place, since moving it takes as long as a small product. There is always at least one slab.
    fn fill(&mut self, segments: &[Segment], depth: usize, most: usize) {
        let limit = if depth <= most { most } else { depth.div_ceil(depth.div_ceil(most)).next_multiple_of(16) };
        let Self { pieces, slabs } = self;
        let mut slab = Slab { start: 0, len: 0, pieces: 0..0 };
        for &(mut rest) in segments {
            while rest.len > 0 {
                if slab.len == limit {
                    let next = Slab { start: slab.start + limit, len: 0, pieces: pieces.len()..pieces.len() };
                    slabs.push(std::mem::replace(&mut slab, next));
                }
                let len = rest.len.min(limit - slab.len);
                pieces.push(Segment { offset: rest.offset, len });
                (slab.len, slab.pieces.end) = (slab.len + len, pieces.len());
                rest = Segment { offset: rest.offset + len, len: rest.len - len };
            }
        }
        slabs.push(slab);
    }
}

impl Product<'_> {
    /// # Safety
    /// The processor has `S`, for which the weights were packed, and no other thread runs the same task.
    unsafe fn run<S: Simd>(&self, index: usize) {
        let (tiles, panels) = self.grid.task(index);
        let (height, taller) = (self.lhs.count() / self.grid.tiles, self.lhs.count() % self.grid.tiles);
        let [first_row, end] = [tiles.start, tiles.end].map(|tile| tile * height + tile.min(taller));
        // Filled in place: collecting would copy all of its room.
        let mut rows = SmallVec::<[Row; MAX_TILES * MAX_ROWS]>::new();
        rows.extend(
            (first_row..end).zip(self.lhs.starts(first_row)).map(|(row, start)| [start, row * self.out_stride]),
        );
        let weights = |panel: usize, slab: &Slab| self.rhs.panel::<S>(panel, slab.start, slab.len);
        for (number, slab) in self.slabs.iter().enumerate() {
            for panel in panels.clone() {
                let ((columns, own), left) = (weights(panel, slab), panel * self.panel_width);
                let upcoming = match self.slabs.get(number + 1) {
                    _ if panel + 1 < panels.end => weights(panel + 1, slab).1.as_ptr(),
                    Some(next) => weights(panels.start, next).1.as_ptr(),
                    None => match self.grid.first_panel_after(index) {
                        Some(panel) => weights(panel, &self.slabs[0]).1.as_ptr(),
                        // In a batch of products, the weights of the next lie there.
                        None => self.rhs.data.as_ptr_range().end,
                    },
                };
                let tiles = Tiles {
                    lhs: self.lhs.data.as_ptr(),
                    segments: &self.pieces[slab.pieces.clone()],
                    weights: own,
                    columns,
                    out: self.out.get().wrapping_add(left),
                    line_step: 16,
                    resumes: number > 0,
                    finish: if number + 1 == self.slabs.len() {
                        Finish::of(&self.epilogue, left)
                    } else {
                        Finish::of(&Epilogue::default(), left)
                    },
                    upcoming,
                };
                // SAFETY: the caller's; and the tiles lie within the rows and columns that `multiply` checked.
                unsafe { tiles.compute::<S>(&rows) };
            }
        }
        if let Some(activation) = self.epilogue.activation {
            let (left, right) = (panels.start * self.panel_width, self.rhs.columns.min(panels.end * self.panel_width));
            let start = self.out.get().wrapping_add(first_row * self.out_stride + left);
            // SAFETY: these are the task's own rows and columns.
            unsafe { activation.activate(self.rhs.level, start, [rows.len(), right - left, self.out_stride]) };
        }
    }
}

/// One panel of a product over some rows of `lhs`, at least one. The activation is left to the caller. A
/// panel of several cache lines has them `line_step` apart.
///
/// # Safety
/// The processor has `S`, for which the weights were packed. The rows and the results are in bounds, and the epilogue
/// fits.
pub(crate) unsafe fn multiply_panel<S: Simd>(
    lhs: &Rows<'_, f32>,
    rows: &[Row],
    (rhs, panel): (Packed<'_>, usize),
    epilogue: Epilogue<'_>,
    (out, line_step): (*mut f32, usize),
) {
    let ((columns, weights), segments, lhs) =
        (rhs.panel::<S>(panel, 0, rhs.depth), &lhs.segments[..], lhs.data.as_ptr());
    let (finish, upcoming) = (Finish::of(&epilogue, panel * S::LANES * S::TILE_VECTORS), weights.as_ptr_range().end);
    // SAFETY: the caller has checked that the processor has `S`, and that `out` has these rows of this panel.
    unsafe {
        Tiles { lhs, segments, weights, columns, out, line_step, resumes: false, finish, upcoming }.compute::<S>(rows)
    };
}
