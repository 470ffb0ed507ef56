//! Convolution, and the choice of a way to compute it.

use super::images::Window;
use super::launch::{BLOCK, Divisor, narrow};
use super::{Array, Cuda, Element, Error, Fold, Matrices, Module};
use crate::strided::Layout;
use crate::window::{self, Slide};

/// The most memory that written-out patches take at once. It fits the second-level cache of a large GPU.
const PATCH_BYTES: usize = 32 << 20;
/// The depth passes through shared memory in slices of at most this.
const SLICE: usize = 16;
/// The depth is not cut into parts that are shorter than this.
const MIN_PART_LEN: usize = 8 * SLICE;

#[repr(C)]
struct Convolution {
    input: u64,
    filter: u64,
    out: u64,
    window: Window,
    group_channels: Divisor,
    filter_tiles: Divisor,
    groups: Divisor,
    pixel_tiles: Divisor,
    pixels: u32,
    filters: u32,
    group_filters: u32,
    depth: u32,
    part_depth: u32,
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

/// For each group, a product of `pixels` by `depth` and `depth` by `group_filters`. The arrays have been checked.
#[derive(Clone, Copy)]
struct Problem<'a> {
    window: Window,
    input: Array<'a>,
    filter: Array<'a>,
    out: Array<'a>,
    pixels: usize,
    depth: usize,
    groups: usize,
    group_channels: usize,
    group_filters: usize,
}

impl Cuda<'_> {
    /// Convolves images in NHWC order with a filter `[rows, columns, group_channels, filters]`. There are as many
    /// groups as `group_channels` go into the images' channels.
    pub fn convolve(
        self,
        window: &window::Window,
        [group_channels, filters]: [usize; 2],
        arrays @ [input, filter, out]: [Array<'_>; 3],
    ) -> Result<(), Error> {
        let (groups, taps) = (window.channels / group_channels, window.rows.taps * window.columns.taps);
        assert!(groups * group_channels == window.channels && filters.is_multiple_of(groups));
        filter.check(input.element, &[taps, group_channels, filters]);
        let problem = Problem {
            window: Window::checked(window, input, out, filters)?,
            input,
            filter,
            out,
            pixels: window.output_pixels(),
            depth: taps * group_channels,
            groups,
            group_channels,
            group_filters: filters / groups,
        };
        let is_identity =
            |slide: Slide| (slide.taps, slide.stride, slide.before, slide.output) == (1, 1, 0, slide.input);
        let has_half_packs = input.element != Element::F32 && group_channels.is_multiple_of(8) && input.is_aligned(8);
        if out.len() == 0 {
            Ok(())
        } else if group_channels == 1 && groups > 1 {
            self.depthwise(window, filters / groups, arrays)
        } else if is_identity(window.rows) && is_identity(window.columns) {
            self.multiply_patches(problem, problem.pixels, input, out)
        } else if has_half_packs && groups == 1 {
            self.convolve_on_tensor_cores(problem)
        } else {
            self.convolve_in_tiles(problem)
        }
    }

    /// `patches` is `[pixels, groups, depth]`.
    fn multiply_patches(
        self,
        problem: Problem<'_>,
        pixels: usize,
        patches: Array<'_>,
        out: Array<'_>,
    ) -> Result<(), Error> {
        let Problem { filter, depth, groups, group_filters, .. } = problem;
        let batch = Layout::new([0; 3], [(groups, [depth, group_filters, group_filters].map(|step| step as isize))]);
        let all = [(patches, depth), (filter, group_filters), (out, group_filters)];
        let all = all.map(|(array, columns)| Matrices { array, strides: [groups * columns, 1] });
        self.multiply([pixels, depth, group_filters], &batch, all)
    }

    /// cuBLAS multiplies halves so much faster than plain threads do that it repays writing the patches out.
    fn convolve_on_tensor_cores(self, problem: Problem<'_>) -> Result<(), Error> {
        let Problem { mut window, input, out, pixels, depth, group_filters, .. } = problem;
        let (row_bytes, lanes) = (depth * input.element.size(), input.element.lanes());
        let band = (PATCH_BYTES / row_bytes).clamp(1, narrow(pixels, "the number of pixels")? as usize);
        window.channels /= lanes as u32;
        self.with_temporary(band * row_bytes, |written| {
            (0..pixels).step_by(band).try_for_each(|first| {
                let (rows, channels) = (band.min(pixels - first), Divisor::new(window.channels as usize)?);
                let count = narrow(rows * depth / lanes, "the size of a filter")?;
                let (from, to) = (self.address(input.span), written.address());
                let patches = Patches { input: from, out: to, window, channels, first_pixel: first as u32, count };
                // SAFETY: the input fits the window, and the temporary has room for these pixels.
                unsafe { self.launch(Module::Images, ["patches", "16"], count as usize, patches) }?;
                self.multiply_patches(
                    problem,
                    rows,
                    Array::new(input.element, written),
                    out.skip(first * group_filters),
                )
            })
        })
    }

    /// Large tiles reuse more of what they load, but there must be enough of them. If even small ones are too few,
    /// the depth is cut into parts, whose sums are added afterwards.
    fn convolve_in_tiles(self, problem: Problem<'_>) -> Result<(), Error> {
        let Problem { window, input, filter, out, pixels, depth, groups, group_channels, group_filters } = problem;
        let tiles = |side: usize| pixels.div_ceil(side) * groups * group_filters.div_ceil(side);
        let enough = self.full_load() / BLOCK / 2;
        let is_large = input.element == Element::F32 && group_filters > 64 && tiles(128) >= enough;
        let (kernel, side) = if is_large { ("large", 128) } else { ("small", 64) };
        let parts = (enough / tiles(side)).min(depth / MIN_PART_LEN).max(1);
        let part_depth = depth.div_ceil(parts).next_multiple_of(SLICE);
        let parts = depth.div_ceil(part_depth);
        let launch = |sums: Array<'_>| {
            let convolution = Convolution {
                input: self.address(input.span),
                filter: self.address(filter.span),
                out: self.address(sums.span),
                window,
                group_channels: Divisor::new(group_channels)?,
                filter_tiles: Divisor::new(group_filters.div_ceil(side))?,
                groups: Divisor::new(groups)?,
                pixel_tiles: Divisor::new(pixels.div_ceil(side))?,
                pixels: narrow(pixels, "the number of pixels")?,
                filters: narrow(groups * group_filters, "the number of filters")?,
                group_filters: group_filters as u32,
                depth: narrow(depth, "the size of a filter")?,
                part_depth: narrow(part_depth, "the size of a filter")?,
                packed_channels: (group_channels.is_multiple_of(4) && input.is_aligned(4)).into(),
                packed_filters: (group_filters.is_multiple_of(4) && filter.is_aligned(4) && sums.is_aligned(4)).into(),
            };
            let (name, blocks) = ([kernel, input.element.suffix()], parts * tiles(side));
            // SAFETY: the arrays fit the window, `sums` has room for each part, and there is exactly a block for
            // each tile of each part.
            unsafe { self.launch(Module::Convolution, name, blocks * BLOCK, convolution) }
        };
        if parts == 1 {
            return launch(out);
        }
        self.with_temporary(parts * out.len() * size_of::<f32>(), |sums| {
            let sums = Array::new(Element::F32, sums);
            launch(sums)?;
            self.reduce(Fold::Sum, [1, parts, out.len()], sums, out)
        })
    }
}
