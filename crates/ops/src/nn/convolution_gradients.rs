//! The gradients of convolutions. That of the input is also what models use as a transposed convolution.

use std::ops::Range;

use chainrt_kernels::gemm::{self, Epilogue, Output, Packed, Rows};
use chainrt_kernels::window::Window;

use super::convolution::{convolve, planes_as_channels, shared_channels};
use super::geometry::{Geometry, Image, check_forward_shape, four_sizes};
use crate::arrays::transposed;
use crate::matmul::product;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    entry::<Conv2DBackpropFilter>(),
    cuda_entry::<Conv2DBackpropInput>(),
    entry::<Conv3DBackpropInputV2>(),
    entry::<DepthwiseConv2dNativeBackpropFilter>(),
    entry::<DepthwiseConv2dNativeBackpropInput>(),
];

const I32: DTypes = DTypes::of(&[DType::I32]);
const FOR_INPUT: &[Input] =
    &[Input::of("input_sizes", I32).result_shape(), Input::main("filter"), Input::main("out_backprop")];
const FOR_FILTER: &[Input] = &[Input::main("input"), Input::of("filter_sizes", I32), Input::main("out_backprop")];

/// What the last axis of a filter counts.
#[derive(Clone, Copy)]
enum Filters {
    InAll,
    ForEachChannel,
}

impl Filters {
    /// Checks that `gradient` is shaped like the convolution of `image`, and gives the channels of `image`.
    fn check(self, geometry: &Geometry, image: &Image, filter: &[Dim], gradient: Fact<'_>) -> KernelResult<Dim> {
        let channels = shared_channels(image.channels, filter[2])?;
        let filters = match self {
            Self::InAll => filter[3],
            Self::ForEachChannel => channels * filter[3],
        };
        check_forward_shape(gradient, &geometry.result(image, filter, filters)?)?;
        Ok(channels)
    }

