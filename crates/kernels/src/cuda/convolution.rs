//! Convolution, and the choice of a way to compute it.

use super::images::Window;
use super::launch::{BLOCK, Divisor, narrow};
use super::layer::EpilogueOperands;
use super::product::Addends;
use super::tiles::{LARGE, Parts, SMALL, Sizes, Tiling};
use super::{Array, Cuda, Element, Epilogue, Error, LayerKind, Matrices, Module};
use crate::strided::Layout;
use crate::window::{self, Slide};

/// The most memory that written-out patches take at once. It fits the second-level cache of a large GPU.
const PATCH_BYTES: usize = 32 << 20;
/// A separate kernel for an epilogue is estimated to cost what cuBLASLt gains over the tiles here on this many
/// multiply-adds: so many for its launch, and so many for each element.
const FINISH_LAUNCH_COST: usize = 1 << 27;
const FINISH_ELEMENT_COST: usize = 160;

#[repr(C)]
struct Convolution {
    input: u64,
    filter: u64,
    out: u64,
    parts: Parts,
    epilogue: EpilogueOperands,
    window: Window,
    group_channels: Divisor,
    filter_tiles: Divisor,
    groups: Divisor,
    pixels: u32,
    group_filters: u32,
    depth: u32,
    packed_channels: u32,
    packed_filters: u32,
}

#[repr(C)]
struct Patches {
    input: u64,
    out: u64,
    window: Window,
    channels: Divisor,
    first_pixel: u32,
    count: u32,
}

/// The weights of a convolution: `[rows, columns, group_channels, filters]`. There are as many groups as
/// `group_channels` go into the images' channels.
#[derive(Clone, Copy)]
pub struct Filter<'a> {
    pub array: Array<'a>,
    pub group_channels: usize,
    pub filters: usize,
    /// Whether the weights are `[filters, channels]` instead, which only those of a matmul may be.
    pub is_transposed: bool,
}

/// For each group, a product of pixels by depth and depth by filters. The arrays have been checked.
#[derive(Clone, Copy)]
struct Problem<'a> {
    window: Window,
    input: Array<'a>,
    filter: Filter<'a>,
    out: Array<'a>,
    sizes: Sizes,
    epilogue: Option<Epilogue<'a>>,
}

