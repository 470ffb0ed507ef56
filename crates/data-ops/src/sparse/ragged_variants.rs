//! Ragged tensors as variants, which is how they get into tensor lists and through `map_fn`.

use std::ops::Range;
use std::sync::Arc;

use chainrt_core::tensor::Object;
use chainrt_dialect::limits::MAX_RANK;
use chainrt_ops::prelude::*;

use super::collect_ints;
use super::splits::{check_covering, narrowed, row_count, splits_of_lengths};

pub(super) const KERNELS: &[Entry] = &[entry::<RaggedTensorFromVariant>(), entry::<RaggedTensorToVariant>()];

/// A ragged tensor, which is a dense one if it has no splits.
struct Ragged {
    /// The `i64` row splits, outermost first. Each covers all the rows of the next, and the last those of the values.
    splits: Vec<Tensor>,
    values: Tensor,
}

impl Ragged {
    /// The number of rows of ragged axis `level`, or after the last, of the values.
    fn rows(&self, level: usize) -> usize {
        self.splits
            .get(level)
            .map_or_else(|| self.values.shape().first().copied().unwrap_or(0), |splits| splits.len() - 1)
    }

    /// One row of the tensor, which has one ragged axis fewer.
    fn row(&self, cx: &Context<'_>, row: usize) -> KernelResult<Self> {
        let within = |splits: &Tensor, rows: &Range<usize>| {
            splits.values::<i64>()[rows.start] as usize..splits.values::<i64>()[rows.end] as usize
        };
        let mut rows = self.splits.first().map_or(row..row + 1, |outer| within(outer, &(row..row + 1)));
        let mut splits = Vec::new();
        for level in self.splits.iter().skip(1) {
            let own = &level.values::<i64>()[rows.start..=rows.end];
            splits.push(collect_ints(cx, &[own.len()], own.iter().map(|split| split - own[0]))?);
            rows = within(level, &rows);
        }
        let inner = &self.values.shape()[1..];
        let shape: Shape = self.splits.first().map(|_| rows.len()).into_iter().chain(inner.iter().copied()).collect();
        let mut values = cx.allocate(self.values.dtype(), &shape)?;
        let start = rows.start * (self.values.len() / self.values.shape()[0].max(1));
        let len = values.len();
        with_slot!(values.dtype(), T => values.slots_mut::<T>().clone_from_slice(&self.values.slots()[start..][..len]));
        Ok(Self { splits, values })
    }
}

struct RaggedTensorToVariant {
    is_batched: bool,
}

impl Kernel for RaggedTensorToVariant {
    const DEF: KernelDef = KernelDef::pure("tf.RaggedTensorToVariant", "Wraps a ragged tensor, or each of its rows.")
        .inputs(&[Input::of("rt_nested_splits", DTypes::INDICES).list(), Input::main("rt_dense_values")])
        .dtypes(DTypes::NUMBERS.or(DTypes::BOOL).or(DTypes::STRING))
        .dtype_attribute("Tvalues");

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { is_batched: attrs.get("batched_input")? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let splits = &args[..args.len() - 1];
        let values = args[args.len() - 1];
        let mut rows = (self.is_batched || !splits.is_empty())
            .then(|| values.of_rank_at_least(1))
            .transpose()?
            .map(|dims| dims[0]);
        for &level in splits.iter().rev() {
            rows = Some(row_count(level)?);
        }
        Ok(TensorType::new(DType::Variant, rows.filter(|_| self.is_batched)).into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let splits = args.iter().take(args.len() - 1).map(|level| cx.cast(level, DType::I64));
        let whole = Ragged { splits: splits.collect::<KernelResult<_>>()?, values: args.take(args.len() - 1) };
        for (level, splits) in whole.splits.iter().enumerate() {
            check_covering(splits.values(), whole.rows(level + 1))?;
        }
        let mut out = cx.output(0)?;
        if self.is_batched {
            for (row, slot) in out.values_mut().iter_mut().enumerate() {
                *slot = Object::new(Arc::new(whole.row(cx, row)?));
            }
        } else {
            out.values_mut()[0] = Object::new(Arc::new(whole));
        }
        Ok(out.into())
    }
}

struct RaggedTensorFromVariant {
    /// The ragged rank of each wrapped tensor, or `None` to infer it from the result's.
    input_rank: Option<usize>,
    output_rank: usize,
    values: DType,
    splits: DType,
}

impl RaggedTensorFromVariant {
    fn unwrap<'a>(&self, variant: &'a Object, rank: usize) -> KernelResult<&'a Ragged> {
        let Some(part) = variant.get::<Ragged>() else { bail!("an element of encoded_ragged is not a ragged tensor") };
        let found = part.splits.len();
        let dtype = part.values.dtype();
        ensure!(found == rank, "an element of encoded_ragged has {found} ragged axes, but must have {rank}");
        ensure!(dtype == self.values, "an element of encoded_ragged holds {dtype}, but Tvalues is {}", self.values);
        Ok(part)
    }

    /// All the parts' values, one after the other. `rank` is their number of ragged axes.
    fn joined_values(&self, cx: &Context<'_>, parts: &[&Ragged], rank: usize) -> KernelResult<Tensor> {
        // TensorFlow lets an empty part have any shape.
        let model = parts.iter().find(|part| !part.values.is_empty()).or(parts.first());
        let inner = model.map_or(&[][..], |part| part.values.shape().get(1..).unwrap_or_default());
        let rows = parts.iter().fold(0_usize, |rows, part| rows.saturating_add(part.rows(rank)));
        for values in parts.iter().map(|part| &part.values) {
            let fits = values.shape().split_first().is_some_and(|(&rows, rest)| rows == 0 || rest == inner);
            ensure!(
                fits,
                "values of the shape {} cannot be joined as rows of {}",
                Bracketed(values.shape()),
                Bracketed(inner)
            );
        }
        let mut out = cx.allocate(self.values, &[&[rows], inner].concat())?;
        with_slot!(self.values, T => {
            let items = parts.iter().flat_map(|part| part.values.slots::<T>());
            out.slots_mut::<T>().iter_mut().zip(items).for_each(|(slot, item)| slot.clone_from(item));
        });
        Ok(out)
    }
}

