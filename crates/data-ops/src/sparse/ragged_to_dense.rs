//! Padding and cropping a ragged tensor to a dense one.

use chainrt_ops::prelude::*;

use super::collect_ints;
use super::rows::{DROPPED, filled, put_rows};
use super::splits::{check_sorted_ids, checked_span, longest_row, row_count, row_ranges, splits_of_sorted};

pub(super) const KERNELS: &[Entry] = &[entry::<RaggedTensorToTensor>()];

const FIRST_PARTITION: usize = 3;

/// How an operand divides the items of a ragged axis into rows.
#[derive(Clone, Copy, PartialEq)]
enum Partition {
    Splits,
    RowIds,
}

struct RaggedTensorToTensor {
    /// Whether the number of outermost rows is an operand, which then comes before the partitions.
    has_row_count: bool,
    partitions: Vec<Partition>,
}

/// The sizes that the operand `shape` asks for. A -1, or a scalar -1 for all of them, asks for none.
fn requested_dims(shape: Fact<'_>, rank: usize) -> KernelResult<Dims> {
    if let Ok(dims @ [_, ..]) = shape.dims() {
        ensure!(Dim::merge_all(dims, &[rank.into()]).is_some(), "{shape} must have one size for each of {rank} axes");
    }
    if shape.value().is_err() {
        return Ok(Dims::from_elem(Dim::UNKNOWN, rank));
    }
    let sizes = shape.ints()?;
    if shape.rank()? == 0 {
        ensure!(sizes[0] == -1, "a scalar shape must be -1, but is {}", sizes[0]);
        return Ok(Dims::from_elem(Dim::UNKNOWN, rank));
    }
    ensure!(sizes.iter().all(|&size| size >= -1), "the shape {} has a size below -1", Bracketed(&sizes));
    Ok(sizes.iter().map(|&size| usize::try_from(size).map_or(Dim::UNKNOWN, Dim::from)).collect())
}

impl RaggedTensorToTensor {
    fn outer_rows(&self, first: Fact<'_>) -> KernelResult<Dim> {
        if !self.has_row_count {
            return row_count(first);
        }
        first.check_scalar()?;
        first.size()
    }

    /// The splits of each ragged axis. As in TensorFlow, they may leave out some items at the end.
    fn nested_splits(&self, cx: &Context<'_>, args: &Args<'_>, mut rows: usize) -> KernelResult<Vec<Tensor>> {
        let mut nested = Vec::with_capacity(self.partitions.len());
        let operands = args.iter().skip(FIRST_PARTITION + usize::from(self.has_row_count));
        for (&partition, operand) in self.partitions.iter().zip(operands) {
            let mut splits = cx.cast(operand, DType::I64)?;
            if partition == Partition::RowIds {
                check_sorted_ids(splits.values(), rows)?;
                splits = splits_of_sorted(cx, splits.values(), rows)?;
            }
            let given = splits.len() - 1;
            let span = checked_span(splits.values(), usize::MAX)?;
            ensure!(given <= rows, "there are splits for {given} rows, but only {rows} rows");
            ensure!(span.start == 0, "the splits must start at 0, but start at {}", span.start);
            rows = span.end;
            nested.push(splits);
        }
        ensure!(rows <= args[1].shape()[0], "the partitions have {rows} items, more than {}", args.fact(1));
        Ok(nested)
    }
}

impl Kernel for RaggedTensorToTensor {
    const DEF: KernelDef = KernelDef::pure("tf.RaggedTensorToTensor", "Pads or crops a ragged tensor to a dense one.")
        .inputs(&[
            Input::index("shape"),
            Input::main("values"),
            Input::main("default_value"),
            Input::index("row_partition_tensors").list(),
        ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let names: Vec<String> = attrs.get("row_partition_types")?;
        let has_row_count = names.first().is_some_and(|name| name == "FIRST_DIM_SIZE");
        let partition = |name: &String| match name.as_str() {
            "ROW_SPLITS" => Ok(Partition::Splits),
            "VALUE_ROWIDS" => Ok(Partition::RowIds),
            _ => bail!("a row partition is {name:?}, but must be ROW_SPLITS or VALUE_ROWIDS"),
        };
        let partitions: Vec<_> = names[usize::from(has_row_count)..].iter().map(partition).collect::<Result<_, _>>()?;
        ensure!(!partitions.is_empty(), "there must be at least one row partition");
        ensure!(has_row_count || partitions[0] == Partition::Splits, "a leading VALUE_ROWIDS needs FIRST_DIM_SIZE");
        Ok(Self { has_row_count, partitions })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let values = args[1];
        let default = args[2];
        let depth = self.partitions.len();
        let given = args.len() - FIRST_PARTITION;
        let wanted = depth + usize::from(self.has_row_count);
        ensure!(given == wanted, "there are {wanted} row_partition_types, but {given} operands for them");
        self.outer_rows(args[FIRST_PARTITION])?;
        for (partition, &operand) in self.partitions.iter().zip(&args[args.len() - depth..]) {
            match partition {
                Partition::Splits => row_count(operand)?,
                Partition::RowIds => operand.of_rank::<1>()?[0],
            };
        }
        let row = &values.of_rank_at_least(1)?[1..];
        if let Ok(dims) = default.dims() {
            let fits = |(&own, &size): (&Dim, &Dim)| own.may_be(1) || own.may_be(size);
            let broadcasts = dims.len() <= row.len() && dims.iter().rev().zip(row.iter().rev()).all(fits);
            ensure!(broadcasts, "{default} must broadcast to a row of {values}");
        }
        let dims = requested_dims(args[0], 1 + depth + row.len())?;
        let Some(row) = Dim::merge_all(&dims[1 + depth..], row) else {
            bail!("the shape {} must end with that of a row of {values}", Bracketed(&dims))
        };
        Ok(values.shaped(dims[..=depth].iter().copied().chain(row)).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let rows = self.outer_rows(args.fact(FIRST_PARTITION))?.known()?;
        let row_shape = &args[1].shape()[1..];
        let nested = self.nested_splits(cx, &args, rows)?;
        let widths = nested.iter().map(|splits| longest_row(splits.values()));
        let natural = std::iter::once(rows).chain(widths).chain(row_shape.iter().copied());
        let requested = requested_dims(args.fact(0), 1 + nested.len() + row_shape.len())?;
        let shape: Shape = requested.iter().zip(natural).map(|(dim, size)| dim.get().unwrap_or(size)).collect();
        let mut out = filled(cx, &shape, &args[2])?;
        if out.is_empty() {
            return Ok(out.into());
        }

        // Axis by axis, where each item lands among the result's items of that depth.
        let place = |parent: i64, at: usize, size: usize| match parent != DROPPED && at < size {
            true => parent * size as i64 + at as i64,
            false => DROPPED,
        };
        let mut targets = collect_ints(cx, &[nested[0].len() - 1], (0..).map(|row| place(0, row, shape[0])))?;
        for (splits, &size) in nested.iter().map(Tensor::values::<i64>).zip(&shape[1..]) {
            let rows = row_ranges(splits).zip(targets.values::<i64>());
            let items = rows.flat_map(|(row, &parent)| (0..row.len()).map(move |at| place(parent, at, size)));
            targets = collect_ints(cx, &[splits[splits.len() - 1] as usize], items)?;
        }
        put_rows(&args[1], row_shape.iter().product(), targets.values(), &mut out);
        Ok(out.into())
    }
}