    fn input_type(self, geometry: &Geometry, mut image: Image, args: &[Fact<'_>]) -> Types {
        image.channels = self.check(geometry, &image, &args[1].of_rank::<4>()?, args[2])?;
        image.batch = image.batch.merge(geometry.image(args[2])?.batch).unwrap_or(image.batch);
        Ok(args[1].shaped(geometry.shape_of(image)).into())
    }

    fn filter_type(self, geometry: &Geometry, args: &[Fact<'_>]) -> Types {
        let mut filter = four_sizes(args[1])?;
        filter[2] = self.check(geometry, &geometry.image(args[0])?, &filter, args[2])?;
        Ok(args[0].shaped(filter).into())
    }
}

/// Result 0 of a gradient of the input. `fill` is given the filter, `out_backprop`, which is not empty, and the result.
fn input_gradient(
    cx: &Context<'_>,
    geometry: &Geometry,
    args: &Args<'_>,
    fill: fn(&Context<'_>, &Window, &Tensor, &Tensor, &mut Tensor) -> KernelResult<()>,
) -> Tensors {
    geometry.format.compute_channels_last(cx, &args[2], |gradient, out| {
        if gradient.is_empty() {
            product::clear(cx, out);
            return Ok(());
        }
        fill(cx, &geometry.window(out.shape(), args[1].shape()), &args[1], gradient, out)
    })
}

struct Conv2DBackpropInput(Geometry);

impl Kernel for Conv2DBackpropInput {
    const DEF: KernelDef =
        KernelDef::pure("tf.Conv2DBackpropInput", "The transpose of `Conv2D`: its gradient for the input.")
            .inputs(FOR_INPUT)
            .computes(DTypes::FLOATS.or(I32))
            .cost(Cost::Products(products_for_input))
            .keeps_leading_axes(2, 3);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Geometry::of(attrs, 2).map(Self)
    }

    /// `input_sizes` may be just the height and the width.
    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let image = if args[0].of_rank()? == [2.into()] {
            Image { batch: Dim::UNKNOWN, space: args[0].as_shape()?, channels: Dim::UNKNOWN }
        } else {
            self.0.image_of_shape(four_sizes(args[0])?)
        };
        Filters::InAll.input_type(&self.0, image, args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        input_gradient(cx, &self.0, &args, convolve_transposed)
    }
}

impl CudaKernel for Conv2DBackpropInput {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        let filter = &args[1];
        self.0.format.compute_channels_last(cx, &args[2], |gradient, out| {
            let window = self.0.window(out.shape(), filter.shape());
            Ok(gpu.convolve_transposed(&window, filter.shape()[3], [filter, gradient, out].map(Tensor::array))?)
        })
    }
}

/// One product gives what each pixel of `gradient` contributes through each tap, and the contributions are then added
/// where they fall. No zero of a stride or of padding is ever multiplied. It takes a band of lines at a time, so that
/// the contributions stay in the cache.
fn convolve_transposed(
    cx: &Context<'_>,
    window: &Window,
    filter: &Tensor,
    gradient: &Tensor,
    out: &mut Tensor,
) -> KernelResult<()> {
    const ELEMENTS_PER_THREAD: usize = 1 << 16;
    /// Fewer would not repay bringing the weights into the cache.
    const MIN_PIXELS: usize = 144;

    let (dtype, filters) = (filter.dtype(), filter.shape()[3]);
    let shape @ [_, patch_len] = [filters, filter.len() / filters];
    let weights = if product::can_pack(dtype) {
        product::pack(cx, filter, &[], shape, [1, filters])?
    } else {
        cx.derived(filter, "filters first", filter.shape(), |cx| transposed(cx, filter, &[3, 0, 1, 2]))?
    };
    let (line_count, line_pixels) = (window.batch * window.rows.output, window.columns.output);
    let contribute = |lines: Range<usize>, patches: &mut Tensor| {
        let (start, pixels) = (lines.start * line_pixels * filters, lines.len() * line_pixels);
        if product::can_pack(dtype) {
            let lhs = Rows::matrix(&gradient.values()[start..], pixels, filters, filters);
            let (rhs, data) = (Packed::new(cx.cpu.level(), weights.values(), shape), patches.values_mut());
            gemm::multiply(cx.cpu, &lhs, rhs, Epilogue::default(), Output { data, stride: patch_len });
            return Ok(());
        }
        with_type!([F64 f64, I32 i32], dtype, T => {
            let lhs = Rows::matrix(&gradient.values::<T>()[start..], pixels, filters, filters);
            let out = Output { data: patches.values_mut(), stride: patch_len };
            product::multiply_generic(cx.cpu, &lhs, weights.values(), [patch_len; 2], out);
            Ok(())
        })
    };
    if window.rows.is_pointwise() && window.columns.is_pointwise() {
        return contribute(0..line_count, out);
    }

    let band_pixels = MIN_PIXELS.max(ELEMENTS_PER_THREAD * cx.cpu.threads() / patch_len);
    let band = line_count.div_ceil(line_count.div_ceil(band_pixels.div_ceil(line_pixels)));
    let mut patches = cx.allocate(dtype, &[band, line_pixels, patch_len])?;
    product::clear(cx, out);
    for first in (0..line_count).step_by(band) {
        let lines = first..line_count.min(first + band);
        contribute(lines.clone(), &mut patches)?;
        with_type!([F32 f32, F64 f64, I32 i32], dtype, T => {
            let patches = patches.values::<T>();
            window.spread(cx.cpu, lines, out.values_mut::<T>(), #[inline(always)] |sums, pixel, tap| {
                let terms = &patches[pixel * patch_len + tap * window.channels..];
                sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = sum.plus(term));
            });
            Ok(())
        })?;
    }
    Ok(())
}

struct Conv3DBackpropInputV2(Geometry);

