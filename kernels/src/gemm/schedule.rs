//! Cutting a product into tasks for the threads, blocks for the caches, and tiles for the registers.

use std::ops::Range;

use smallvec::SmallVec;

use super::tile::{self, MAX_ROWS, Start, Tile};
use super::{Epilogue, Output, Packed, Rows, Segment, pack};
use crate::Cpu;
use crate::cpu::SharedPointer;
use crate::simd::{Simd, with_simd};

/// At most so much of the depth at a time, and so many tiles of rows in a task, that the rows, the weights in use
/// and those being prefetched all fit the second-level cache.
const MAX_DEPTH: usize = 512;
const MAX_TILES: usize = 24;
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
    pieces: SmallVec<[Segment; 16]>,
    slabs: SmallVec<[Slab; 8]>,
    panel_width: usize,
    tiles: usize,
    panels: usize,
    /// The tasks form a grid of this many bands of rows by this many groups of panels.
    bands: usize,
    groups: usize,
    /// Whether neighbouring tasks, which go to one thread, share their panels and not their rows.
    shares_panels: bool,
}

/// `out = epilogue(lhs * rhs)`
pub fn multiply(cpu: Cpu<'_>, lhs: &Rows<'_, f32>, rhs: Packed<'_>, epilogue: Epilogue<'_>, out: Output<'_, f32>) {
    let (rows, columns) = (lhs.count(), rhs.columns);
    if rows == 0 || columns == 0 {
        return;
    }
    out.assert_holds(rows, columns);
    assert!(lhs.depth() == rhs.depth && epilogue.bias.is_none_or(|bias| bias.len() == columns));
    let panel_width = pack::widths(rhs.level).1;
    let (tiles, panels) = (rows.div_ceil(MAX_ROWS), columns.div_ceil(panel_width));
    // A product of few rows takes the time that its weights take to arrive.
    let wanted = cpu.tasks_for((rows.max(MAX_ROWS) * columns).saturating_mul(rhs.depth) / PRODUCTS_PER_OPERATION);
    let shares_panels = columns > rows;
    let (bands, groups) = task_grid(tiles, panels, wanted, cpu.threads(), shares_panels);
    let (pieces, slabs) = slabs(&lhs.segments, rhs.depth);
    let (out_stride, out) = (out.stride, SharedPointer(out.data.as_mut_ptr()));
    let product = Product {
        lhs,
        rhs,
        epilogue,
        out,
        out_stride,
        pieces,
        slabs,
        panel_width,
        tiles,
        panels,
        bands,
        groups,
        shares_panels,
    };
    // SAFETY: the operands' constructors and the checks above establish the bounds, and a `Level` its instructions.
    let task = |index| with_simd!(rhs.level, S => unsafe { product.run::<S>(index) });
    if wanted == 1 { (0..bands * groups).for_each(task) } else { cpu.for_each(bands * groups, task) }
}

fn task_grid(tiles: usize, panels: usize, wanted: usize, threads: usize, prefer_panels: bool) -> (usize, usize) {
    let fewest_bands = tiles.div_ceil(MAX_TILES);
    if wanted == 1 {
        return (fewest_bands, 1);
    }
    // A band of few tiles would not repay bringing the weights into the cache.
    let bands = if prefer_panels { fewest_bands } else { wanted.min(tiles / 8).max(fewest_bands) };
    let groups = wanted.div_ceil(bands).min(panels);
    let bands = if groups.is_multiple_of(threads) || bands * groups >= 4 * threads && prefer_panels {
        bands
    } else {
        bands.next_multiple_of(threads)
    };
    (bands.min(tiles), groups)
}

/// Cuts the depth into slabs of equal length. There is always at least one.
fn slabs(segments: &[Segment], depth: usize) -> (SmallVec<[Segment; 16]>, SmallVec<[Slab; 8]>) {
    let limit =
        if depth <= MAX_DEPTH { MAX_DEPTH } else { depth.div_ceil(depth.div_ceil(MAX_DEPTH)).next_multiple_of(16) };
    let (mut pieces, mut slabs) = (SmallVec::new(), SmallVec::new());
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
    (pieces, slabs)
}