impl Kernel for RaggedTensorFromVariant {
    const DEF: KernelDef = KernelDef::pure("tf.RaggedTensorFromVariant", "Unwraps ragged tensors, and stacks them.")
        .inputs(&[Input::of("encoded_ragged", DTypes::of(&[DType::Variant]))])
        .outputs(&[Output::list("output_nested_splits", "output_ragged_rank"), Output::one("output_dense_values")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let output_rank = attrs.get("output_ragged_rank")?;
        let splits = attrs.get_or("Tsplits", DType::I64)?;
        ensure!(output_rank <= MAX_RANK, "output_ragged_rank is {output_rank}, but must be at most {MAX_RANK}");
        ensure!(DTypes::INDICES.contains(splits), "Tsplits is {splits}, but must be one of: {}", DTypes::INDICES);
        let input_rank = attrs.get::<i64>("input_ragged_rank")?.try_into().ok();
        Ok(Self { input_rank, output_rank, values: attrs.get("Tvalues")?, splits })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let encoded = args[0];
        let wanted = self.output_rank;
        let left = wanted.checked_sub(encoded.rank()?);
        let fits = left.is_some_and(|left| self.input_rank.is_none_or(|rank| rank == left));
        ensure!(fits, "the axes of {encoded} and the ragged axes of its elements must add up to {wanted}");
        let splits = (0..wanted).map(|_| TensorType::new(self.splits, [Dim::UNKNOWN]));
        Ok(splits.chain([TensorType::unranked(self.values)]).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let shape = args[0].shape();
        let rank = self.output_rank - args[0].rank();
        let parts =
            args[0].values().iter().map(|variant| self.unwrap(variant, rank)).collect::<KernelResult<Vec<_>>>()?;
        let mut splits = Vec::new();
        for axis in 1..shape.len() {
            let rows = shape[..axis].iter().fold(1_usize, |rows, &size| rows.saturating_mul(size));
            splits.push(collect_ints(
                cx,
                &[rows.saturating_add(1)],
                (0..).map(|row: i64| row.times(shape[axis] as i64)),
            )?);
        }
        if !shape.is_empty() {
            splits.push(splits_of_lengths(cx, parts.iter().map(|part| part.rows(0)))?.0);
        }
        for level in 0..rank {
            let pairs = parts.iter().flat_map(|part| part.splits[level].values::<i64>().windows(2));
            let lengths: Vec<usize> = pairs.map(|pair| (pair[1] - pair[0]) as usize).collect();
            splits.push(splits_of_lengths(cx, lengths.into_iter())?.0);
        }
        let values = if shape.is_empty() { Ok(parts[0].values.clone()) } else { self.joined_values(cx, &parts, rank) };
        splits.iter().map(|level| narrowed(cx, level, self.splits)).chain([values]).collect()
    }
}
