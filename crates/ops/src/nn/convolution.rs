//! Convolution.

use chainrt_kernels::depthwise;
use chainrt_kernels::gemm::{self, Epilogue, Output, Packed, Rows};
use chainrt_kernels::window::Window;

use super::fusion::Fusion;
use super::geometry::{DataFormat, Geometry};
use crate::arrays::{copy_strided, padded, strides, transposed};
use crate::matmul::product::{self, BatchAxis};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    cuda_entry::<Conv2D>(),
    cuda_entry::<Conv3D>(),
    cuda_entry::<DepthwiseConv2dNative>(),
    cuda_entry::<FusedConv2D>(),
];

const OPERANDS: &[Input] = &[Input::main("input"), Input::main("filter")];

/// An element of the result sums one filter, and the filters lie along the last axis of operand 1.
const COST: Cost = Cost::Products(|operands, _| operands[1].iter().rev().skip(1).product());

fn primitive(geometry: &Geometry, args: &[Fact<'_>], is_depthwise: bool) -> Option<Primitive> {
    let motions = geometry.motions[..].try_into().ok()?;
    let applies = geometry.format == DataFormat::ChannelsLast && [args[0].rank().ok()?, args[1].rank().ok()?] == [4, 4];
    applies.then_some(Primitive::Convolution { motions, is_depthwise })
}

struct Conv2D(Geometry);

impl Kernel for Conv2D {
    const DEF: KernelDef =
        KernelDef::pure("tf.Conv2D", "Convolves images; in groups if the filter is shallower than they are.")
            .inputs(OPERANDS)
            .computes(DTypes::FLOATS.or(DTypes::INDICES))
            .cost(COST)
            .planned_alone()
            .keeps_leading_axes(0, 3);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Geometry::of(attrs, 2).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        grouped_type(&self.0, args[0], args[1])
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let filter = &args[1];
        self.0.format.compute_channels_last(cx, &args[0], |input, out| {
            let window = self.0.window(input.shape(), filter.shape());
            if filter.shape()[2] == 1 && window.channels > 1 {
                convolve_channels(cx, &window, input, filter, out)
            } else {
                convolve(cx, window, input, filter, None, out)
            }
        })
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        primitive(&self.0, args, false)
    }
}

impl CudaKernel for Conv2D {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;
}

pub(super) fn grouped_type(geometry: &Geometry, input: Fact<'_>, filter: Fact<'_>) -> Types {
    let (image, [rows, columns, depth, filters]) = (geometry.image(input)?, filter.of_rank()?);
    if let (Some(channels), Some(depth), Some(filters)) = (image.channels.get(), depth.get(), filters.get()) {
        ensure!(
            channels > 0 && channels.is_multiple_of(depth),
            "the {channels} channels of {input} are not a multiple of the depth {depth} of {filter}"
        );
        let groups = channels / depth;
        ensure!(
            filters.is_multiple_of(groups),
            "the {filters} filters of {filter} do not divide among the {groups} groups of {input}"
        );
    }
    Ok(input.shaped(geometry.result(&image, &[rows, columns], filters)?).into())
}

/// A product for each group of channels. Only `f32` on a CPU can have an epilogue.
pub(super) fn convolve(
    cx: &Context<'_>,
    mut window: Window,
    input: &Tensor,
    filter: &Tensor,
    epilogue: Option<Epilogue<'_>>,
    out: &mut Tensor,
) -> KernelResult<()> {
    let (group_channels, filters) = (filter.shape()[2], filter.shape()[3]);
    if let Some(gpu) = cx.gpu() {
        return Ok(gpu.convolve(&window, [group_channels, filters], [input, filter, out].map(Tensor::array))?);
    }
    let (groups, depth) = (window.channels / group_channels, filter.len() / filters);
    if product::can_pack(input.dtype()) {
        let packed = pack_groups(cx, filter, [depth, filters], [filters, 1], groups)?;
        let weights = (packed.values(), groups);
        return convolve_packed(cx, window, input.values(), weights, epilogue.unwrap_or_default(), out.values_mut());
    }
    let [rows, columns] = take_padding(&mut window);
    let (input, group_filters) = (padded(cx, input, &[[0, 0], rows, columns, [0, 0]], None)?, filters / groups);
    let channels = |group: usize| group * group_channels..(group + 1) * group_channels;
    with_type!(REALS, input.dtype(), T => {
        for group in 0..groups {
            let (lhs, first) = (Rows::patches(input.values::<T>(), &window, channels(group)), group * group_filters);
            let out = Output { data: &mut out.values_mut()[first..], stride: filters };
            product::multiply_generic(cx.cpu, &lhs, &filter.values()[first..], [group_filters, filters], out);
        }
        Ok(())
    })
}

/// The weights for [`convolve_packed`], from a matrix whose columns are shared out among the groups.
pub fn pack_groups(
    cx: &Context<'_>,
    filter: &Tensor,
    [depth, filters]: [usize; 2],
    strides: [usize; 2],
    groups: usize,
) -> KernelResult<Tensor> {
    let along_groups = [BatchAxis { size: groups, strides: [0, filters / groups * strides[1], 0] }];
    product::pack(cx, filter, &along_groups[..usize::from(groups > 1)], [depth, filters / groups], strides)
}

