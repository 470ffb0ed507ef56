//! Local response normalization.

use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<LrnGrad>(), entry::<Lrn>()];

struct Lrn {
    radius: usize,
    bias: f32,
    alpha: f32,
    beta: f32,
}

impl Kernel for Lrn {
    const DEF: KernelDef =
        KernelDef::pure("tf.LRN", "Divides by a power of the sum of the squares in the neighbouring channels.")
            .inputs(&[Input::main("input")])
            .computes(DTypes::of(&[DType::F32]).or(DTypes::HALVES))
            .keeps_leading_axes(0, 1);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self {
            radius: attrs.get_or("depth_radius", 5)?,
            bias: attrs.get_or("bias", 1.0)?,
            alpha: attrs.get_or("alpha", 1.0)?,
            beta: attrs.get_or("beta", 0.5)?,
        })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].shaped(args[0].of_rank::<4>()?).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (mut out, input, cpu) = (cx.output(0)?, args[0].values::<f32>(), cx.cpu);
        let channels = args[0].shape()[3];
        let radius = self.radius.min(channels - 1);
        cx.for_rows(out.values_mut(), channels, channels.saturating_mul(radius + 4), |first, part| {
            let input = &input[first * channels..][..part.len()];
            cpu.vectorized(
                #[inline(always)]
                || {
                    for (sums, pixel) in part.chunks_mut(channels).zip(input.chunks(channels)) {
                        sum_squares(pixel, radius, sums);
                    }
                    // The usual exponents need only roots, which vectorise.
                    match self.beta {
                        0.5 => self.divide(input, part, f32::sqrt),
                        0.75 => self.divide(input, part, |base| base.sqrt() * base.sqrt().sqrt()),
                        1.0 => self.divide(input, part, |base| base),
                        beta => self.divide(input, part, |base| base.powf(beta)),
                    }
                },
            );
        });
        Ok(out.into())
    }
}

impl Lrn {
    /// Replaces each sum by the normalized value.
    #[inline(always)]
    fn divide(&self, input: &[f32], sums: &mut [f32], power: impl Fn(f32) -> f32) {
        sums.iter_mut().zip(input).for_each(|(sum, value)| *sum = value / power(self.bias + self.alpha * *sum));
    }
}

/// Each window is summed afresh: a running sum would lose small values that follow a large one.
#[inline(always)]
fn sum_squares(pixel: &[f32], radius: usize, sums: &mut [f32]) {
    let add = |sums: &mut [f32], values: &[f32]| sums.iter_mut().zip(values).for_each(|(sum, x)| *sum += x * x);
    sums.fill(0.0);
    add(sums, pixel);
    for distance in 1..=radius {
        add(sums, &pixel[distance..]);
        add(&mut sums[distance..], pixel);
    }
}

struct LrnGrad(Lrn);

impl Kernel for LrnGrad {
    const DEF: KernelDef = KernelDef::pure("tf.LRNGrad", "The gradient of `LRN`.")
        .inputs(&[Input::main("input_grads"), Input::main("input_image"), Input::main("output_image")])
        .computes(DTypes::of(&[DType::F32]).or(DTypes::HALVES));

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Lrn::create(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let dims = args[0].of_rank::<4>()?;
        super::lstm::check_shapes(&args[1..], &[&dims[..]; 2])?;
        Ok(args[0].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (mut out, channels) = (cx.output(0)?, args[0].shape()[3]);
        let (Lrn { bias, alpha, beta, .. }, radius) = (&self.0, self.0.radius.min(channels - 1));
        cx.for_rows(out.values_mut::<f32>(), channels, channels.saturating_mul(radius + 16), |first, part| {
            let mut sums = vec![0.0; channels];
            for (pixel, out) in (first..).zip(part.chunks_exact_mut(channels)) {
                let [gradient, input, output] =
                    [0, 1, 2].map(|at| &args[at].values::<f32>()[pixel * channels..][..channels]);
                sum_squares(input, radius, &mut sums);
                out.fill(0.0);
                for (centre, sum) in sums.iter().enumerate() {
                    let base = bias + alpha * sum;
                    let shared = -2.0 * alpha * beta * output[centre] / base * gradient[centre];
                    (centre.saturating_sub(radius)..channels.min(centre + radius + 1))
                        .for_each(|at| out[at] += shared * input[at]);
                    out[centre] += base.powf(-beta) * gradient[centre];
                }
            }
        });
        Ok(out.into())
    }
}
