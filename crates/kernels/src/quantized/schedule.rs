//! Cutting a layer into tasks for the threads: bands of rows by groups of panels.
//!
//! Weights of a byte each are few enough that a panel's whole depth stays in the second-level cache.

use std::ops::Range;

use smallvec::SmallVec;

use super::affine::Quantizer;
use super::dot::with_dot;
use super::operand::Operand;
use super::pack::PanelPlace;
use super::sums::{self, Dense, Depthwise, Summation, Widened};
use super::tile::{Panel, Prefetch, Row, Sink, TILE_ROWS};
use super::{Epilogue, Filters, Format, Layer, Storage};
use crate::gemm::{Extent, Rows, TaskGrid, panel_width};
use crate::scratch::with_scratch;
use crate::simd::{Simd, with_simd};
use crate::window::Window;
use crate::{Cpu, Level};

/// The most tiles of rows in a task.
const MAX_TILES: usize = 24;
/// Multiply-adds that take as long as one simple operation on an element in memory.
const PRODUCTS_PER_OPERATION: usize = 48;

struct Tasks<'a> {
    layer: &'a Layer<'a>,
    operand: &'a Operand<'a>,
    level: Level,
    runs: SmallVec<[usize; 9]>,
    sink: Sink,
    epilogue: Epilogue<'a>,
    grid: TaskGrid,
}

/// # Safety
/// The conditions are those of [`Layer::write_whole`], and `operand` was prepared from the layer.
pub(super) unsafe fn run(cpu: Cpu<'_>, layer: &Layer<'_>, operand: &Operand<'_>, sink: Sink) {
    let (level, filters, rows) = (cpu.level(), layer.filters, layer.window.output_pixels());
    let mut epilogue = layer.epilogue;
    if let (Sink::Quantized(_, affine), None) = (sink, epilogue.activation) {
        // A clamp that is no narrower than the range of the bytes changes none of them.
        epilogue.clamp.take_if(|bounds| bounds.map(|bound| affine.quantize(bound)) == [0, u8::MAX]);
    }
    // Few rows take the time that the weights take to arrive, and short sums that of their epilogue.
    let products =
        (rows.max(2 * TILE_ROWS) * filters.count).saturating_mul(filters.depth().max(PRODUCTS_PER_OPERATION));
    let extent =
        Extent { rows, columns: filters.panel_count(level) * panel_width(level), weight_bytes: layer.packed.len() };
    let grid = TaskGrid::new(cpu, extent, MAX_TILES, cpu.tasks_for(products / PRODUCTS_PER_OPERATION));
    let tasks = Tasks { layer, operand, level, runs: run_offsets(&operand.window, filters), sink, epilogue, grid };
    // SAFETY: `Layer::write` has checked the bounds and the packing, and a `Level` proves its instructions.
    let task = |index| unsafe {
        match filters.format {
            Format::Int8 if filters.is_depthwise() => with_simd!(level, S => tasks.run::<Depthwise<S>>(index)),
            Format::Int8 => with_dot!(level, D => tasks.run::<Dense<D>>(index)),
            Format::Widened(storage) => with_simd!(level, S => match storage {
                Storage::Bytes { .. } => tasks.run::<Widened<S, { sums::BYTES }>>(index),
                Storage::Bf16 => tasks.run::<Widened<S, { sums::BF16 }>>(index),
                Storage::F16 => tasks.run::<Widened<S, { sums::F16 }>>(index),
            }),
            #[cfg(target_arch = "x86_64")]
            Format::Bf16 => tasks.run::<Dense<super::dot::Avx512Bf16>>(index),
            #[cfg(not(target_arch = "x86_64"))]
            Format::Bf16 => unreachable!("no level of this architecture has bf16"),
        }
    };
    tasks.grid.for_each(cpu, task);
}

/// Where each run starts, counted from the first cell under the window.
fn run_offsets(window: &Window, filters: Filters) -> SmallVec<[usize; 9]> {
    if let Format::Widened(_) = filters.format {
        return (0..filters.depth()).step_by(filters.run_len).collect();
    }
    let Window { rows, columns, channels, .. } = *window;
    let per_line = filters.runs / rows.taps;
    let offset =
        |run: usize| (run / per_line * rows.dilation * columns.input + run % per_line * columns.dilation) * channels;
    (0..filters.runs).map(offset).collect()
}

