//! Parsing `SequenceExample`s: a context like an example's, and lists that have a feature for each step.

use chainrt_core::memory::Reservation;
use chainrt_ops::matmul::product::clear;
use chainrt_ops::prelude::*;

use super::proto::{SEQUENCE_DEPTH, Values, feature_lists_of, reserve_for};
use super::schema::{Dense, FEATURE_DTYPES, Schema};
use super::{SERIALIZED, batch_shape, check_names};

pub(super) const KERNELS: &[Entry] = &[entry::<ParseSequenceExampleV2>()];

/// One feature list of all the examples.
struct Column<'a> {
    key: &'a ByteString,
    dtype: DType,
    /// For each example that has the list, its steps.
    lists: Vec<Option<Vec<Option<Values>>>>,
}

fn ints(cx: &Context<'_>, shape: &[usize], items: impl Iterator<Item = usize>) -> KernelResult<Tensor> {
    let mut out = cx.allocate(DType::I64, shape)?;
    out.values_mut().iter_mut().zip(items).for_each(|(slot, item)| *slot = item as i64);
    Ok(out)
}

fn splits(cx: &Context<'_>, lengths: impl Iterator<Item = usize> + Clone, dtype: DType) -> KernelResult<Tensor> {
    let ends = [0].into_iter().chain(lengths).scan(0, |total, len| {
        *total += len;
        Some(*total)
    });
    cx.cast(&ints(cx, &[ends.clone().count()], ends)?, dtype)
}

impl Column<'_> {
    fn step_counts(&self) -> impl Iterator<Item = usize> + Clone {
        self.lists.iter().map(|list| list.as_ref().map_or(0, Vec::len))
    }

    /// Each with its example and its number.
    fn steps(&self) -> impl Iterator<Item = ([usize; 2], Option<&Values>)> + Clone {
        self.lists.iter().enumerate().flat_map(|(example, list)| {
            list.iter().flatten().enumerate().map(move |(step, values)| ([example, step], values.as_ref()))
        })
    }

    fn lengths(&self) -> impl Iterator<Item = usize> + Clone {
        self.steps().map(|(_, values)| values.map_or(0, Values::len))
    }

    fn values(&self, cx: &Context<'_>) -> KernelResult<Tensor> {
        let mut out = cx.allocate(self.dtype, &[self.lengths().sum()])?;
        let mut start = 0;
        for values in self.steps().filter_map(|step| step.1) {
            values.copy_to(&mut out, start);
            start += values.len();
        }
        Ok(out)
    }

    /// `rank` is 2 without a batch axis, and otherwise 3.
    fn sparse_indices(&self, cx: &Context<'_>, rank: usize) -> KernelResult<Tensor> {
        let steps = self.steps().zip(self.lengths());
        let indices = steps.flat_map(|(([example, step], _), len)| (0..len).map(move |at| [example, step, at]));
        ints(cx, &[self.lengths().sum(), rank], indices.flat_map(|index| index.into_iter().skip(3 - rank)))
    }

    fn sparse_shape(&self, cx: &Context<'_>, rank: usize) -> KernelResult<Tensor> {
        let sizes = [self.lists.len(), self.step_counts().max().unwrap_or(0), self.lengths().max().unwrap_or(0)];
        ints(cx, &[rank], sizes.into_iter().skip(3 - rank))
    }

    /// Short lists are padded with zeros.
    fn dense(&self, cx: &Context<'_>, batch: &[usize], dense: &Dense, may_be_missing: bool) -> KernelResult<Tensor> {
        if let Some(example) = self.lists.iter().position(Option::is_none).filter(|_| !may_be_missing) {
            bail!("the feature list {:?} of example {example} is required but could not be found", self.key);
        }
        let longest = self.step_counts().max().unwrap_or(0);
        let mut out = cx.allocate(self.dtype, &[batch, &[longest], Dim::to_sizes(&dense.dims)?].concat())?;
        clear(cx, &mut out);
        for (([example, step], values), len) in self.steps().zip(self.lengths()) {
            ensure!(
                len == dense.step_len,
                "step {step} of the feature list {:?} of example {example} has {len} values, which do not fit the shape {}",
                self.key,
                Bracketed(&dense.dims)
            );
            values.inspect(|values| values.copy_to(&mut out, (example * longest + step) * len));
        }
        Ok(out)
    }
}

