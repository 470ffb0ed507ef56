//! Pooling.

use chainrt_kernels::cuda::{Fold, Pooling};
use chainrt_kernels::reduce::{self, Reducer};
use chainrt_kernels::window::{Slide, Window};

use super::geometry::{DataFormat, Geometry, Image};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    cuda_entry::<AvgPool>(),
    cuda_entry::<AvgPool3D>(),
    cuda_entry::<MaxPool>(),
    cuda_entry::<MaxPool3D>(),
    cuda_entry::<MaxPoolV2>(),
];

/// Fills the last tensor from the first, through a window.
type Pass = fn(&Context<'_>, &Window, &Tensor, &mut Tensor) -> KernelResult<()>;

/// A window that pools in space.
pub(super) struct Pool {
    pub geometry: Geometry,
    taps: Shape,
}

impl Pool {
    pub fn of(attrs: &Attrs, spatial_axes: usize) -> KernelResult<Self> {
        let geometry = Geometry::of(attrs, spatial_axes)?;
        let taps = geometry.in_space("ksize", &attrs.get::<Vec<i64>>("ksize")?)?;
        Self::new(geometry, taps)
    }

    /// Reads the attributes of a pooling op that has no explicit padding.
    pub fn with_named_padding(attrs: &Attrs, spatial_axes: usize) -> KernelResult<Self> {
        attrs.choice("padding", &[("SAME", ()), ("VALID", ())], false)?;
        Self::of(attrs, spatial_axes)
    }

    fn new(geometry: Geometry, taps: Shape) -> KernelResult<Self> {
        for (padding, &taps) in geometry.explicit_paddings().zip(&taps) {
            ensure!(
                padding.iter().all(|&cells| cells < taps),
                "the padding {} must be smaller than the window's size {taps}",
                Bracketed(&padding)
            );
        }
        Ok(Self { geometry, taps })
    }

    pub fn result(&self, image: &Image) -> KernelResult<Dims> {
        self.geometry.result(image, Dim::from_sizes(&self.taps), image.channels)
    }

    /// Over images that have their channels last.
    pub fn window(&self, images: &Tensor) -> Window {
        self.geometry.window(images.shape(), &self.taps)
    }

    /// Maxima and means are separable, so a volume is pooled within its planes and then across them.
    fn apply(&self, cx: &Context<'_>, input: &Tensor, pass: Pass) -> Tensors {
        self.geometry.format.compute_channels_last(cx, input, |input, out| {
            let window = self.window(input);
            if self.taps.len() == 2 {
                return pass(cx, &window, input, out);
            }
            let plane_len = out.shape()[2..].iter().product();
            let mut planes = cx.allocate(input.dtype(), &[window.batch, plane_len])?;
            pass(cx, &window, input, &mut planes)?;
            let rows = self.geometry.slide(0, input.shape(), &self.taps);
            pass(
                cx,
                &Window { batch: input.shape()[0], rows, columns: Slide::STILL, channels: plane_len },
                &planes,
                out,
            )
        })
    }
}

fn maxima(cx: &Context<'_>, window: &Window, input: &Tensor, out: &mut Tensor) -> KernelResult<()> {
    if let Some(gpu) = cx.gpu() {
        return Ok(gpu.pool(Pooling::Max, window, input.array(), out.array())?);
    }
    if input.dtype() == DType::F32 && window.channels.is_multiple_of(16) {
        window.maxima(cx.cpu, input.values(), f32::LOWEST, out.values_mut());
        return Ok(());
    }
    with_type!(REALS, input.dtype(), T => {
        let add = |greatest: &mut [T], cell: &[T], _| {
            greatest.iter_mut().zip(cell).for_each(|(a, &b)| *a = b.greater_of(*a));
        };
        window.accumulate(cx.cpu, input.values(), out.values_mut(), T::LOWEST, add, |_, _| ());
        Ok(())
    })
}

fn means(cx: &Context<'_>, window: &Window, input: &Tensor, out: &mut Tensor) -> KernelResult<()> {
    if let Some(gpu) = cx.gpu() {
        return Ok(gpu.pool(Pooling::Mean, window, input.array(), out.array())?);
    }
    with_type!(FLOATS, input.dtype(), T => {
        let add = |sums: &mut [T], cell: &[T], _| sums.iter_mut().zip(cell).for_each(|(sum, value)| *sum += value);
        let divide = |sums: &mut [T], count: usize| sums.iter_mut().for_each(|sum| *sum /= count as T);
        window.accumulate(cx.cpu, input.values(), out.values_mut(), 0.0, add, divide);
        Ok(())
    })
}

/// Defines ops that pool in space alone, each with its number of spatial axes, its pass and a summary.
macro_rules! pools {
    ($($name:ident($input:literal) $spatial_axes:literal, $pass:ident, $summary:literal;)*) => {$(
        struct $name(Pool);

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[Input::main($input)])
                .computes(DTypes::FLOATS);

            fn create(attrs: &Attrs) -> KernelResult<Self> {
                Pool::with_named_padding(attrs, $spatial_axes).map(Self)
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                Ok(args[0].shaped(self.0.result(&self.0.geometry.image(args[0])?)?).into())
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                self.0.apply(cx, &args[0], $pass)
            }

            fn mapped_axis(&self, _: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
                (query.of(0)?.axis == 0).then_some(0)
            }
        }

        impl CudaKernel for $name {
            const CUDA_DTYPES: DTypes = CUDA_FLOATS;
        }
    )*};
}