/// [`convolve`] for `f32` on a CPU. The result is not empty.
pub fn convolve_packed(
    cx: &Context<'_>,
    mut window: Window,
    input: &[f32],
    (packed, groups): (&[f32], usize),
    epilogue: Epilogue<'_>,
    out: &mut [f32],
) -> KernelResult<()> {
    let padded = apply_padding(cx, &mut window, input)?;
    let (input, filters) = (padded.as_ref().map_or(input, Tensor::values), out.len() / window.output_pixels());
    let [channels, own] = [window.channels, filters].map(|count| count / groups);
    let shape = [window.rows.taps * window.columns.taps * channels, own];
    for (group, weights) in packed.chunks(packed.len() / groups).enumerate() {
        let (lhs, first) = (Rows::patches(input, &window, group * channels..(group + 1) * channels), group * own);
        let (rhs, out) =
            (Packed::new(cx.cpu.level(), weights, shape), Output { data: &mut out[first..], stride: filters });
        gemm::multiply(cx.cpu, &lhs, rhs, epilogue.for_columns(first..first + own), out);
    }
    Ok(())
}

/// The input with its padding, if it has any. The window becomes one over that.
pub fn apply_padding(cx: &Context<'_>, window: &mut Window, input: &[f32]) -> KernelResult<Option<Tensor>> {
    let (bare, sides) = (*window, take_padding(window));
    (sides != [[0, 0]; 2]).then(|| with_zeros(cx, input, &bare, window)).transpose()
}

/// Makes the window one over an input that has its padding, and gives that for the rows and the columns. With the zeros
/// really there, every patch is the same pattern of offsets, and the product needs no border cases.
fn take_padding(window: &mut Window) -> [[usize; 2]; 2] {
    [&mut window.rows, &mut window.columns].map(|slide| {
        let sides = [slide.before, slide.after()];
        (slide.input, slide.before) = (sides[0] + slide.input + sides[1], 0);
        sides
    })
}

/// The input of the window `bare`, as that of the window `padded`.
fn with_zeros(cx: &Context<'_>, input: &[f32], bare: &Window, padded: &Window) -> KernelResult<Tensor> {
    let mut out = cx.allocate(DType::F32, &[padded.batch, padded.rows.input, padded.columns.input, padded.channels])?;
    let [left, real_len, line_len] =
        [bare.columns.before, bare.columns.input, padded.columns.input].map(|pixels| pixels * bare.channels);
    cx.for_rows(out.values_mut::<f32>(), line_len, line_len / 2, |first, lines| {
        for (index, line) in (first..).zip(lines.chunks_mut(line_len)) {
            let (image, y) = (index / padded.rows.input, (index % padded.rows.input).wrapping_sub(bare.rows.before));
            if y >= bare.rows.input {
                line.fill(0.0);
                continue;
            }
            line[..left].fill(0.0);
            line[left..][..real_len].copy_from_slice(&input[(image * bare.rows.input + y) * real_len..][..real_len]);
            line[left + real_len..].fill(0.0);
        }
    });
    Ok(out)
}

/// Each input channel has filters of its own, as many as the output has channels for it.
fn convolve_channels(
    cx: &Context<'_>,
    window: &Window,
    input: &Tensor,
    filter: &Tensor,
    out: &mut Tensor,
) -> KernelResult<()> {
    let depth = out.shape()[3];
    if let Some(gpu) = cx.gpu() {
        return Ok(gpu.convolve(window, [1, depth], [input, filter, out].map(Tensor::array))?);
    }
    let multiplier = depth / window.channels;
    if input.dtype() == DType::F32 && multiplier == 1 && depthwise::fits(window) {
        let source = depthwise::Source::Images(input.values());
        let (filter, epilogue) = (filter.values(), Epilogue::default());
        depthwise::Convolution { window, source, filter, epilogue }.write(cx.cpu, out.values_mut(), None);
        return Ok(());
    }
    with_type!(REALS, input.dtype(), T => {
        let filter = filter.values::<T>();
        let add = |sums: &mut [T], cell: &[T], tap: usize| {
            let weights = filter[tap * depth..].chunks(multiplier);
            for ((sums, weights), &value) in sums.chunks_mut(multiplier).zip(weights).zip(cell) {
                sums.iter_mut().zip(weights).for_each(|(sum, &weight)| *sum = sum.plus(value.times(weight)));
            }
        };
        window.accumulate(cx.cpu, input.values(), out.values_mut(), T::ZERO, add, |_, _| ());
        Ok(())
    })
}

struct DepthwiseConv2dNative(Geometry);

