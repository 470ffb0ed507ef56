//! Whether each row's target is among its best predictions. Ties count in the target's favour.

use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<InTopK>(), entry::<InTopKV2>()];

const PREDICTIONS: Input = Input::of("predictions", DTypes::of(&[DType::F32]));

fn verdicts_type(predictions: Fact<'_>, targets: Fact<'_>) -> Types {
    let ([rows, _], [count]) = (predictions.of_rank()?, targets.of_rank()?);
    let Some(batch) = rows.merge(count) else { bail!("{targets} must have an element for each row of {predictions}") };
    Ok(TensorType::new(DType::Bool, [batch]).into())
}

/// A target out of range is not among the best, and nor is any in a row that holds a NaN or an infinity.
fn is_among_best(row: &[f32], target: i64, k: i64) -> bool {
    let Some(&bar) = usize::try_from(target).ok().and_then(|target| row.get(target)) else { return false };
    let (better, are_finite) = row
        .iter()
        .fold((0, true), |(better, are_finite), &x| (better + i64::from(x > bar), are_finite & x.is_finite()));
    are_finite && better < k
}

fn verdicts(cx: &Context<'_>, args: &Args<'_>, k: i64) -> Tensors {
    let (classes, predictions) = (args[0].shape()[1], args[0].values::<f32>());
    let (targets, mut out) = (cx.cast(&args[1], DType::I64)?, cx.output(0)?);
    let targets = targets.values::<i64>();
    cx.for_rows(out.values_mut::<bool>(), 1, classes + 1, |first, part| {
        for (row, verdict) in (first..).zip(part) {
            *verdict = is_among_best(&predictions[row * classes..][..classes], targets[row], k);
        }
    });
    Ok(out.into())
}

struct InTopKV2;

impl Kernel for InTopKV2 {
    const DEF: KernelDef = KernelDef::pure("tf.InTopKV2", "Whether each row's target is among its `k` greatest.")
        .inputs(&[PREDICTIONS, Input::main("targets"), Input::main("k")])
        .dtypes(DTypes::INDICES);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[2].of_rank::<0>()?;
        verdicts_type(args[0], args[1])
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        verdicts(cx, &args, args.fact(2).int()?)
    }
}

struct InTopK {
    k: i64,
}

impl Kernel for InTopK {
    const DEF: KernelDef = KernelDef::pure("tf.InTopK", "As `InTopKV2`, with `k` as an attribute.")
        .inputs(&[PREDICTIONS, Input::main("targets")])
        .dtypes(DTypes::INDICES);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { k: attrs.get("k")? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        verdicts_type(args[0], args[1])
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        verdicts(cx, &args, self.k)
    }
}
