//! Batch normalization.

use super::geometry::DataFormat;
use crate::ops::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<FusedBatchNormV3>()];

const F32: DTypes = DTypes::of(&[DType::F32]);

struct FusedBatchNormV3 {
    format: DataFormat,
    epsilon: f32,
    is_training: bool,
    /// The share of this batch's moments in the running ones.
    blend: f32,
}

impl Kernel for FusedBatchNormV3 {
    const DEF: KernelDef = KernelDef::pure(
        "tf.FusedBatchNormV3",
        "Normalizes each channel by given moments, or in training by the batch's.",
    )
    .inputs(&[
        Input::main("x"),
        Input::of("scale", F32),
        Input::of("offset", F32),
        Input::of("mean", F32),
        Input::of("variance", F32),
    ])
    .computes(F32.or(DTypes::HALVES));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self {
            format: DataFormat::of(attrs)?,
            epsilon: attrs.get_or("epsilon", 1e-4)?,
            is_training: attrs.get_or("is_training", true)?,
            blend: attrs.get_or("exponential_avg_factor", 1.0)?,
        })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (x, dims) = (args[0], args[0].dims()?);
        ensure!(matches!(dims.len(), 4 | 5), "{x} must have rank 4 or 5");
        let channels = dims[self.format.channel_axis(dims.len())];
        for (index, vector) in args.iter().enumerate().skip(1) {
            let [len] = vector.of_rank()?;
            let is_unused = index >= 3 && self.is_training && self.blend == 1.0;
            ensure!(is_unused || len.may_be(channels), "{vector} does not match the {channels} channels of {x}");
        }
        let moment = || TensorType::new(DType::F32, [channels]);
        Ok([x.to_type(), moment(), moment(), moment(), moment(), TensorType::new(DType::F32, [])].into())
    }

    /// After `y` come the running moments, then those that were used, then a result that only a GPU fills.
    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let mut y = cx.writable(args.take(0))?;
        let axis = self.format.channel_axis(y.rank());
        let (channels, inner) = (y.shape()[axis], y.shape()[axis + 1..].iter().product());
        let given = [args.take(3), args.take(4)];
        let (used, running) =
            if self.is_training { self.moments(cx, &y, inner, &given)? } else { (given.clone(), given) };
        let mut factors = cx.allocate(DType::F32, &[channels])?;
        for ((factor, scale), variance) in
            factors.values_mut::<f32>().iter_mut().zip(args[1].values::<f32>()).zip(used[1].values::<f32>())
        {
            *factor = scale / (variance + self.epsilon).sqrt();
        }
        normalize(cx, y.values_mut(), inner, [used[0].values(), factors.values(), args[2].values()]);
        Ok([y].into_iter().chain(running).chain(used).chain([Tensor::scalar(0_f32)]).collect())
    }
}

impl FusedBatchNormV3 {
    /// The batch's mean and biased variance; and the running mean and unbiased variance.
    fn moments(
        &self,
        cx: &Context<'_>,
        x: &Tensor,
        inner: usize,
        given: &[Tensor; 2],
    ) -> KernelResult<([Tensor; 2], [Tensor; 2])> {
        let channels = cx.output_shape(1)?[0];
        let count = (x.len() / channels.max(1)) as f64;
        let average = |term: &dyn Fn(usize, f64) -> f64| -> KernelResult<Tensor> {
            let mut sums = cx.allocate(DType::F64, &[channels])?;
            let totals = sums.values_mut::<f64>();
            totals.fill(0.0);
            for (channel, run) in (0..channels).cycle().zip(x.values::<f32>().chunks(inner.max(1))) {
                totals[channel] += run.iter().map(|&value| term(channel, value.into())).sum::<f64>();
            }
            totals.iter_mut().for_each(|total| *total /= count);
            Ok(sums)
        };
        let mean = average(&|_, value| value)?;
        let means = mean.values::<f64>();
        let variance = average(&|channel, value| (value - means[channel]).powi(2))?;
        let used = [cx.cast(&mean, DType::F32)?, cx.cast(&variance, DType::F32)?];
        let mut running = [cx.copy(&used[0])?, cx.copy(&used[1])?];
        let corrections = [1.0, (count / (count - 1.0).max(1.0)) as f32];
        for ((moment, earlier), correction) in running.iter_mut().zip(given).zip(corrections) {
            for (channel, value) in moment.values_mut::<f32>().iter_mut().enumerate() {
                let kept = if self.blend == 1.0 { 0.0 } else { (1.0 - self.blend) * earlier.values::<f32>()[channel] };
                *value = kept + self.blend * correction * *value;
            }
        }
        Ok((used, running))
    }
}

/// `(x - mean) * factor + offset` for each channel, whose elements lie in runs of `inner`.
fn normalize(cx: &Context<'_>, x: &mut [f32], inner: usize, [means, factors, offsets]: [&[f32]; 3]) {
    let (channels, cpu) = (means.len(), cx.cpu);
    let row_len = if inner == 1 { channels } else { inner };
    cx.for_rows(x, row_len, row_len, |first, rows| {
        cpu.vectorized(
            #[inline(always)]
            || {
                for (index, row) in (first..).zip(rows.chunks_mut(row_len)) {
                    if inner == 1 {
                        for (((x, mean), factor), offset) in row.iter_mut().zip(means).zip(factors).zip(offsets) {
                            *x = (*x - mean) * factor + offset;
                        }
                    } else {
                        let [mean, factor, offset] = [means, factors, offsets].map(|vector| vector[index % channels]);
                        row.iter_mut().for_each(|x| *x = (*x - mean) * factor + offset);
                    }
                }
            },
        );
    });
}
