//! The gamma and Poisson distributions, and shuffles. Each uses its stream as TensorFlow does, so seeds give its numbers.

use super::distributions::{normal_f64s, uniform_f64s};
use super::philox::Philox;
use super::{Advancing, SHAPE, Source};
use crate::arrays::{index_tensor, take_rows};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<RandomGamma>(), entry::<RandomPoisson>(), entry::<RandomShuffle>()];

/// The numbers that one sample is made of. Each block gives two, which are used in reverse.
struct Draws {
    stream: Philox,
    spare_uniform: Option<f64>,
    spare_normal: Option<f64>,
}

impl Draws {
    fn next(stream: &mut Philox, spare: &mut Option<f64>, pair_of: fn([u32; 4]) -> [f64; 2]) -> f64 {
        spare.take().unwrap_or_else(|| {
            let [first, second] = pair_of(stream.block());
            *stream = stream.skipped(1);
            *spare = Some(first);
            second
        })
    }

    fn uniform(&mut self) -> f64 {
        Self::next(&mut self.stream, &mut self.spare_uniform, uniform_f64s)
    }

    fn normal(&mut self) -> f64 {
        Self::next(&mut self.stream, &mut self.spare_normal, normal_f64s)
    }

    /// Marsaglia and Tsang, "A simple method for generating gamma variables".
    fn gamma(&mut self, alpha: f64) -> f64 {
        if alpha.is_nan() || alpha <= 0.0 || alpha == f64::INFINITY {
            return if alpha < 0.0 { f64::NAN } else { alpha };
        }
        if (alpha - 1.0).abs() < f64::EPSILON {
            return -(1.0 - self.uniform()).ln();
        }
        let d = alpha + if alpha < 1.0 { 2.0 / 3.0 } else { -1.0 / 3.0 };
        loop {
            let x = self.normal();
            let root = 1.0 + x / 3.0 / d.sqrt();
            if root <= 0.0 {
                continue;
            }
            let (v, u) = (root.powi(3), self.uniform());
            if u < 1.0 - 0.0331 * x.powi(4) || u.ln() < 0.5 * x * x + d * (1.0 - v + v.ln()) {
                return d * v * if alpha < 1.0 { self.uniform().powf(alpha.recip()) } else { 1.0 };
            }
        }
    }

    /// Knuth's product for a low rate, and else Hörmann's transformed rejection.
    fn poisson(&mut self, rate: f64) -> f64 {
        if !rate.is_finite() {
            return rate.max(0.0);
        }
        if rate < 10.0 {
            let products = std::iter::repeat_with(|| self.uniform()).scan(1.0, |product, factor| {
                *product *= factor;
                Some(*product)
            });
            return products.take_while(|&product| product > (-rate).exp()).count() as f64;
        }
        let b = 0.931 + 2.53 * rate.sqrt();
        let a = 0.02483 * b - 0.059;
        loop {
            let u = self.uniform() - 0.5;
            let v = self.uniform();
            let margin = 0.5 - u.abs();
            let k = ((2.0 * a / margin + b) * u + rate + 0.43).floor();
            let is_squeezed = margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2.0);
            let is_possible = k >= 0.0 && !(margin < 0.013 && v > margin);
            let height = || (v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)).ln();
            if is_squeezed || (is_possible && height() <= k * rate.ln() - rate - libm::lgamma(k + 1.0)) {
                return k;
            }
        }
    }
}

/// The shape is the stated one, followed by that of the parameters.
fn sample_type(args: &[Fact<'_>], dtype: DType) -> Types {
    Ok(TensorType::new(dtype, args[0].as_shape()?.into_iter().chain(args[1].dims()?.iter().copied())).into())
}

/// All the samples of one parameter lie together in the stream, and apart in the result.
fn sample(
    cx: &Context<'_>,
    source: &Advancing,
    args: &Args<'_>,
    dtype: DType,
    draw: fn(&mut Draws, f64) -> f64,
) -> Tensors {
    let stream = source.stream(cx, args)?;
    let parameters = cx.cast(&args[1], DType::F64)?;
    let mut out = cx.allocate(DType::F64, cx.output_shape(0)?)?;
    let each = out.len() / parameters.len().max(1);
    cx.for_rows(out.values_mut::<f64>(), 1, 256, |first, part| {
        for (index, slot) in (first..).zip(part) {
            let (number, parameter) = (index / parameters.len(), index % parameters.len());
            let stream = stream.skipped((parameter * each + number) as u128 * Advancing::BLOCKS_PER_SAMPLE);
            *slot =
                draw(&mut Draws { stream, spare_uniform: None, spare_normal: None }, parameters.values()[parameter]);
        }
    });
    Ok(cx.cast(&out, dtype)?.into())
}

struct RandomGamma(Advancing);

impl Kernel for RandomGamma {
    const DEF: KernelDef = KernelDef::stateful("tf.RandomGamma", "Samples of the gamma distribution of each `alpha`.")
        .inputs(&[SHAPE, Input::main("alpha")])
        .dtypes(DTypes::FLOATS)
        .effect(Effect::Draws);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Advancing::create(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        sample_type(args, args[1].dtype())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        sample(cx, &self.0, &args, args[1].dtype(), Draws::gamma)
    }
}

struct RandomPoisson {
    source: Advancing,
    dtype: DType,
}

impl Kernel for RandomPoisson {
    const DEF: KernelDef =
        KernelDef::stateful("tf.RandomPoissonV2", "Samples of the Poisson distribution of each rate.")
            .inputs(&[SHAPE, Input::main("rate")])
            .dtypes(DTypes::FLOATS.or(DTypes::INDICES))
            .dtype_attribute("R")
            .effect(Effect::Draws);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let dtype = attrs.get_or("dtype", DType::I64)?;
        ensure!(Self::DEF.main_dtypes().contains(dtype), "dtype is {dtype}, but must be a float, i32 or i64");
        Ok(Self { source: Advancing::create(attrs)?, dtype })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        sample_type(args, self.dtype)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        sample(cx, &self.source, &args, self.dtype, Draws::poisson)
    }
}

struct RandomShuffle(Advancing);

impl Kernel for RandomShuffle {
    const DEF: KernelDef =
        KernelDef::stateful("tf.RandomShuffle", "The slices along the first axis, in a random order.")
            .inputs(&[Input::main("value")])
            .effect(Effect::Draws);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Advancing::create(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let count = args[0].shape().first().copied().unwrap_or(0);
        if count <= 1 || args[0].is_empty() {
            return Ok(args.take(0).into());
        }
        let stream = self.0.reserve_blocks((count - 1).div_ceil(4) as u128)?;
        let words = (0..).flat_map(|block| stream.skipped(block).block());
        let mut order = index_tensor(cx, &[count], 0..)?;
        let slots = order.values_mut::<i64>();
        (0..count - 1).zip(words).for_each(|(index, word)| slots.swap(index, index + word as usize % (count - index)));
        Ok(take_rows(cx, &args[0], order.values(), args[0].shape())?.into())
    }
}