pools! {
    AvgPool("value") 2, means, "The mean of the real cells in each window.";
    AvgPool3D("input") 3, means, "The mean of the real cells in each window of a volume.";
    MaxPool3D("input") 3, maxima, "The greatest value in each window of a volume.";
}

struct MaxPool {
    space: Pool,
    /// How many neighbouring channels are pooled. If more than one, nothing is pooled in space.
    channels: usize,
}

impl MaxPool {
    fn new(geometry: Geometry, ksize: &[i64], strides: &[i64]) -> KernelResult<Self> {
        let (sizes, strides) = (geometry.per_axis("ksize", ksize)?, geometry.per_axis("strides", strides)?);
        ensure!(sizes[0] == 1 && strides[0] == 1, "ksize and strides must be 1 along the batch");
        let (taps, channels) = (&sizes[1..3], sizes[3]);
        ensure!(
            (channels == 1 && strides[3] == 1) || (sizes == strides && taps == [1, 1]),
            "pooling over channels needs strides equal to ksize, and cannot be combined with pooling in space"
        );
        Ok(Self { space: Pool::new(geometry.with_strides(&strides[1..3]), taps.into())?, channels })
    }
}

impl Kernel for MaxPool {
    const DEF: KernelDef = KernelDef::pure("tf.MaxPool", "The greatest value in each window.")
        .inputs(&[Input::main("input")])
        .computes(DTypes::REALS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let (ksize, strides): (Vec<i64>, Vec<i64>) = (attrs.get("ksize")?, attrs.get("strides")?);
        Self::new(Geometry::without_strides(attrs, 2)?, &ksize, &strides)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (mut image, pooled) = (self.space.geometry.image(args[0])?, self.channels);
        ensure!(
            image.channels.map(|channels| channels % pooled).may_be(0),
            "the channels of {} are not a multiple of the window's {pooled}",
            args[0]
        );
        image.channels = image.channels.map(|channels| channels / pooled);
        Ok(args[0].shaped(self.space.result(&image)?).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        if self.channels == 1 {
            return self.space.apply(cx, &args[0], maxima);
        }
        self.space.geometry.format.compute_channels_last(cx, &args[0], |input, out| {
            if let Some(gpu) = cx.gpu() {
                return Ok(gpu.reduce(Fold::Max, [out.len(), self.channels, 1], input.array(), out.array())?);
            }
            with_type!(REALS, input.dtype(), T => {
                let greatest = Reducer { identity: T::LOWEST, lift: |value: T| value, combine: T::greater_of };
                reduce::reduce(cx.cpu, input.values(), [self.channels, 1], greatest, |value| value, out.values_mut());
                Ok(())
            })
        })
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        let Pool { geometry, taps, .. } = &self.space;
        let applies = self.channels == 1 && geometry.format == DataFormat::ChannelsLast && args[0].rank().is_ok();
        applies.then_some(Primitive::MaxPool {
            motions: geometry.motions[..].try_into().ok()?,
            taps: taps[..].try_into().ok()?,
        })
    }

    fn mapped_axis(&self, _: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        (query.of(0)?.axis == 0).then_some(0)
    }
}

impl CudaKernel for MaxPool {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;
}

struct MaxPoolV2(Geometry);

impl MaxPoolV2 {
    fn with_operands(&self, args: &[Fact<'_>]) -> KernelResult<MaxPool> {
        MaxPool::new(self.0.clone(), &args[1].vector()?, &args[2].vector()?)
    }
}

impl Kernel for MaxPoolV2 {
    const DEF: KernelDef =
        KernelDef::pure("tf.MaxPoolV2", "As `MaxPool`, with the window and the strides as operands.")
            .inputs(&[Input::main("input"), Input::index("ksize"), Input::index("strides")])
            .computes(DTypes::REALS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Geometry::without_strides(attrs, 2).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        if args[1..].iter().any(|operand| operand.value().is_err()) {
            let batch = self.0.image(args[0])?.batch;
            return Ok(args[0].shaped([batch, Dim::UNKNOWN, Dim::UNKNOWN, Dim::UNKNOWN]).into());
        }
        self.with_operands(args)?.shapes(args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let pool = self.with_operands(&args.facts())?;
        pool.cpu(cx, args)
    }

    fn mapped_axis(&self, _: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        (query.of(0)?.axis == 0).then_some(0)
    }
}

impl CudaKernel for MaxPoolV2 {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;
}