impl Cuda<'_> {
    /// Convolves images in NHWC order with a [`Filter`] of these sizes.
    pub fn convolve(
        self,
        window: &window::Window,
        [group_channels, filters]: [usize; 2],
        arrays @ [input, array, out]: [Array<'_>; 3],
    ) -> Result<(), Error> {
        if group_channels == 1 && window.channels > 1 && out.len() > 0 {
            assert!(filters.is_multiple_of(window.channels));
            return self.depthwise(window, filters / window.channels, arrays, None);
        }
        self.dense_layer(window, input, Filter { array, group_channels, filters, is_transposed: false }, out, None)
    }

    /// A convolution as matrix products, and its epilogue. A matmul is one whose window is a single cell.
    pub fn dense_layer(
        self,
        window: &window::Window,
        input: Array<'_>,
        filter: Filter<'_>,
        out: Array<'_>,
        epilogue: Option<Epilogue<'_>>,
    ) -> Result<(), Error> {
        let Filter { array, group_channels, filters, is_transposed } = filter;
        let groups = window.channels / group_channels;
        let depth = window.rows.taps * window.columns.taps * group_channels;
        assert!(groups * group_channels == window.channels && filters.is_multiple_of(groups));
        array.check(input.element, &[depth, filters]);
        let sizes = Sizes { products: groups, rows: window.output_pixels(), depth, columns: filters / groups };
        let problem =
            Problem { window: Window::checked(window, input, out, filters)?, input, filter, out, sizes, epilogue };

        let is_identity =
            |slide: Slide| (slide.taps, slide.stride, slide.before, slide.output) == (1, 1, 0, slide.input);
        let is_matmul = is_identity(window.rows) && is_identity(window.columns);
        assert!(!is_transposed || (is_matmul && groups == 1));
        let lanes = input.element.lanes();
        let has_tensor_cores = input.element != Element::F32 || self.uses_tf32;
        if out.len() == 0 {
            Ok(())
        } else if is_matmul && (has_tensor_cores || !problem.suits_tiles()) {
            self.multiply_in_bands(problem, sizes.rows, |_, _| Ok(input))
        } else if has_tensor_cores && groups == 1 && group_channels.is_multiple_of(lanes) && input.is_aligned(lanes) {
            self.convolve_on_tensor_cores(problem)
        } else {
            self.convolve_in_tiles(problem)
        }
    }

    /// Multiplies by cuBLASLt, `band` pixels at a time. `patches` gives `[pixels, groups, depth]` for a first pixel and a
    /// number of them.
    fn multiply_in_bands<'a>(
        self,
        problem: Problem<'_>,
        band: usize,
        patches: impl Fn(usize, usize) -> Result<Array<'a>, Error>,
    ) -> Result<(), Error> {
        let Problem { filter, out, sizes: Sizes { products: groups, rows: pixels, depth, columns }, .. } = problem;
        let batch = Layout::new([0; 3], [(groups, [depth, columns, columns].map(|step| step as isize))]);
        let strides = if filter.is_transposed { [1, depth] } else { [filter.filters, 1] };
        let addends = problem.addends();
        for first in (0..pixels).step_by(band) {
            let rows = band.min(pixels - first);
            let skipped = first * filter.filters;
            let all = [
                Matrices { array: patches(first, rows)?, strides: [groups * depth, 1] },
                Matrices { array: filter.array, strides },
                Matrices { array: out.skip(skipped), strides: [filter.filters, 1] },
            ];
            let Addends { bias, residual } = addends.unwrap_or_default();
            let residual = residual.map(|residual| residual.skip(skipped));
            self.multiply_and_add([rows, depth, columns], &batch, all, Addends { bias, residual })?;
        }
        match problem.epilogue {
            Some(epilogue) if addends.is_none() => self.finish(epilogue, filter.filters, out),
            _ => Ok(()),
        }
    }

    /// Tensor cores multiply so much faster than plain threads do that it repays writing the patches out.
    fn convolve_on_tensor_cores(self, problem: Problem<'_>) -> Result<(), Error> {
        let Problem { mut window, input, sizes: Sizes { rows: pixels, depth, .. }, .. } = problem;
        let row_bytes = depth * input.element.size();
        let lanes = input.element.lanes();
        let band = (PATCH_BYTES / row_bytes).clamp(1, narrow(pixels, "the number of pixels")? as usize);
        window.channels /= lanes as u32;
        self.with_temporary(band * row_bytes, |written| {
            self.multiply_in_bands(problem, band, |first, rows| {
                let patches = Patches {
                    input: self.address(input.span),
                    out: self.address(written),
                    window,
                    channels: Divisor::new(window.channels as usize)?,
                    first_pixel: first as u32,
                    count: narrow(rows * depth / lanes, "the size of a filter")?,
                };
                // SAFETY: the input fits the window, and the temporary has room for these pixels.
                unsafe { self.launch(Module::Images, ["patches", "16"], rows * depth / lanes, patches) }?;
                Ok(Array::new(input.element, written))
            })
        })
    }

    fn convolve_in_tiles(self, problem: Problem<'_>) -> Result<(), Error> {
        let Problem { window, input, filter, out, sizes, epilogue } = problem;
        let packed_channels = filter.group_channels.is_multiple_of(4) && input.is_aligned(4);
        let packed_filters = sizes.columns.is_multiple_of(4) && filter.array.is_aligned(4);
        let takes_large = input.element == Element::F32 && packed_channels && packed_filters;
        let tiles: &[_] = if takes_large { &[SMALL, LARGE] } else { &[SMALL] };
        let tiling = Tiling::choose(sizes, tiles, self.gpu.properties.multiprocessors);
        self.with_parts_of(tiling, |parts| {
            let convolution = Convolution {
                input: self.address(input.span),
                filter: self.address(filter.array.span),
                out: self.address(out.span),
                parts,
                epilogue: self.epilogue_operands(epilogue, out, filter.filters, [4, sizes.columns])?,
                window,
                group_channels: Divisor::new(filter.group_channels)?,
                filter_tiles: Divisor::new(sizes.columns.div_ceil(tiling.tile.side))?,
                groups: Divisor::new(sizes.products)?,
                pixels: narrow(sizes.rows, "the number of pixels")?,
                group_filters: sizes.columns as u32,
                depth: narrow(sizes.depth, "the size of a filter")?,
                packed_channels: packed_channels.into(),
                packed_filters: packed_filters.into(),
            };
            let (code, suffix) = self.layer_kernel(LayerKind::Dense, epilogue, Module::Convolution, input.element);
            // SAFETY: the arrays fit the window, and there is exactly a block for each part of each tile.
            unsafe { self.launch_from(code, [tiling.tile.name, suffix], tiling.blocks() * BLOCK, &convolution) }
        })
    }
}

impl<'a> Problem<'a> {
    /// The whole epilogue as cuBLASLt's own, if it can be.
    fn addends(&self) -> Option<Addends<'a>> {
        self.epilogue.filter(|_| self.sizes.products == 1)?.as_addends()
    }

    /// Whether a matmul is better done in tiles with its epilogue than by cuBLASLt and a kernel after it. A few rows
    /// would leave most of each tile empty.
    fn suits_tiles(&self) -> bool {
        let saved = FINISH_LAUNCH_COST.saturating_add(FINISH_ELEMENT_COST.saturating_mul(self.out.len()));
        self.epilogue.is_some()
            && self.addends().is_none()
            && !self.filter.is_transposed
            && self.sizes.rows >= SMALL.side / 2
            && self.out.len().saturating_mul(self.sizes.depth) < saved
    }
}
