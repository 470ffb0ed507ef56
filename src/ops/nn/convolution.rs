//! Two-dimensional convolution.

use chainrt_kernels::depthwise;
use chainrt_kernels::gemm::{self, Epilogue, Output, Packed, Rows};
use chainrt_kernels::window::Window;

use super::geometry::Geometry;
use crate::ops::arrays::padded;
use crate::ops::prelude::*;
use crate::ops::product;

pub(super) const KERNELS: &[Entry] = &[entry::<Conv2D>(), entry::<DepthwiseConv2dNative>()];

const OPERANDS: &[Input] = &[Input::main("input"), Input::main("filter")];

struct Conv2D(Geometry);

impl Kernel for Conv2D {
    const DEF: KernelDef =
        KernelDef::pure("tf.Conv2D", "Convolves images; in groups if the filter is shallower than they are.")
            .inputs(OPERANDS)
            .computes(DTypes::FLOATS.or(DTypes::INDICES));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Geometry::of(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (input, filter) = (args[0], args[1]);
        let ([.., channels], [rows, columns, depth, filters]) = (self.0.image(input)?, filter.of_rank()?);
        if let (Some(channels), Some(depth), Some(filters)) = (channels.get(), depth.get(), filters.get()) {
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
        self.0.result(input, [rows, columns], filters)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let filter = &args[1];
        self.0.format.compute_channels_last(cx, &args[0], |input, out| {
            let window = self.0.window(input, [filter.shape()[0], filter.shape()[1]]);
            if filter.shape()[2] == 1 && window.channels > 1 {
                convolve_channels(cx, &window, input, filter, out)
            } else {
                convolve(cx, window, input, filter, out)
            }
        })
    }
}

/// A product for each group of channels.
fn convolve(
    cx: &Context<'_>,
    mut window: Window,
    input: &Tensor,
    filter: &Tensor,
    out: &mut Tensor,
) -> KernelResult<()> {
    let input = materialise_padding(cx, &mut window, input)?;
    let (group_channels, filters) = (filter.shape()[2], filter.shape()[3]);
    let groups = window.channels / group_channels;
    let shape @ [_, group_filters] = [filter.len() / filters, filters / groups];
    let channels = |group: usize| group * group_channels..(group + 1) * group_channels;
    if input.dtype() == DType::F32 {
        let packed = product::pack(cx, filter, groups, group_filters, shape, [filters, 1])?;
        for (group, weights) in packed.values().chunks(packed.len() / groups).enumerate() {
            let (lhs, rhs) =
                (Rows::patches(input.values(), &window, channels(group)), Packed::new(cx.cpu.level(), weights, shape));
            gemm::multiply(
                cx.cpu,
                &lhs,
                rhs,
                Epilogue::default(),
                Output { data: &mut out.values_mut()[group * group_filters..], stride: filters },
            );
        }
        return Ok(());
    }
    with_type!(REALS, input.dtype(), T => {
        for group in 0..groups {
            let (lhs, first) = (Rows::patches(input.values::<T>(), &window, channels(group)), group * group_filters);
            let out = Output { data: &mut out.values_mut()[first..], stride: filters };
            product::multiply_generic(cx.cpu, &lhs, &filter.values()[first..], [group_filters, filters], out);
        }
        Ok(())
    })
}

/// With the zeros really there, every patch is the same pattern of offsets, and the product needs no border cases.
fn materialise_padding(cx: &Context<'_>, window: &mut Window, input: &Tensor) -> KernelResult<Tensor> {
    let [rows, columns] = [&mut window.rows, &mut window.columns].map(|slide| {
        let sides = [slide.before, slide.after()];
        (slide.input, slide.before) = (sides[0] + slide.input + sides[1], 0);
        sides
    });
    padded(cx, input, &[[0, 0], rows, columns, [0, 0]], None)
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
    let multiplier = depth / window.channels;
    if input.dtype() == DType::F32 && multiplier == 1 {
        depthwise::convolve(cx.cpu, window, input.values(), filter.values(), out.values_mut());
        return Ok(());
    }
    with_type!(REALS, input.dtype(), T => {
        let filter = filter.values::<T>();
        let add = |sums: &mut [T], cell: &[T], tap: usize| {
            for ((sums, weights), &value) in sums.chunks_mut(multiplier).zip(filter[tap * depth..].chunks(multiplier)).zip(cell) {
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
            .computes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Geometry::of(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (input, filter) = (args[0], args[1]);
        let ([.., channels], [rows, columns, depth, multiplier]) = (self.0.image(input)?, filter.of_rank()?);
        let Some(channels) = channels.merge(depth) else {
            bail!("the {channels} channels of {input} do not match the depth {depth} of {filter}")
        };
        self.0.result(input, [rows, columns], channels * multiplier)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let filter = &args[1];
        self.0.format.compute_channels_last(cx, &args[0], |input, out| {
            convolve_channels(cx, &self.0.window(input, [filter.shape()[0], filter.shape()[1]]), input, filter, out)
        })
    }
}
