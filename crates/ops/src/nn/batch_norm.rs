//! Batch normalization, and its gradient.

use chainrt_core::kernel::Normalization;
use chainrt_kernels::cuda::Fold;
use chainrt_kernels::scalar::Binary;

use super::channels::Channels;
use super::geometry::DataFormat;
use crate::arrays::around;
use crate::elementwise::cuda::combine;
use crate::matmul::product;
use crate::prelude::*;
use crate::reductions::Reduction;

pub(super) const KERNELS: &[Entry] = &[
    cuda_entry::<FusedBatchNorm>(),
    entry::<FusedBatchNormGradV3>(),
    cuda_entry::<FusedBatchNormV2>(),
    cuda_entry::<FusedBatchNormV3>(),
];

const F32: DTypes = DTypes::of(&[DType::F32]);

const OUTPUTS: &[Output] = &[
    Output::one("y"),
    Output::one("batch_mean"),
    Output::one("batch_variance"),
    Output::one("reserve_space_1"),
    Output::one("reserve_space_2"),
    Output::one("reserve_space_3"),
];

struct BatchNorm {
    format: DataFormat,
    epsilon: f32,
    is_training: bool,
    /// The share of this batch's moments in the running ones.
    blend: f32,
}

impl BatchNorm {
    fn of(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self {
            format: DataFormat::of(attrs)?,
            epsilon: attrs.get_or("epsilon", 1e-4)?,
            is_training: attrs.get_or("is_training", true)?,
            blend: attrs.get_or("exponential_avg_factor", 1.0)?,
        })
    }

    /// The type of a number for each channel of `x`, which each of `vectors` must have.
    fn vector_type(&self, x: Fact<'_>, vectors: &[Fact<'_>]) -> KernelResult<TensorType> {
        let mut channels = Dim::UNKNOWN;
        if let Ok(dims) = x.dims() {
            ensure!(matches!(dims.len(), 4 | 5), "{x} must have rank 4 or 5");
            channels = dims[self.format.channel_axis(dims.len())];
        }
        for vector in vectors {
            let Some(merged) = channels.merge(vector.of_rank::<1>()?[0]) else {
                bail!("{vector} does not match the {channels} channels of {x}")
            };
            channels = merged;
        }
        Ok(TensorType::new(DType::F32, [channels]))
    }

    /// After `y` come the running moments, then those that were used, then a result that only a GPU fills.
    fn result_types(&self, args: &[Fact<'_>]) -> KernelResult<[TensorType; 6]> {
        let (used, unused) = args[1..].split_at(if self.is_training && self.blend == 1.0 { 2 } else { 4 });
        unused.iter().try_for_each(|vector| vector.of_rank::<1>().map(drop))?;
        let moment = self.vector_type(args[0], used)?;
        Ok([args[0].to_type(), moment.clone(), moment.clone(), moment.clone(), moment, TensorType::new(DType::F32, [])])
    }

    fn results(&self, cx: &Context<'_>, mut args: Args<'_>) -> KernelResult<[Tensor; 6]> {
        let mut y = cx.writable(args.take(0))?;
        let (channels, given) = (Channels::of(&y, self.format), [args.take(3), args.take(4)]);
        let ([mean, variance], [running_mean, running_variance]) =
            if self.is_training { self.moments(cx, y.values(), channels, &given)? } else { (given.clone(), given) };
        let (scales, variances) = (args[1].values::<f32>(), variance.values::<f32>());
        let factors = channels.vector(cx, |at| scales[at] / (variances[at] + self.epsilon).sqrt())?;
        channels.normalize::<f32>(cx, y.values_mut(), [mean.values(), factors.values(), args[2].values()]);
        Ok([y, running_mean, running_variance, mean, variance, cx.scalar(0_f32)?])
    }

    /// The batch's mean and biased variance; and the running mean and unbiased variance.
    fn moments(
        &self,
        cx: &Context<'_>,
        x: &[f32],
        channels: Channels,
        given: &[Tensor; 2],
    ) -> KernelResult<([Tensor; 2], [Tensor; 2])> {
        let count = (x.len() / channels.count.max(1)) as f64;
        let zeros = channels.vector(cx, |_| 0_f32)?;
        let mean = channels.sums(cx, [x, x], zeros.values(), count.recip(), |x, _| x)?;
        let variance = channels.sums(cx, [x, x], mean.values(), count.recip(), |deviation, _| deviation * deviation)?;
        let running = |moment: &Tensor, earlier: &Tensor, correction: f64| {
            channels.vector(cx, |at| {
                let kept = if self.blend == 1.0 { 0.0 } else { (1.0 - self.blend) * earlier.values::<f32>()[at] };
                kept + self.blend * correction as f32 * moment.values::<f32>()[at]
            })
        };
        let running = [running(&mean, &given[0], 1.0)?, running(&variance, &given[1], count / (count - 1.0).max(1.0))?];
        Ok(([mean, variance], running))
    }

    fn results_on_gpu(&self, cx: &Context<'_>, gpu: Cuda<'_>, mut args: Args<'_>) -> KernelResult<[Tensor; 6]> {
        let (y, overwritten) = cx.output_over(&mut args, &[0])?;
        let (shape, given) = (around(y.shape(), self.format.channel_axis(y.rank())), [args.take(3), args.take(4)]);
        let x = if overwritten.is_some() { &y } else { &args[0] };
        let ([mean, variance], [running_mean, running_variance]) =
            if self.is_training { self.moments_on_gpu(cx, gpu, x, shape, &given)? } else { (given.clone(), given) };
        let vectors = [&args[1], &args[2], &mean, &variance].map(Tensor::array);
        gpu.normalize(shape, x.array(), vectors, self.epsilon, y.array())?;
        Ok([y, running_mean, running_variance, mean, variance, cx.constant(0.0)?])
    }

    /// As [`Self::moments`]. The channels are the middle of `shape`.
    fn moments_on_gpu(
        &self,
        cx: &Context<'_>,
        gpu: Cuda<'_>,
        x: &Tensor,
        shape @ [outer, channels, inner]: [usize; 3],
        given: &[Tensor; 2],
    ) -> KernelResult<([Tensor; 2], [Tensor; 2])> {
        let mean_of = |values: &Tensor| {
            let means = cx.allocate(DType::F32, &[channels])?;
            Reduction::new(cx, values, &[true, false, true])?.on_gpu(gpu, Fold::Mean, &means).map(|()| means)
        };
        let scaled = |vector: &Tensor, factor: f32| {
            let product = cx.allocate(DType::F32, &[channels])?;
            combine(gpu, Binary::Mul, [vector, &cx.constant(factor)?], &product).map(|()| product)
        };
        let running = |moment: &Tensor, earlier: &Tensor, correction: f32| -> KernelResult<Tensor> {
            let blend = scaled(moment, self.blend * correction)?;
            if self.blend != 1.0 {
                combine(gpu, Binary::Add, [&scaled(earlier, 1.0 - self.blend)?, &blend], &blend)?;
            }
            Ok(blend)
        };
        let (x, squares) = (cx.cast(x, DType::F32)?.reshaped(&shape)?, cx.allocate(DType::F32, &shape)?);
        let mean = mean_of(&x)?;
        combine(gpu, Binary::SquaredDifference, [&x, &mean.clone().reshaped(&[channels, 1])?], &squares)?;
        let (variance, count) = (mean_of(&squares)?, (outer * inner) as f32);
        let running = [running(&mean, &given[0], 1.0)?, running(&variance, &given[1], count / (count - 1.0).max(1.0))?];
        Ok(([mean, variance], running))
    }
}