/// Fills the columns from the serialized examples.
fn decode(examples: &[ByteString], columns: &mut [Column<'_>]) -> KernelResult<()> {
    let mut positions = foldhash::HashMap::default();
    for (position, &mut Column { key, .. }) in columns.iter_mut().enumerate() {
        ensure!(positions.insert(&key[..], position).is_none(), "the key {key:?} is given twice");
    }
    for (example, serialized) in examples.iter().enumerate() {
        let malformed = |error| KernelError::new(format!("could not parse example {example}: {error}"));
        columns.iter_mut().for_each(|column| column.lists.push(None));
        for list in feature_lists_of(serialized).map_err(malformed)? {
            let Some(&position) = positions.get(&list.key[..]) else { continue };
            let Column { key, dtype, lists } = &mut columns[position];
            let steps = list.into_steps().map_err(malformed)?;
            if let Some(found) = steps.iter().flatten().map(Values::dtype).find(|found| found != dtype) {
                bail!("the feature list {key:?} of example {example} is {found}, but must be {dtype}");
            }
            lists[example] = Some(steps);
        }
    }
    Ok(())
}

struct ParseSequenceExampleV2 {
    context: Schema,
    lists: Schema,
}

impl Kernel for ParseSequenceExampleV2 {
    const DEF: KernelDef =
        KernelDef::pure("tf.ParseSequenceExampleV2", "Parses sequence examples into sparse, dense and ragged tensors.")
            .inputs(&[
                SERIALIZED,
                Input::of("debug_name", DTypes::STRING),
                Input::of("context_sparse_keys", DTypes::STRING),
                Input::of("context_dense_keys", DTypes::STRING),
                Input::of("context_ragged_keys", DTypes::STRING),
                Input::of("feature_list_sparse_keys", DTypes::STRING),
                Input::of("feature_list_dense_keys", DTypes::STRING),
                Input::of("feature_list_ragged_keys", DTypes::STRING),
                Input::of("feature_list_dense_missing_assumed_empty", DTypes::BOOL),
                Input::of("context_dense_defaults", FEATURE_DTYPES).list(),
            ])
            .outputs(&[
                Output::list("context_sparse_indices", "context_sparse_types"),
                Output::list("context_sparse_values", "context_sparse_types"),
                Output::list("context_sparse_shapes", "context_sparse_types"),
                Output::list("context_dense_values", "Tcontext_dense"),
                Output::list("context_ragged_values", "context_ragged_value_types"),
                Output::list("context_ragged_row_splits", "context_ragged_split_types"),
                Output::list("feature_list_sparse_indices", "feature_list_sparse_types"),
                Output::list("feature_list_sparse_values", "feature_list_sparse_types"),
                Output::list("feature_list_sparse_shapes", "feature_list_sparse_types"),
                Output::list("feature_list_dense_values", "feature_list_dense_types"),
                Output::list("feature_list_dense_lengths", "feature_list_dense_types"),
                Output::list("feature_list_ragged_values", "feature_list_ragged_value_types"),
                Output::list("feature_list_ragged_outer_splits", "feature_list_ragged_split_types"),
                Output::list("feature_list_ragged_inner_splits", "feature_list_ragged_split_types"),
            ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let read = |prefix, count, types| Schema::read_named(attrs, prefix, count, types)?.with_ragged(attrs, prefix);
        let context = read("context_", "Ncontext_sparse", "Tcontext_dense")?;
        let lists = read("feature_list_", "Nfeature_list_sparse", "feature_list_dense_types")?;
        ensure!(
            !context.dense.iter().chain(&lists.dense).any(Dense::is_padded),
            "the dense shapes must be fully known"
        );
        Ok(Self { context, lists })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let Self { context, lists } = self;
        let batch = batch_shape(args[0])?;
        check_names(args[1], args[0])?;
        let counts = [context, lists].map(|schema| [schema.sparse.len(), schema.dense.len(), schema.ragged.len()]);
        for (operand, &count) in args[2..9].iter().zip(counts.as_flattened().iter().chain([&lists.dense.len()])) {
            ensure!(
                Dim::product(operand.dims()?).may_be(count),
                "{operand} must have {count} elements, one for each dtype"
            );
        }
        // Without a batch, the splits of the examples are scalars that mean nothing.
        let rank = Dim::from(batch.len() + 2);
        let outer = batch.first().map(|&count| count + 1);
        let mut types = context.result_types(batch, &args[9..])?;
        for splits in types.0.iter_mut().rev().take(context.ragged.len()) {
            *splits = TensorType::new(splits.dtype(), outer);
        }
        let sparse = lists.sparse.iter();
        let dense = lists.dense.iter();
        let ragged = lists.ragged.iter();
        let padded = |dense: &Dense| TensorType::new(dense.dtype, [batch, &[Dim::UNKNOWN], &dense.dims].concat());
        Ok((types.0.into_iter())
            .chain(sparse.clone().map(|_| TensorType::new(DType::I64, [Dim::UNKNOWN, rank])))
            .chain(sparse.clone().map(|&dtype| TensorType::new(dtype, [Dim::UNKNOWN])))
            .chain(sparse.map(|_| TensorType::new(DType::I64, [rank])))
            .chain(dense.clone().map(padded))
            .chain(dense.map(|_| TensorType::new(DType::I64, batch.iter().copied())))
            .chain(ragged.clone().map(|ragged| TensorType::new(ragged.values, [Dim::UNKNOWN])))
            .chain(ragged.clone().map(|ragged| TensorType::new(ragged.splits, outer)))
            .chain(ragged.map(|ragged| TensorType::new(ragged.splits, [Dim::UNKNOWN])))
            .collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let keys = |first: usize| (first..first + 3).flat_map(|index| args[index].values::<ByteString>());
        let lists = &self.lists;
        let batch = args[0].shape();
        let mut context = self.context.parse(cx, &args, args[1].values(), keys(2))?;
        let mut columns: Vec<_> =
            keys(5).zip(lists.dtypes()).map(|(key, dtype)| Column { key, dtype, lists: Vec::new() }).collect();
        let cells = args[0].len().saturating_mul(columns.len());
        let _rows = Reservation::new(cells.saturating_mul(2 * size_of::<Vec<Values>>()))?;
        let _values = reserve_for(args[0].values(), SEQUENCE_DEPTH)?;
        decode(args[0].values(), &mut columns)?;

        let (sparse, rest) = columns.split_at(lists.sparse.len());
        let (dense, ragged) = rest.split_at(lists.dense.len());
        let padded = dense.iter().zip(&lists.dense).zip(args[8].values::<bool>());
        let ragged = ragged.iter().zip(lists.ragged.iter().map(|ragged| ragged.splits));
        let no_splits = |dtype| cx.cast(&ints(cx, &[], [0].into_iter())?, dtype);
        if batch.is_empty() {
            let mut splits = context.0.iter_mut().rev().take(self.context.ragged.len());
            splits.try_for_each(|splits| no_splits(splits.dtype()).map(|zero| *splits = zero))?;
        }
        let outer = |(column, dtype): (&Column<'_>, DType)| match batch {
            [] => no_splits(dtype),
            _ => splits(cx, column.step_counts(), dtype),
        };
        (context.0.into_iter().map(Ok))
            .chain(sparse.iter().map(|column| column.sparse_indices(cx, batch.len() + 2)))
            .chain(sparse.iter().map(|column| column.values(cx)))
            .chain(sparse.iter().map(|column| column.sparse_shape(cx, batch.len() + 2)))
            .chain(padded.map(|((column, dense), &may_be_missing)| column.dense(cx, batch, dense, may_be_missing)))
            .chain(dense.iter().map(|column| ints(cx, batch, column.step_counts())))
            .chain(ragged.clone().map(|(column, _)| column.values(cx)))
            .chain(ragged.clone().map(outer))
            .chain(ragged.map(|(column, dtype)| splits(cx, column.lengths(), dtype)))
            .collect()
    }
}
