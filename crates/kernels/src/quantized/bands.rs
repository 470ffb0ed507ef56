//! Running a pointwise layer as bands of rows, each of which one thread quantizes and multiplies by all the weights.
//!
//! The quantized rows then never leave that thread's cache, and no thread waits for another between the two steps.

use bytemuck::cast_slice_mut;

use super::tile::{Sink, TILE_ROWS};
use super::{Epilogue, Images, Layer, Residual, Scaling, operand};
use crate::Cpu;
use crate::cpu::share;
use crate::scratch::with_scratch;
use crate::window::Window;

/// Every band reads all the weights, so they must stay in the second-level cache.
const MAX_WEIGHT_BYTES: usize = 768 << 10;
/// A band has so many tiles that each panel repays being read, and so few that its rows stay in the cache.
const TILES: std::ops::RangeInclusive<usize> = 3..=24;
const MIN_TILES_PER_THREAD: usize = 8;
const BANDS_PER_THREAD: usize = 4;

impl Layer<'_> {
    pub(super) fn runs_in_bands(&self, cpu: Cpu<'_>) -> bool {
        let Window { rows, columns, .. } = self.window;
        rows.is_pointwise()
            && columns.is_pointwise()
            && !matches!(self.images, Images::Scaled(_, Scaling::PerImage))
            && self.packed.len() <= MAX_WEIGHT_BYTES
            && self.window.output_pixels() >= MIN_TILES_PER_THREAD * TILE_ROWS * cpu.threads()
    }

    /// # Safety
    /// The conditions are those of [`Self::write_whole`].
    pub(super) unsafe fn write_bands(&self, cpu: Cpu<'_>, sink: Sink) {
        let (count, threads) = (self.window.output_pixels(), cpu.threads());
        let tiles = count.div_ceil(TILE_ROWS);
        let per_thread =
            (tiles / threads / TILES.start()).min(BANDS_PER_THREAD).max(tiles.div_ceil(threads * TILES.end()));
        let bands = per_thread * threads;
        let (depth, width) = (self.window.channels, self.filters.count);
        cpu.for_each(bands, |band| {
            let own = share(tiles, bands, band);
            let rows = own.start * TILE_ROWS..count.min(own.end * TILE_ROWS);
            let window = Window::over_rows(rows.len(), depth);
            let [input, output] = [depth, width].map(|len| rows.start * len..rows.end * len);
            let images = match self.images {
                Images::Scaled(values, scaling) => Images::Scaled(&values[input], scaling),
                Images::Quantized(bytes, affine) => Images::Quantized(&bytes[input], affine),
                Images::Signed(integers) => Images::Signed(&integers[input]),
                Images::Rounded(values) => Images::Rounded(&values[input]),
                Images::Floats(values) => Images::Floats(&values[input]),
            };
            let residual = self.epilogue.residual.map(|residual| match residual {
                Residual::Floats(values) => Residual::Floats(&values[output.clone()]),
                Residual::Quantized(bytes, affine) => Residual::Quantized(&bytes[output.clone()], affine),
            });
            let layer = Layer { window: &window, images, epilogue: Epilogue { residual, ..self.epilogue }, ..*self };
            with_scratch(operand::workspace_len(&layer, cpu.level()).div_ceil(size_of::<f32>()), |workspace| {
                // SAFETY: the sink has all the layer's rows, and these belong to this band alone.
                unsafe {
                    layer.write_whole(Cpu::serial(cpu.level()), cast_slice_mut(workspace), sink.add(output.start))
                }
            });
        });
    }
}