impl Kernel for Conv3DBackpropInputV2 {
    const DEF: KernelDef =
        KernelDef::pure("tf.Conv3DBackpropInputV2", "The transpose of `Conv3D`: its gradient for the input.")
            .inputs(&[Input::index("input_sizes").result_shape(), Input::main("filter"), Input::main("out_backprop")])
            .computes(DTypes::FLOATS)
            .keeps_leading_axes(2, 4);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Geometry::of(attrs, 3).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (sizes, [taps @ .., depth, filters]) = (args[0].as_shape()?, args[1].of_rank::<5>()?);
        ensure!(sizes.len() == 5, "{} must have 5 entries", args[0]);
        let image = self.0.image_of_shape(sizes.clone());
        shared_channels(image.channels, depth)?;
        check_forward_shape(args[2], &self.0.result(&image, &taps, filters)?)?;
        Ok(args[1].shaped(sizes).into())
    }

    /// As in `Conv3D`, the planes under each position of the window are channels of an image.
    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let filter = &args[1];
        self.0.format.compute_channels_last(cx, &args[2], |gradient, out| {
            product::clear(cx, out);
            if gradient.is_empty() {
                return Ok(());
            }
            let (planes, volume) = (self.0.slide(0, out.shape(), filter.shape()), self.0.window(out.shape(), filter.shape()));
            let Window { rows, columns, channels, .. } = volume;
            let window = Window { batch: out.shape()[0] * planes.output, channels: planes.taps * channels, ..volume };
            let mut stacked = cx.allocate(out.dtype(), &[window.batch, rows.input, columns.input, window.channels])?;
            let filter = planes_as_channels(cx, filter)?;
            convolve_transposed(cx, &window, &filter, gradient, &mut stacked)?;
            let plane_len = rows.input * columns.input * channels;
            with_type!(FLOATS, out.dtype(), T => {
                cx.for_rows(out.values_mut::<T>(), planes.input * plane_len, planes.taps * planes.output * plane_len, |first, volumes| {
                    let mut images = stacked.values::<T>().chunks(planes.taps * plane_len).skip(first * planes.output);
                    for volume in volumes.chunks_mut(planes.input * plane_len) {
                        for (position, image) in (0..planes.output).zip(&mut images) {
                            for tap in 0..planes.taps {
                                let plane = (position * planes.stride + tap * planes.dilation).checked_sub(planes.before);
                                let Some(sums) = plane.and_then(|plane| volume.chunks_mut(plane_len).nth(plane)) else { continue };
                                for (sums, terms) in sums.chunks_mut(channels).zip(image[tap * channels..].chunks(window.channels)) {
                                    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                                }
                            }
                        }
                    }
                });
                Ok(())
            })
        })
    }
}

struct DepthwiseConv2dNativeBackpropInput(Geometry);

impl Kernel for DepthwiseConv2dNativeBackpropInput {
    const DEF: KernelDef = KernelDef::pure(
        "tf.DepthwiseConv2dNativeBackpropInput",
        "The gradient of `DepthwiseConv2dNative` for the input.",
    )
    .inputs(FOR_INPUT)
    .computes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Geometry::of(attrs, 2).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Filters::ForEachChannel.input_type(&self.0, self.0.image_of_shape(four_sizes(args[0])?), args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        input_gradient(cx, &self.0, &args, convolve_channels_transposed)
    }
}

fn convolve_channels_transposed(
    cx: &Context<'_>,
    window: &Window,
    filter: &Tensor,
    gradient: &Tensor,
    out: &mut Tensor,
) -> KernelResult<()> {
    let (depth, multiplier) = (gradient.shape()[3], filter.shape()[3]);
    let lines = window.batch * window.rows.output;
    product::clear(cx, out);
    with_type!(FLOATS, out.dtype(), T => {
        let (filter, gradient) = (filter.values::<T>(), gradient.values::<T>());
        window.spread(cx.cpu, 0..lines, out.values_mut::<T>(), #[inline(always)] |run, pixel, first_tap| {
            let gradient = &gradient[pixel * depth..][..depth];
            for (tap, sums) in (first_tap..).zip(run.chunks_mut(window.channels)) {
                let terms = gradient.iter().zip(&filter[tap * depth..]).map(|(gradient, weight)| gradient * weight);
                if multiplier == 1 {
                    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                } else {
                    let mut terms = terms;
                    sums.iter_mut().for_each(|sum| *sum += terms.by_ref().take(multiplier).sum::<T>());
                }
            }
        });
        Ok(())
    })
}

struct Conv2DBackpropFilter(Geometry);

