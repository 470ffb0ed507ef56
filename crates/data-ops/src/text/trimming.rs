//! Trimming the segments of each row to a common budget.

use std::ops::Range;

use chainrt_ops::prelude::*;

use super::{I32, rows_of, splits_of, vector};
use crate::sparse::splits::row_count;

pub(super) const KERNELS: &[Entry] = &[entry::<Masks>(), entry::<Trim>()];

/// `N` vectors of values, and then the splits of each.
const INPUTS: &[Input] = &[Input::of("max_sequence_length", I32), Input::of("segments", DTypes::ANY).list()];
const ATTRIBUTES: &[&str] = &["N", "T", "Tsplits"];

/// The operands' values and their splits.
fn segments<'a, 'f>(args: &'a [Fact<'f>]) -> KernelResult<(&'a [Fact<'f>], &'a [Fact<'f>])> {
    args[0].check_scalar()?;
    ensure!(args.len() % 2 == 1, "it needs splits for each vector of values");
    let (values, all_splits) = args[1..].split_at(args.len() / 2);
    for (values, &splits) in values.iter().zip(all_splits) {
        values.of_rank::<1>()?;
        ensure!(DTypes::INDICES.contains(splits.dtype()), "the splits {splits} must be i32 or i64");
        ensure!(row_count(splits)?.may_be(row_count(all_splits[0])?), "all the segments must have equally many rows");
    }
    Ok((values, all_splits))
}

/// Cuts lengths down to what they get if a budget is dealt to them in turn, one at a time.
fn deal(lengths: &mut [usize], budget: usize) {
    let used = |level: usize| lengths.iter().map(|&length| length.min(level)).sum::<usize>();
    let (mut level, mut too_high) = (0, budget + 1);
    while level + 1 < too_high {
        let middle = level.midpoint(too_high);
        *(if used(middle) <= budget { &mut level } else { &mut too_high }) = middle;
    }
    let mut left = budget - used(level);
    for length in lengths.iter_mut().filter(|length| **length > level) {
        *length = level + left.min(1);
        left = left.saturating_sub(1);
    }
}

/// For each segment, the part of each row that is kept.
fn kept(cx: &Context<'_>, args: &Args<'_>) -> KernelResult<Vec<Vec<Range<usize>>>> {
    let count = args.len() / 2;
    let budget = args[0].values::<i32>()[0].max(0) as usize;
    let rows = (1..=count).map(|segment| rows_of(cx, &args[segment + count], args[segment].len()));
    let mut segments = rows.collect::<KernelResult<Vec<_>>>()?;
    let mut lengths = vec![0; count];
    for row in 0..segments.first().map_or(0, Vec::len) {
        lengths.iter_mut().zip(&segments).for_each(|(length, rows)| *length = rows[row].len());
        deal(&mut lengths, budget);
        segments.iter_mut().zip(&lengths).for_each(|(rows, length)| rows[row].end = rows[row].start + length);
    }
    Ok(segments)
}

struct Trim;

impl Kernel for Trim {
    const DEF: KernelDef =
        KernelDef::pure("tf.TFText>RoundRobinTrim", "Keeps the start of each segment, within a budget for each row.")
            .inputs(INPUTS)
            .attributes(ATTRIBUTES)
            .outputs(&[Output::list("values", "N"), Output::list("row_splits", "N")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (values, splits) = segments(args)?;
        Ok(values.iter().map(|values| vector(values.dtype())).chain(splits.iter().map(Fact::to_type)).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let segments = kept(cx, &args)?;
        let values = segments.iter().zip(args.iter().skip(1)).map(|(rows, source)| {
            let mut out = cx.allocate(source.dtype(), &[rows.iter().map(Range::len).sum()])?;
            with_slot!(source.dtype(), T => {
                let kept = rows.iter().flat_map(|row| &source.slots::<T>()[row.clone()]);
                out.slots_mut::<T>().iter_mut().zip(kept).for_each(|(slot, value)| slot.clone_from(value));
            });
            Ok(out)
        });
        let splits = segments.iter().zip(args.iter().skip(1 + segments.len()));
        values.chain(splits.map(|(rows, splits)| splits_of(cx, splits.dtype(), rows.iter().map(Range::len)))).collect()
    }
}

struct Masks;

impl Kernel for Masks {
    const DEF: KernelDef =
        KernelDef::pure("tf.TFText>RoundRobinGenerateMasks", "Whether `RoundRobinTrim` would keep each value.")
            .inputs(INPUTS)
            .attributes(ATTRIBUTES)
            .outputs(&[Output::list("masks", "N")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(segments(args)?.0.iter().map(|values| values.to_type().with_dtype(DType::Bool)).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mask = |(segment, rows): (usize, Vec<Range<usize>>)| {
            let mut mask = cx.output(segment)?;
            mask.values_mut().fill(false);
            rows.into_iter().for_each(|row| mask.values_mut()[row].fill(true));
            Ok(mask)
        };
        kept(cx, &args)?.into_iter().enumerate().map(mask).collect()
    }
}
