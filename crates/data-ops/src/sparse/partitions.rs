//! Dealing rows out to several tensors, and putting them together again.

use chainrt_dialect::limits::MAX_RESULTS;
use chainrt_ops::arrays::checked_indices;
use chainrt_ops::prelude::*;

use super::groups::Groups;
use super::rows::{merge_leading, put_rows, take_rows, zeros};
use super::{I32, row_dims, with_rows};

pub(super) const KERNELS: &[Entry] =
    &[entry::<DynamicPartition>(), entry::<DynamicStitch>(), entry::<ParallelDynamicStitch>()];

struct DynamicPartition {
    count: usize,
}

impl Kernel for DynamicPartition {
    const DEF: KernelDef = KernelDef::pure("tf.DynamicPartition", "Sends each row to the result that its id names.")
        .inputs(&[Input::main("data"), Input::of("partitions", I32)])
        .outputs(&[Output::list("outputs", "num_partitions")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let count = attrs.get("num_partitions")?;
        ensure!((1..=MAX_RESULTS).contains(&count), "num_partitions is {count}, but must be in [1, {MAX_RESULTS}]");
        Ok(Self { count })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let part = with_rows(args[0], Dim::UNKNOWN, row_dims(args[0], args[1])?);
        Ok(std::iter::repeat_n(part, self.count).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let data = merge_leading(&args[0], args[1].rank())?;
        let ids = checked_indices(cx, &args[1], self.count)?;
        Groups::by_key(cx, ids.values(), self.count)?.to_tensors(cx).map(|rows| take_rows(cx, &data, &rows?)).collect()
    }
}

const STITCHED: &[Input] = &[Input::of("indices_and_data", DTypes::ANY).list()];

struct DynamicStitch;

impl Kernel for DynamicStitch {
    const DEF: KernelDef =
        KernelDef::pure("tf.DynamicStitch", "Puts the rows of several tensors where their indices say.")
            .inputs(STITCHED);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let count = args.len() / 2;
        ensure!(count > 0 && args.len() == 2 * count, "{} operands are not pairs of indices and data", args.len());
        let first = args[count].named("data");
        let mut row = Dims::from_slice(row_dims(first, args[0].named("indices"))?);
        for (indices, data) in args.iter().zip(&args[count..]) {
            let indices = indices.named("indices");
            let data = data.named("data");
            ensure!(indices.dtype() == DType::I32, "{indices} must be i32");
            ensure!(data.dtype() == first.dtype(), "{first} and {data} must have the same dtype");
            let Some(merged) = Dim::merge_all(&row, row_dims(data, indices)?) else {
                bail!("the rows of {data} must have the shape {}, like those of {first}", Bracketed(&row))
            };
            row = merged;
        }
        Ok(with_rows(first, Dim::UNKNOWN, &row).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let count = args.len() / 2;
        let last = args.iter().take(count).flat_map(Tensor::values::<i32>).max();
        let rows = last.map_or(0, |&last| last.max(0) as usize + 1);
        let row = &args[count].shape()[args[0].rank()..];
        let mut out = zeros(cx, args[count].dtype(), &[&[rows], row].concat())?;
        for (indices, data) in args.iter().zip(args.iter().skip(count)) {
            put_rows(data, row.iter().product(), checked_indices(cx, indices, rows)?.values(), &mut out);
        }
        Ok(out.into())
    }
}

struct ParallelDynamicStitch;

impl Kernel for ParallelDynamicStitch {
    const DEF: KernelDef =
        KernelDef::pure("tf.ParallelDynamicStitch", "DynamicStitch for indices that do not repeat.").inputs(STITCHED);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        DynamicStitch.shapes(args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        DynamicStitch.cpu(cx, args)
    }
}
