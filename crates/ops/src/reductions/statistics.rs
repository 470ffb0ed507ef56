//! Order statistics and histograms.

use std::cmp::Ordering;

use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<HistogramFixedWidth>(), entry::<NthElement>()];

const I32: DTypes = DTypes::of(&[DType::I32]);

struct NthElement {
    descends: bool,
}

/// A NaN comes after every number.
fn order<T: Real>(a: &T, b: &T) -> Ordering {
    a.partial_cmp(b).unwrap_or_else(|| a.partial_cmp(a).is_none().cmp(&b.partial_cmp(b).is_none()))
}

impl Kernel for NthElement {
    const DEF: KernelDef = KernelDef::pure("tf.NthElement", "The element that sorting the last axis would put at `n`.")
        .inputs(&[Input::main("input"), Input::of("n", I32).steering()])
        .keeps_leading_axes(0, 1)
        .computes(DTypes::REALS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { descends: attrs.get_or("reverse", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (len, outer) = args[0].of_rank_at_least(1)?.split_last().expect("the rank is checked");
        args[1].of_rank::<0>()?;
        if let Ok(n) = args[1].int() {
            ensure!(
                n >= 0 && len.get().is_none_or(|len| (n as usize) < len),
                "the last axis of {} has no element {n}",
                args[0]
            );
        }
        Ok(args[0].shaped(outer.iter().copied()).into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let (mut rows, mut out) = (cx.writable(args.take(0))?, cx.output(0)?);
        let (len, n) = (rows.len() / out.len(), args[1].values::<i32>()[0] as usize);
        let index = if self.descends { len - 1 - n } else { n };
        with_type!(REALS, out.dtype(), T => {
            for (row, slot) in rows.values_mut::<T>().chunks_exact_mut(len).zip(out.values_mut()) {
                *slot = *row.select_nth_unstable_by(index, order).1;
            }
            Ok(())
        })?;
        Ok(out.into())
    }
}

struct HistogramFixedWidth(DType);

impl Kernel for HistogramFixedWidth {
    const DEF: KernelDef =
        KernelDef::pure("tf.HistogramFixedWidth", "Counts values in equal bins; those outside count in the nearest.")
            .inputs(&[Input::main("values"), Input::main("value_range"), Input::of("nbins", I32).steering()])
            .dtypes(DTypes::REALS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        crate::arrays::index_dtype(attrs, "dtype").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        ensure!(args[1].of_rank::<1>()?[0].may_be(2), "{} must have two elements", args[1]);
        args[2].of_rank::<0>()?;
        let count = args[2].size()?;
        ensure!(count != 0.into(), "nbins must be positive");
        Ok(TensorType::new(self.0, [count]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let [values, range] = [cx.cast(&args[0], DType::F64)?, cx.cast(&args[1], DType::F64)?];
        let [low, high] = [0, 1].map(|end| range.values::<f64>()[end]);
        ensure!(low < high, "value_range runs from {low} to {high}, but must ascend");
        ensure!(!values.values::<f64>().iter().any(|value| value.is_nan()), "the values must not be NaN");
        let mut counts = crate::arrays::zeros(cx, DType::I64, cx.output_shape(0)?)?;
        let last = counts.len() - 1;
        let width = high / counts.len() as f64 - low / counts.len() as f64;
        let bins = counts.values_mut::<i64>();
        values.values::<f64>().iter().for_each(|value| bins[(((value - low) / width) as usize).min(last)] += 1);
        Ok(cx.cast(&counts, self.0)?.into())
    }
}
