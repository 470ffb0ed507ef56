//! Drawing classes by their logits.
//!
//! TensorFlow's samples depend on how it shares the batch out among its threads. These are those of one thread.

use super::distributions::uniform_f64s;
use super::philox::Philox;
use super::{Advancing, I32, SEED, Seeded, Source};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<Multinomial>(), entry::<StatelessMultinomial>()];

const LOGITS: Input = Input::main("logits");
const COUNT: Input = Input::of("num_samples", I32).steering();

/// The dtype of the results.
struct Classes(DType);

impl Classes {
    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let dtype = attrs.get_or("output_dtype", DType::I64)?;
        ensure!(DTypes::INDICES.contains(dtype), "output_dtype is {dtype}, but must be i32 or i64");
        Ok(Self(dtype))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let ([batch, classes], []) = (args[0].of_rank()?, args[1].of_rank()?);
        ensure!(classes != 0.into(), "{} must have at least one class", args[0]);
        let count = args[1].size()?;
        Ok(TensorType::new(self.0, [batch, count]).into())
    }

    /// A logit that is not finite is never drawn. A row of those gives the number of classes.
    fn draw(&self, cx: &Context<'_>, logits: &Tensor, stream: Philox) -> Tensors {
        let mut out = cx.allocate(DType::I64, cx.output_shape(0)?)?;
        let (classes, count, mut totals) =
            (logits.shape()[1], out.shape()[1], cx.writable(cx.cast(logits, DType::F64)?)?);
        cx.for_rows(totals.values_mut::<f64>(), classes, 16 * classes, |_, rows| {
            for row in rows.chunks_mut(classes) {
                let (largest, mut total) =
                    (row.iter().copied().filter(|logit| logit.is_finite()).fold(f64::MIN, f64::max), 0.0);
                for logit in row {
                    total += if logit.is_finite() { (*logit - largest).exp() } else { 0.0 };
                    *logit = total;
                }
            }
        });
        for (index, class) in out.values_mut::<i64>().iter_mut().enumerate() {
            let row = &totals.values::<f64>()[index / count * classes..][..classes];
            let drawn = uniform_f64s(stream.skipped(index as u128 / 2).block())[index % 2] * row[classes - 1];
            *class = row.partition_point(|&total| total <= drawn) as i64;
        }
        Ok(cx.cast(&out, self.0)?.into())
    }
}

struct Multinomial(Classes, Advancing);

impl Kernel for Multinomial {
    const DEF: KernelDef = KernelDef::pure("tf.Multinomial", "Classes drawn by the softmax of each row.")
        .effect(Advancing::EFFECT)
        .inputs(&[LOGITS, COUNT])
        .dtypes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self(Classes::create(attrs)?, Advancing::create(attrs)?))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        self.0.shapes(args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        // TensorFlow draws an `f64` of two words for each sample, whatever the dtype of the logits.
        const WORDS_PER_SAMPLE: u128 = 2;
        let shape = cx.output_shape(0)?;
        let samples = shape[0] as u128 * shape[1].next_multiple_of(4) as u128;
        self.0.draw(cx, &args[0], self.1.reserve(samples * WORDS_PER_SAMPLE)?)
    }
}

struct StatelessMultinomial(Classes);

impl Kernel for StatelessMultinomial {
    const DEF: KernelDef =
        KernelDef::pure("tf.StatelessMultinomial", "Classes drawn by the softmax of each row, fixed by a seed.")
            .inputs(&[LOGITS, COUNT, SEED])
            .dtypes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Classes::create(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Seeded::check(&args[2..])?;
        self.0.shapes(args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        self.0.draw(cx, &args[0], Seeded::from_seed(args.fact(2))?)
    }
}