/// Defines the versions, each with its dtypes, its number of results and a summary.
macro_rules! versions {
    ($($name:ident $dtypes:expr, $results:literal, $summary:literal;)*) => {$(
        struct $name(BatchNorm);

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .inputs(&[
                    Input::main("x"),
                    Input::of("scale", F32),
                    Input::of("offset", F32),
                    Input::of("mean", F32),
                    Input::of("variance", F32),
                ])
                .outputs(OUTPUTS.split_at($results).0)
                .computes($dtypes);

            fn create(attrs: &Attrs) -> KernelResult<Self> {
                BatchNorm::of(attrs).map(Self)
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                Ok(self.0.result_types(args)?.into_iter().take($results).collect())
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                Ok(self.0.results(cx, args)?.into_iter().take($results).collect())
            }

            fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
                let BatchNorm { format, epsilon, is_training, .. } = self.0;
                let axis = format.channel_axis(args[0].of_rank_at_least(4).ok()?.len());
                Some(Primitive::Normalize(Normalization { axis, epsilon, uses_own_moments: is_training }))
            }
        }

        impl CudaKernel for $name {
            const CUDA_DTYPES: DTypes = CUDA_FLOATS;

            fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
                Ok(self.0.results_on_gpu(cx, gpu, args)?.into_iter().take($results).collect())
            }
        }
    )*};
}