impl Kernel for DepthwiseConv2dNative {
    const DEF: KernelDef =
        KernelDef::pure("tf.DepthwiseConv2dNative", "Convolves each channel with filters of its own.")
            .inputs(OPERANDS)
            .computes(DTypes::FLOATS)
            .cost(Cost::Products(|operands, _| operands[1].iter().take(2).product()))
            .keeps_leading_axes(0, 3);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Geometry::of(attrs, 2).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (image, [rows, columns, depth, multiplier]) = (self.0.image(args[0])?, args[1].of_rank()?);
        let channels = shared_channels(image.channels, depth)?;
        Ok(args[0].shaped(self.0.result(&image, &[rows, columns], channels * multiplier)?).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let filter = &args[1];
        self.0.format.compute_channels_last(cx, &args[0], |input, out| {
            convolve_channels(cx, &self.0.window(input.shape(), filter.shape()), input, filter, out)
        })
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        primitive(&self.0, args, true)
    }
}

impl CudaKernel for DepthwiseConv2dNative {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;
}

/// The channels of the input of a convolution that has no groups, which are also the filter's depth.
pub(super) fn shared_channels(channels: Dim, depth: Dim) -> KernelResult<Dim> {
    channels.merge(depth).ok_or_else(|| {
        KernelError::new(format!("the input has {channels} channels, but the filter has the depth {depth}"))
    })
}

struct FusedConv2D {
    geometry: Geometry,
    fusion: Fusion,
}

impl Kernel for FusedConv2D {
    const DEF: KernelDef =
        KernelDef::pure("tf._FusedConv2D", "`Conv2D`, then a bias or a batch normalization, then an activation.")
            .inputs(&[Input::main("input"), Input::main("filter"), Input::main("args").list()])
            .computes(DTypes::FLOATS)
            .cost(COST)
            .keeps_leading_axes(0, 3);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.choice("filter_format", &[("HWIO", ())], true)?;
        Ok(Self { geometry: Geometry::of(attrs, 2)?, fusion: Fusion::after_convolution(attrs)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [_, _, _, filters] = args[1].of_rank()?;
        self.fusion.check(args, filters)?;
        grouped_type(&self.geometry, args[0], args[1])
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        self.geometry.format.compute_channels_last(cx, &args[0], |input, out| {
            let window = self.geometry.window(input.shape(), args[1].shape());
            convolve(cx, window, input, &args[1], self.fusion.epilogue(&args), out)?;
            self.fusion.finish(cx, &args, out)
        })
    }
}

impl CudaKernel for FusedConv2D {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;
}

/// The filter of a convolution of volumes, as that of one of images.
pub(super) fn planes_as_channels(cx: &Context<'_>, filter: &Tensor) -> KernelResult<Tensor> {
    let shape = filter.shape();
    let moved = cx.derived(filter, "planes as channels", shape, |cx| transposed(cx, filter, &[1, 2, 0, 3, 4]))?;
    Ok(moved.reshaped(&[shape[1], shape[2], shape[0] * shape[3], shape[4]])?)
}

struct Conv3D(Geometry);

impl Kernel for Conv3D {
    const DEF: KernelDef = KernelDef::pure("tf.Conv3D", "Convolves volumes.")
        .inputs(OPERANDS)
        .computes(DTypes::FLOATS)
        .cost(COST)
        .keeps_leading_axes(0, 4);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Geometry::of(attrs, 3).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (image, [taps @ .., depth, filters]) = (self.0.image(args[0])?, args[1].of_rank::<5>()?);
        ensure!(shared_channels(image.channels, depth)? != 0.into(), "{} has no channels", args[0]);
        Ok(args[0].shaped(self.0.result(&image, &taps, filters)?).into())
    }

    /// The planes under each position of the window are stacked as channels, which leaves a convolution of images.
    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let filter = &args[1];
        self.0.format.compute_channels_last(cx, &args[0], |input, out| {
            let [planes, mut rows, mut columns] =
                [0, 1, 2].map(|axis| self.0.slide(axis, input.shape(), filter.shape()));
            let [first, second, third] = [planes, rows, columns].map(|slide| [slide.before, slide.after()]);
            let input = padded(cx, input, &[[0, 0], first, second, third, [0, 0]], None)?;
            let (shape, steps) = (input.shape(), strides(input.shape()));
            (rows.input, rows.before, columns.input, columns.before) = (shape[2], 0, shape[3], 0);
            // A step that is never taken may be too long to compute.
            let along_planes = |count: usize, step: usize| (count, if count > 1 { step * steps[1] } else { 0 });
            let walk = [
                (shape[0], steps[0]),
                along_planes(planes.output, planes.stride),
                (rows.input * columns.input, steps[3]),
                along_planes(planes.taps, planes.dilation),
                (shape[4], 1),
            ];
            let mut stacked = cx.allocate(input.dtype(), &walk.map(|axis| axis.0))?;
            copy_strided(cx, &input, 0, walk.into_iter().map(|(size, step)| (size, step as isize)), &mut stacked)?;

            let window = Window { batch: shape[0] * planes.output, rows, columns, channels: planes.taps * shape[4] };
            convolve(cx, window, &stacked, &planes_as_channels(cx, filter)?, None, out)
        })
    }
}

impl CudaKernel for Conv3D {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;
}