impl Tasks<'_> {
    fn rows(&self, range: Range<usize>) -> SmallVec<[Row; MAX_TILES * TILE_ROWS]> {
        let Operand { cells, window, affines, cells_per_affine, .. } = self.operand;
        // A cell is at least a byte, so this has the starts of the rows, and its own check of the bounds passes.
        let starts = Rows::patches(cells, window, 0..0).starts(range.start).take(range.len());
        let unit = |start: usize| if affines.len() == 1 { 0 } else { start / cells_per_affine };
        let mut rows = SmallVec::new();
        rows.extend(starts.map(|start| Row { start, unit: unit(start) }));
        rows
    }

    /// # Safety
    /// The processor has the instructions of `K`, for which the weights were packed, and no other thread runs the task.
    unsafe fn run<K: Summation>(&self, index: usize) {
        let (tiles, panels) = self.grid.task(index);
        let stride = self.layer.filters.count;
        let rows = tiles.start * TILE_ROWS..self.layer.window.output_pixels().min(tiles.end * TILE_ROWS);
        let [first, last] =
            [panels.start, panels.end - 1].map(|panel| self.layer.filters.panel(self.level, panel).columns);
        let columns = first.start..last.end;
        let (start, len) = (rows.start * stride + columns.start, columns.len());
        // SAFETY: the caller vouches for the instructions, and these are the task's own rows and columns.
        unsafe {
            match (self.sink, self.layer.epilogue.activation) {
                (_, None) | (Sink::Sums(_), _) => self.fill::<K>(index, rows, self.sink.add(start), stride),
                (Sink::Floats(out), Some(activation)) => {
                    self.fill::<K>(index, rows.clone(), self.sink.add(start), stride);
                    activation.activate(self.level, out.add(start), [rows.len(), len, stride]);
                }
                (Sink::Quantized(out, affine), Some(activation)) => with_scratch(rows.len() * len, |floats| {
                    self.fill::<K>(index, rows.clone(), Sink::Floats(floats.as_mut_ptr()), len);
                    activation.activate(self.level, floats.as_mut_ptr(), [rows.len(), len, len]);
                    <K::Floats>::enabled(
                        #[inline(always)]
                        || {
                            let quantizer = Quantizer::<K::Floats>::new(affine);
                            for (row, values) in floats.chunks(len).enumerate() {
                                quantizer
                                    .write(values, std::slice::from_raw_parts_mut(out.add(start + row * stride), len));
                            }
                        },
                    );
                }),
            }
        }
    }

    /// Computes a task up to its activation. `sink` is at its first row and column.
    unsafe fn fill<K: Summation>(&self, index: usize, range: Range<usize>, sink: Sink, sink_stride: usize) {
        let Layer { filters, packed, .. } = self.layer;
        let (level, rows) = (self.level, self.rows(range.clone()));
        let cell = filters.cell(level);
        let steps = filters.runs * filters.run_len.div_ceil(cell.per_word());
        let panel_bytes = panel_width(level) * filters.filter_bytes(level);
        let stride = panel_bytes.div_ceil(steps * rows.len().div_ceil(TILE_ROWS)).min(64);
        let panels = self.grid.task(index).1;
        let mut upcoming = filters.panel(level, panels.start);
        let first_column = upcoming.columns.start;
        for panel in panels.clone() {
            let next =
                if panel + 1 < panels.end { panel + 1 } else { self.grid.first_panel_after(index).unwrap_or(panel) };
            let PanelPlace { columns, channel, offset } = std::mem::replace(&mut upcoming, filters.panel(level, next));
            let left = columns.start - first_column;
            let own = Panel {
                cells: self.operand.cells.as_ptr().wrapping_add(channel * cell.size()),
                runs: &self.runs,
                run_len: filters.run_len,
                affines: &self.operand.affines,
                outliers: &self.operand.outliers,
                weights: packed[offset..].as_ptr(),
                column: columns.start,
                columns: columns.len(),
                epilogue: &self.epilogue,
                residual_start: range.start * filters.count + columns.start,
                residual_stride: filters.count,
                sink: sink.add(left),
                sink_stride,
            };
            // SAFETY: the caller vouches for the instructions and the sink, and `prepare` for the rows.
            unsafe { own.compute::<K>(&rows, &mut Prefetch { next: packed[upcoming.offset..].as_ptr(), stride }) };
        }
    }
}