versions! {
    FusedBatchNorm F32, 5, "As `FusedBatchNormV2`, for `f32` alone.";
    FusedBatchNormV2 F32.or(DTypes::HALVES), 5, "As `FusedBatchNormV3`, without its last result.";
    FusedBatchNormV3 F32.or(DTypes::HALVES), 6,
        "Normalizes each channel by given moments, or in training by the batch's.";
}

struct FusedBatchNormGradV3(BatchNorm);

impl Kernel for FusedBatchNormGradV3 {
    const DEF: KernelDef = KernelDef::pure(
        "tf.FusedBatchNormGradV3",
        "The gradients of `FusedBatchNormV3` for `x`, `scale` and `offset`.",
    )
    .inputs(&[
        Input::main("y_backprop"),
        Input::main("x"),
        Input::of("scale", F32),
        Input::of("reserve_space_1", F32),
        Input::of("reserve_space_2", F32),
        Input::of("reserve_space_3", F32),
    ])
    .computes(F32.or(DTypes::HALVES))
    .outputs(&[
        Output::one("x_backprop"),
        Output::one("scale_backprop"),
        Output::one("offset_backprop"),
        Output::one("reserve_space_4"),
        Output::one("reserve_space_5"),
    ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        BatchNorm::of(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (gradient, x) = (args[0], args[1]);
        if let (Ok(a), Ok(b)) = (gradient.dims(), x.dims()) {
            ensure!(Dim::merge_all(a, b).is_some(), "{gradient} and {x} must have the same shape");
        }
        let (vector, unused) = (self.0.vector_type(x, &args[2..5])?, TensorType::new(DType::F32, [0.into()]));
        Ok([x.to_type(), vector.clone(), vector, unused.clone(), unused].into())
    }

    /// The first two reserve spaces are the mean and the variance that normalized `x`.
    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let channels = Channels::of(&args[1], self.0.format);
        let [gradient, x, scales, means, variances] = [0, 1, 2, 3, 4].map(|index| args[index].values::<f32>());
        let inverse_spread = |at: usize| (variances[at] + self.0.epsilon).sqrt().recip();
        let for_offset = channels.sums(cx, [x, gradient], means, 1.0, |_, gradient| gradient)?;
        let moments = channels.sums(cx, [x, gradient], means, 1.0, |deviation, gradient| deviation * gradient)?;
        let for_scale = channels.vector(cx, |at| moments.values::<f32>()[at] * inverse_spread(at))?;
        let factors = channels.vector(cx, |at| scales[at] * inverse_spread(at))?;

        let mut for_x = if self.0.is_training {
            // The moments depend on `x` too.
            let count = (x.len() / channels.count.max(1)) as f32;
            let share = |sums: &Tensor, at: usize| -factors.values::<f32>()[at] * sums.values::<f32>()[at] / count;
            let slopes = channels.vector(cx, |at| share(&for_scale, at) * inverse_spread(at))?;
            let offsets = channels.vector(cx, |at| share(&for_offset, at))?;
            let mut through_moments = cx.copy(&args[1])?;
            channels.normalize(cx, through_moments.values_mut(), [means, slopes.values(), offsets.values()]);
            through_moments
        } else {
            let mut zeros = cx.output(0)?;
            product::clear(cx, &mut zeros);
            zeros
        };
        channels.add_scaled(cx, for_x.values_mut(), gradient, factors.values());
        Ok([for_x, for_scale, for_offset, cx.output(3)?, cx.output(4)?].into())
    }
}
