//! Making ragged tensors, picking their rows, and making them sparse.

use std::ops::Range;

use chainrt_dialect::limits::MAX_RESULTS;
use chainrt_ops::arrays::{checked_indices, strides};
use chainrt_ops::prelude::*;

use super::coordinates::sparse_types;
use super::rows::take_rows;
use super::splits::{check_covering, checked_span, longest_row, narrowed, row_count, row_ranges, splits_of_lengths};
use super::{WIDE_REALS, collect_ints, with_rows};

pub(super) const KERNELS: &[Entry] =
    &[entry::<RaggedGather>(), entry::<RaggedRange>(), entry::<RaggedTensorToSparse>()];

/// Checks the splits of each ragged axis, and returns their dtype.
fn splits_dtype(nested: &[Fact<'_>]) -> KernelResult<DType> {
    let Some(first) = nested.first() else { bail!("there must be splits for at least one axis") };
    for &splits in nested {
        row_count(splits)?;
        ensure!(splits.dtype() == first.dtype(), "{first} and {splits} must have the same dtype");
    }
    Ok(first.dtype())
}

/// The first `depth` operands as `i64`, after `check` has seen each with the number of items that it splits. The
/// values follow them.
fn nested_splits(
    cx: &Context<'_>,
    args: &Args<'_>,
    depth: usize,
    check: fn(&[i64], usize) -> KernelResult<()>,
) -> KernelResult<Vec<Tensor>> {
    let checked = |level: usize| {
        let splits = cx.cast(&args[level], DType::I64)?;
        check(splits.values(), args[level + 1].shape()[0] - usize::from(level + 1 < depth))?;
        Ok(splits)
    };
    (0..depth).map(checked).collect()
}

trait Steps: Number + std::fmt::Display {
    /// The length of a range whose step is not 0, if it has one.
    fn steps(self, limit: Self, delta: Self) -> Option<usize>;
}

macro_rules! steps {
    ($($ty:ty),* => |$start:ident, $limit:ident, $delta:ident| $forward:expr) => {$(
        impl Steps for $ty {
            fn steps(self, $limit: Self, $delta: Self) -> Option<usize> {
                let $start = self;
                let points_away = if $delta > Self::ZERO { $limit < $start } else { $limit > $start };
                if points_away { Some(0) } else { $forward }
            }
        }
    )*};
}

steps!(i32, i64 => |start, limit, delta| limit.abs_diff(start).div_ceil(delta.unsigned_abs()).try_into().ok());
steps!(f32, f64 => |start, limit, delta| {
    Some(((limit - start) / delta).abs().ceil()).filter(|count| count.is_finite()).map(|count| count as usize)
});

struct RaggedRange {
    splits_dtype: DType,
}

impl RaggedRange {
    fn ranges<T: Steps>(&self, cx: &Context<'_>, args: &Args<'_>) -> Tensors {
        let count = cx.output_shape(0)?[0] - 1;
        let operands = [0, 1, 2].map(|index| args[index].values::<T>());
        let bounds = |row: usize| operands.map(|values| values[row.min(values.len() - 1)]);
        let length = |[start, limit, delta]: [T; 3]| (delta != T::ZERO).then(|| start.steps(limit, delta)).flatten();
        if let Some([start, limit, delta]) = (0..count).map(bounds).find(|&bounds| length(bounds).is_none()) {
            bail!("the range from {start} to {limit} in steps of {delta} has no end");
        }
        let (splits, total) = splits_of_lengths(cx, (0..count).map(|row| length(bounds(row)).unwrap_or(0)))?;
        let result_splits = narrowed(cx, &splits, self.splits_dtype)?;
        let mut out = cx.allocate(T::DTYPE, &[total])?;
        let values = out.values_mut::<T>();
        for (row, range) in row_ranges(splits.values()).enumerate() {
            // Unlike `Range`, this is a running sum in TensorFlow, which floats round differently.
            let [mut next, _, delta] = bounds(row);
            for value in &mut values[range] {
                *value = next;
                next = next.plus(delta);
            }
        }
        Ok([result_splits, out].into())
    }
}

impl Kernel for RaggedRange {
    const DEF: KernelDef = KernelDef::pure("tf.RaggedRange", "A ragged tensor with a range in each row.")
        .inputs(&[Input::main("starts"), Input::main("limits"), Input::main("deltas")])
        .dtypes(WIDE_REALS)
        .outputs(&[Output::one("rt_nested_splits"), Output::one("rt_dense_values")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let splits_dtype = attrs.get_or("Tsplits", DType::I64)?;
        ensure!(DTypes::INDICES.contains(splits_dtype), "Tsplits is {splits_dtype}, but must be i32 or i64");
        Ok(Self { splits_dtype })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let mut count: Option<Dim> = None;
        for &arg in args.iter().filter(|arg| !matches!(arg.rank(), Ok(0))) {
            let [len] = arg.of_rank()?;
            let known = count.unwrap_or(Dim::UNKNOWN);
            count = known.merge(len);
            ensure!(count.is_some(), "{arg} must be a scalar or have the length {known}");
        }
        let splits = TensorType::new(self.splits_dtype, [count.unwrap_or(1.into()) + 1]);
        Ok([splits, args[0].shaped([Dim::UNKNOWN])].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        with_type!([F32 f32, F64 f64, I32 i32, I64 i64], args[0].dtype(), T => self.ranges::<T>(cx, &args))
    }
}

struct RaggedGather {
    result_depth: usize,
}

impl Kernel for RaggedGather {
    const DEF: KernelDef = KernelDef::pure("tf.RaggedGather", "Picks rows of a ragged tensor.")
        .inputs(&[
            Input::index("params_nested_splits").list(),
            Input::main("params_dense_values"),
            Input::index("indices"),
        ])
        .dtype_attribute("Tvalues")
        .outputs(&[Output::list("output_nested_splits", "OUTPUT_RAGGED_RANK"), Output::one("output_dense_values")])
        .cost(Cost::Gather);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let result_depth = attrs.get("OUTPUT_RAGGED_RANK")?;
        ensure!(result_depth < MAX_RESULTS, "OUTPUT_RAGGED_RANK is {result_depth}, but must be below {MAX_RESULTS}");
        Ok(Self { result_depth })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let depth = args.len() - 2;
        let dtype = splits_dtype(&args[..depth])?;
        let values = args[depth];
        let indices = args[depth + 1];
        if let Ok(wanted) = indices.rank().map(|rank| depth + rank - 1) {
            ensure!(self.result_depth == wanted, "OUTPUT_RAGGED_RANK must be {wanted} for {indices}");
        }
        let picked = with_rows(values, Dim::UNKNOWN, &values.of_rank_at_least(1)?[1..]);
        Ok(std::iter::repeat_n(TensorType::new(dtype, [Dim::UNKNOWN]), self.result_depth).chain([picked]).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let depth = args.len() - 2;
        let nested = nested_splits(cx, &args, depth, |splits, len| checked_span(splits, len).map(drop))?;
        let shape = args[depth + 1].shape();
        let mut levels = Vec::new();
        // The inner axes of the indices become ragged axes whose rows are all alike.
        for axis in 1..shape.len() {
            levels.push(splits_of_lengths(cx, std::iter::repeat_n(shape[axis], shape[..axis].iter().product()))?.0);
        }
        let mut picked = checked_indices(cx, &args[depth + 1], nested[0].len() - 1)?;
        for splits in nested.iter().map(Tensor::values::<i64>) {
            let rows = picked.values::<i64>().iter().map(|&row| splits[row as usize]..splits[row as usize + 1]);
            let (level, total) = splits_of_lengths(cx, rows.clone().map(|row| (row.end - row.start) as usize))?;
            levels.push(level);
            picked = collect_ints(cx, &[total], rows.flatten())?;
        }
        // A scalar index removes the outermost axis.
        let levels = levels[usize::from(shape.is_empty())..].iter().map(|level| narrowed(cx, level, args[0].dtype()));
        levels.chain([take_rows(cx, &args[depth], &picked)]).collect()
    }
}

struct RaggedTensorToSparse;

/// Writes the coordinates of every element. `row_shape` is that of one row of the values.
fn write_coordinates(nested: &[&[i64]], row_shape: &[usize], out: &mut [i64]) {
    let rank = nested.len() + 1 + row_shape.len();
    let row_len = row_shape.iter().product::<usize>();
    // The items of one row of an axis count up from 0, and the elements under each item are contiguous.
    let mut number = |axis: usize, items: Range<usize>| {
        let start = |item| nested[axis..].iter().fold(item, |item: usize, splits| splits[item] as usize) * row_len;
        for (item, coordinate) in items.zip(0..) {
            (start(item)..start(item + 1)).for_each(|element| out[element * rank + axis] = coordinate);
        }
    };
    number(0, 0..nested[0].len() - 1);
    for (level, splits) in nested.iter().enumerate() {
        row_ranges(splits).for_each(|items| number(level + 1, items));
    }
    for ((&size, stride), axis) in row_shape.iter().zip(strides(row_shape)).zip(nested.len() + 1..) {
        for (element, index) in out.chunks_exact_mut(rank).enumerate() {
            index[axis] = (element / stride % size) as i64;
        }
    }
}

impl Kernel for RaggedTensorToSparse {
    const DEF: KernelDef = KernelDef::pure("tf.RaggedTensorToSparse", "Makes a ragged tensor sparse.")
        .inputs(&[Input::index("rt_nested_splits").list(), Input::main("rt_dense_values")])
        .outputs(&[Output::one("sparse_indices"), Output::one("sparse_values"), Output::one("sparse_dense_shape")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let depth = args.len() - 1;
        splits_dtype(&args[..depth])?;
        let dims = args[depth].of_rank_at_least(1)?;
        sparse_types(args[depth], Dim::product(dims), (depth + dims.len()).into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let depth = args.len() - 1;
        let nested = nested_splits(cx, &args, depth, check_covering)?;
        let values = args.take(depth);
        let nested: Vec<&[i64]> = nested.iter().map(Tensor::values).collect();
        let mut indices = cx.output(0)?;
        let row_shape = &values.shape()[1..];
        if !values.is_empty() {
            write_coordinates(&nested, row_shape, indices.values_mut());
        }
        let widths = nested.iter().map(|splits| longest_row(splits));
        let sizes = std::iter::once(nested[0].len() - 1).chain(widths).chain(row_shape.iter().copied());
        let shape = collect_ints(cx, cx.output_shape(2)?, sizes.map(|size| size as i64))?;
        Ok([indices, values.reshaped(cx.output_shape(1)?)?, shape].into())
    }
}