impl Kernel for Conv2DBackpropFilter {
    const DEF: KernelDef = KernelDef::pure("tf.Conv2DBackpropFilter", "The gradient of `Conv2D` for the filter.")
        .inputs(FOR_FILTER)
        .computes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Geometry::of(attrs, 2).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Filters::InAll.filter_type(&self.0, args)
    }

    /// The gradient is itself a convolution, in which the batch and the channels change places and `out_backprop` is
    /// the filter.
    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (input, gradient, mut out) = (&args[0], &args[2], cx.output(0)?);
        if gradient.is_empty() {
            product::clear(cx, &mut out);
            return Ok(out.into());
        }
        let axes @ [batch, rows, columns, channels] = self.0.format.to_channels_last([0, 1, 2, 3]);
        let forward = self.0.window(&axes.map(|axis| input.shape()[axis]), out.shape());
        let window = Window {
            batch: forward.channels,
            rows: forward.rows.exchanged(),
            columns: forward.columns.exchanged(),
            channels: forward.batch,
        };
        let input = transposed(cx, input, &[channels, rows, columns, batch])?;
        let gradient = transposed(cx, gradient, &[rows, columns, batch, channels])?;
        let shape = [2, 0, 1, 3].map(|axis| out.shape()[axis]);
        out = out.reshaped(&shape)?;
        convolve(cx, window, &input, &gradient, None, &mut out)?;
        Ok(transposed(cx, &out, &[1, 2, 0, 3])?.into())
    }
}

struct DepthwiseConv2dNativeBackpropFilter(Geometry);

impl Kernel for DepthwiseConv2dNativeBackpropFilter {
    const DEF: KernelDef = KernelDef::pure(
        "tf.DepthwiseConv2dNativeBackpropFilter",
        "The gradient of `DepthwiseConv2dNative` for the filter.",
    )
    .inputs(FOR_FILTER)
    .computes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Geometry::of(attrs, 2).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Filters::ForEachChannel.filter_type(&self.0, args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut out = cx.output(0)?;
        product::clear(cx, &mut out);
        if args[2].is_empty() {
            return Ok(out.into());
        }
        let (input, gradient) =
            (self.0.format.channels_last(cx, &args[0])?, self.0.format.channels_last(cx, &args[2])?);
        let (window, cpu) = (self.0.window(input.shape(), out.shape()), cx.cpu);
        let (channels, multiplier, depth) = (window.channels, out.shape()[3], gradient.shape()[3]);
        with_type!(FLOATS, out.dtype(), T => {
            let (input, gradient) = (input.values::<T>(), gradient.values::<T>());
            cx.for_rows(out.values_mut::<T>(), depth, gradient.len(), |first, taps| {
                for (tap, sums) in (first..).zip(taps.chunks_mut(depth)) {
                    cpu.vectorized(#[inline(always)] || window.for_tap(tap, #[inline(always)] |cell, pixel| {
                        let values = &input[cell * channels..][..channels];
                        add_products(sums, values, &gradient[pixel * depth..], multiplier);
                    }));
                }
            });
            Ok(())
        })?;
        Ok(out.into())
    }
}

/// Adds to each sum its gradient times the value of its channel, which has `multiplier` sums.
#[inline(always)]
fn add_products<T: Number>(sums: &mut [T], values: &[T], gradients: &[T], multiplier: usize) {
    let add = |sum: &mut T, value: T, gradient: T| *sum = sum.plus(value.times(gradient));
    if multiplier == 1 {
        sums.iter_mut().zip(values).zip(gradients).for_each(|((sum, &value), &gradient)| add(sum, value, gradient));
        return;
    }
    for ((sums, &value), gradients) in sums.chunks_mut(multiplier).zip(values).zip(gradients.chunks(multiplier)) {
        sums.iter_mut().zip(gradients).for_each(|(sum, &gradient)| add(sum, value, gradient));
    }
}

/// The products for each element of the input's gradient: each pixel of the output's gradient meets every weight once.
fn products_for_input(operands: &[&[usize]], result: &[usize]) -> usize {
    let len = |shape: &[usize]| shape.iter().product::<usize>();
    let pixels: usize = operands[2].iter().rev().skip(1).product();
    len(operands[1]).saturating_mul(pixels) / len(result)
}