/// Part `index` of `parts` nearly equal parts of `0..total`.
fn share(total: usize, parts: usize, index: usize) -> Range<usize> {
    if parts == 1 { 0..total } else { index * total / parts..(index + 1) * total / parts }
}

impl Product<'_> {
    /// A task's tiles of rows, and its panels.
    fn task(&self, index: usize) -> (Range<usize>, Range<usize>) {
        let (band, group) = if self.shares_panels {
            (index % self.bands, index / self.bands)
        } else {
            (index / self.groups, index % self.groups)
        };
        (share(self.tiles, self.bands, band), share(self.panels, self.groups, group))
    }

    /// The columns of a panel, and its weights for a slab.
    fn weights<S: Simd>(&self, panel: usize, slab: &Slab) -> (usize, &[f32]) {
        let columns = self.panel_width.min(self.rhs.columns - panel * self.panel_width);
        let width = columns.next_multiple_of(S::LANES);
        (columns, &self.rhs.data[panel * self.panel_width * self.rhs.depth + slab.start * width..][..slab.len * width])
    }

    /// # Safety
    /// The processor has `S`, for which the weights were packed, and no other thread runs the same task.
    unsafe fn run<S: Simd>(&self, index: usize) {
        let (tiles, panels) = self.task(index);
        // The rows are spread evenly over the tiles: a last tile of one row would waste most of its time.
        let count = self.lhs.count();
        let (height, taller) = (count / self.tiles, count % self.tiles);
        let first_row_of = |tile: usize| tile * height + tile.min(taller);
        let first_row = first_row_of(tiles.start);
        let mut rows = [std::ptr::null(); MAX_TILES * MAX_ROWS];
        for (row, start) in rows[..first_row_of(tiles.end) - first_row].iter_mut().zip(self.lhs.starts(first_row)) {
            *row = self.lhs.data.as_ptr().wrapping_add(start);
        }
        let following_panel = self.task((index + 1) % (self.bands * self.groups)).1.start;
        for (number, slab) in self.slabs.iter().enumerate() {
            for panel in panels.clone() {
                let (columns, weights) = self.weights::<S>(panel, slab);
                let (_, upcoming) = match self.slabs.get(number + 1) {
                    _ if panel + 1 < panels.end => self.weights::<S>(panel + 1, slab),
                    Some(next) => self.weights::<S>(panels.start, next),
                    None => self.weights::<S>(following_panel, &self.slabs[0]),
                };
                let each = tile::prefetches::<S>(slab.len);
                let ahead = upcoming.len().div_ceil((each * tiles.len()).max(1)).min(16);
                let left = panel * self.panel_width;
                let start = match self.epilogue.bias {
                    _ if number > 0 => Start::Resume,
                    Some(bias) => Start::Bias(bias[left..].as_ptr()),
                    None => Start::Zero,
                };
                for (position, tile) in tiles.clone().enumerate() {
                    let tile = Tile {
                        rows: &rows[first_row_of(tile) - first_row..first_row_of(tile + 1) - first_row],
                        segments: &self.pieces[slab.pieces.clone()],
                        panel: weights.as_ptr(),
                        columns,
                        out: self.out.get().wrapping_add(first_row_of(tile) * self.out_stride + left),
                        out_stride: self.out_stride,
                        start,
                        clamp: self.epilogue.clamp.filter(|_| number + 1 == self.slabs.len()),
                        upcoming: (upcoming.as_ptr().wrapping_add(position * each * ahead), ahead),
                    };
                    // SAFETY: the caller's; and the tile lies within the rows and columns that `multiply` checked.
                    unsafe { tile.compute::<S>() };
                }
            }
        }
    }
}
