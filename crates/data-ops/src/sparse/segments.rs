//! Reducing the rows of each segment to one.

use chainrt_core::Device;
use chainrt_core::device::transfer::Intent;
use chainrt_core::tensor::cast::Castable;
use chainrt_kernels::cuda::{Combiner, Segmentation};
use chainrt_ops::arrays::{checked_indices, checked_on_gpu};
use chainrt_ops::prelude::*;
use half::{bf16, f16};

use super::groups::Groups;
use super::rows::{merge_leading, take_rows};
use super::splits::{check_sorted_ids, row_ranges, splits_of_sorted};
use super::{given_size, row_dims, with_rows};

const IDS: Input = Input::of("segment_ids", DTypes::INDICES);
const PICKS: Input = Input::of("indices", DTypes::INDICES);

/// The rows of `data` in each segment.
struct Segments {
    data: Tensor,
    groups: Groups,
}

impl Segments {
    /// Halves are widened here and not by `computes`, which would convert all of a table to read a few of its rows.
    fn reduce(mut self, cx: &Context<'_>, combiner: Combiner) -> Tensors {
        let dtype = self.data.dtype();
        if DTypes::HALVES.contains(dtype) {
            if let Some(rows) = self.groups.members.take_if(|rows| rows.len() < self.data.shape()[0]) {
                self.data = take_rows(cx, &self.data, &rows)?;
            }
            self.data = cx.cast(&self.data, DType::F32)?;
        }
        let mut shape = Shape::from_slice(self.data.shape());
        shape[0] = self.groups.splits.len() - 1;
        let mut out = cx.allocate(self.data.dtype(), &shape)?;
        if !out.is_empty() {
            out = self.combine(cx, combiner, dtype, out)?;
        }
        Ok(cx.cast(&out, dtype)?.into())
    }

    fn combine(&self, cx: &Context<'_>, combiner: Combiner, stored: DType, out: Tensor) -> KernelResult<Tensor> {
        use Combiner::*;
        let dtype = out.dtype();
        let out = match combiner {
            Sum | Mean | SqrtN => with_type!(NUMBERS, dtype, T => Ok(self.fold(cx, [T::ZERO; 2], T::plus, out))),
            Prod => with_type!(NUMBERS, dtype, T => Ok(self.fold(cx, [T::ONE; 2], T::times, out))),
            Max | FiniteMax => with_type!(REALS, dtype, T => {
                let seeds = if let Max = combiner { [T::LOWEST, T::ZERO] } else { [finite_range(stored)[0]; 2] };
                Ok(self.fold(cx, seeds, T::greater_of, out))
            }),
            Min | FiniteMin => with_type!(REALS, dtype, T => {
                let seeds = if let Min = combiner { [T::HIGHEST, T::ZERO] } else { [finite_range(stored)[1]; 2] };
                Ok(self.fold(cx, seeds, T::lesser_of, out))
            }),
        }?;
        match combiner {
            Mean => with_type!(NUMBERS, dtype, T => Ok(self.scale(out, |sum: T, rows| T::mean(sum.to_total(), rows)))),
            SqrtN => with_type!(FLOATS, dtype, T => Ok(self.scale(out, |sum: T, rows| sum / (rows as T).sqrt()))),
            _ => Ok(out),
        }
    }

    /// A segment is folded from `start`, in the order of its rows. One without rows is `empty`.
    fn fold<T: Number>(
        &self,
        cx: &Context<'_>,
        [start, empty]: [T; 2],
        combine: impl Fn(T, T) -> T + Sync,
        mut out: Tensor,
    ) -> Tensor {
        let data = self.data.values::<T>();
        let count = out.shape()[0];
        let row_len = out.len() / count;
        let cost = row_len.saturating_mul(self.groups.total() / count + 1);
        cx.for_rows(out.values_mut::<T>(), row_len, cost, |first, out| {
            for (totals, rows) in out.chunks_exact_mut(row_len).zip(self.groups.iter_from(first)) {
                let seed = if rows.len() == 0 { empty } else { start };
                if let [total] = totals {
                    *total = rows.fold(seed, |total, row| combine(total, data[row]));
                    continue;
                }
                totals.fill(seed);
                for row in rows {
                    let terms = &data[row * row_len..][..row_len];
                    totals.iter_mut().zip(terms).for_each(|(total, &term)| *total = combine(*total, term));
                }
            }
        });
        out
    }

    /// Calls `scaled` on the sums of the segments of several rows, with that number.
    fn scale<T: Number>(&self, mut out: Tensor, scaled: impl Fn(T, usize) -> T) -> Tensor {
        let row_len = out.len() / out.shape()[0];
        let segments = out.values_mut::<T>().chunks_exact_mut(row_len).zip(row_ranges(self.groups.splits.values()));
        for (sums, rows) in segments.filter(|segment| segment.1.len() > 1) {
            sums.iter_mut().for_each(|sum| *sum = scaled(*sum, rows.len()));
        }
        out
    }
}

/// The lowest and the highest finite value of `dtype`, which is computed with as `T`.
fn finite_range<T: Real + Castable>(dtype: DType) -> [T; 2] {
    let highest: T = match dtype {
        DType::F16 => f16::MAX.cast(),
        DType::BF16 => bf16::MAX.cast(),
        DType::F32 => f32::MAX.cast(),
        DType::F64 => f64::MAX.cast(),
        _ => return [T::LOWEST, T::HIGHEST],
    };
    [highest.negated(), highest]
}

/// Groups rows by their sorted segment ids. Without a `count`, the last id is that of the last segment.
fn sorted_groups(cx: &Context<'_>, ids: &Tensor, count: Option<usize>, rows: Option<Tensor>) -> KernelResult<Groups> {
    let ids = cx.cast(ids, DType::I64)?;
    let ids = ids.values::<i64>();
    Ok(Groups { splits: splits_of_sorted(cx, ids, checked_count(ids, count)?)?, members: rows })
}

/// Checks sorted ids, and gives the number of segments.
fn checked_count(ids: &[i64], count: Option<usize>) -> KernelResult<usize> {
    let count = count.unwrap_or_else(|| ids.iter().max().map_or(0, |&last| last.max(0) as usize + 1));
    check_sorted_ids(ids, count).map(|()| count)
}

/// Ids that the host needs for a shape or for an error, which is no business of the transfer guard.
fn downloaded(cx: &Context<'_>, ids: &Tensor) -> KernelResult<Tensor> {
    Ok(cx.send(ids, Device::HOST, Intent::Unguarded)?.cast(DType::I64)?)
}

/// Fills `out`, which has a row for each segment.
fn reduce_on_gpu(
    gpu: Cuda<'_>,
    combiner: Combiner,
    segmentation: Segmentation<'_>,
    data: &Tensor,
    out: Tensor,
) -> Tensors {
    gpu.reduce_segments(combiner, out.shape()[1..].iter().product(), segmentation, [data.array(), out.array()])?;
    Ok(out.into())
}

/// A tensor with `count` rows like those of `data`.
fn allocate_rows(cx: &Context<'_>, data: &Tensor, count: usize) -> KernelResult<Tensor> {
    cx.allocate(data.dtype(), &[&[count], &data.shape()[1..]].concat())
}

/// Each row has an id, and the ids are sorted.
mod sorted {
    use super::*;

    pub(super) const INPUTS: &[Input] = &[Input::main("data"), IDS];

    pub(super) fn shapes(args: &[Fact<'_>]) -> Types {
        args[1].of_rank::<1>()?;
        Ok(with_rows(args[0], Dim::UNKNOWN, row_dims(args[0], args[1])?).into())
    }

    pub(super) fn segments(cx: &Context<'_>, args: &Args<'_>) -> KernelResult<Segments> {
        Ok(Segments { data: args[0].clone(), groups: sorted_groups(cx, &args[1], None, None)? })
    }

    pub(super) fn cuda(cx: &Context<'_>, gpu: Cuda<'_>, args: &Args<'_>, combiner: Combiner) -> Tensors {
        let out = allocate_rows(cx, &args[0], checked_count(downloaded(cx, &args[1])?.values(), None)?)?;
        reduce_on_gpu(gpu, combiner, Segmentation::Sorted(args[1].array()), &args[0], out)
    }
}

/// The ids have any rank and order, and a negative one drops its row.
mod unsorted {
    use super::*;

    pub(super) const INPUTS: &[Input] = &[
        Input::main("data"),
        Input::of("segment_ids", DTypes::INDICES.or(DTypes::of(&[DType::I16]))),
        Input::index("num_segments"),
    ];

    pub(super) fn shapes(args: &[Fact<'_>]) -> Types {
        Ok(with_rows(args[0], given_size(args[2])?, row_dims(args[0], args[1])?).into())
    }

    pub(super) fn segments(cx: &Context<'_>, args: &Args<'_>) -> KernelResult<Segments> {
        let ids = cx.cast(&args[1], DType::I64)?;
        let count = cx.output_shape(0)?[0];
        check_ids(ids.values(), count)?;
        Ok(Segments { data: merge_leading(&args[0], ids.rank())?, groups: Groups::by_key(cx, ids.values(), count)? })
    }

    pub(super) fn cuda(cx: &Context<'_>, gpu: Cuda<'_>, args: &Args<'_>, combiner: Combiner) -> Tensors {
        let ids = cx.cast(&args[1], if args[1].dtype() == DType::I64 { DType::I64 } else { DType::I32 })?;
        let (segmentation, count) = (Segmentation::Unsorted(ids.array()), cx.output_shape(0)?[0]);
        if !gpu.has_valid_ids(segmentation, count)? {
            check_ids(downloaded(cx, &ids)?.values(), count)?;
        }
        reduce_on_gpu(gpu, combiner, segmentation, &args[0], cx.output(0)?)
    }

    fn check_ids(ids: &[i64], count: usize) -> KernelResult<()> {
        match ids.iter().find(|&&id| id >= count as i64) {
            Some(id) => bail!("the id {id} is not below num_segments, which is {count}"),
            None => Ok(()),
        }
    }
}

/// The rows are picked by index, and each pick has an id. The ids are sorted.
mod picked {
    use super::*;

    pub(super) const INPUTS: &[Input] = &[Input::main("data"), PICKS, IDS];

    pub(super) fn shapes(args: &[Fact<'_>]) -> Types {
        let [picks] = args[1].of_rank()?;
        let [ids] = args[2].of_rank()?;
        ensure!(picks.may_be(ids), "{} and {} must have the same length", args[1], args[2]);
        let count = args.get(3).map_or(Ok(Dim::UNKNOWN), |&count| given_size(count))?;
        Ok(with_rows(args[0], count, &args[0].of_rank_at_least(1)?[1..]).into())
    }

    pub(super) fn segments(cx: &Context<'_>, args: &Args<'_>) -> KernelResult<Segments> {
        let rows = checked_indices(cx, &args[1], args[0].shape()[0])?;
        let count = if args.len() > 3 { Some(cx.output_shape(0)?[0]) } else { None };
        Ok(Segments { data: args[0].clone(), groups: sorted_groups(cx, &args[2], count, Some(rows))? })
    }

    pub(super) fn cuda(cx: &Context<'_>, gpu: Cuda<'_>, args: &Args<'_>, combiner: Combiner) -> Tensors {
        let rows = checked_on_gpu(cx, gpu, &args[1], args[0].shape()[0])?;
        let segmentation = Segmentation::Picked { rows: rows.array(), ids: args[2].array() };
        let given = if args.len() > 3 { Some(cx.output_shape(0)?[0]) } else { None };
        let count = match given {
            Some(count) if gpu.has_valid_ids(segmentation, count)? => count,
            _ => checked_count(downloaded(cx, &args[2])?.values(), given)?,
        };
        reduce_on_gpu(gpu, combiner, segmentation, &args[0], allocate_rows(cx, &args[0], count)?)
    }
}

/// The segment ops that pick rows as those of [`picked`] do, and are also given the number of segments.
mod counted {
    pub(super) use super::picked::{cuda, segments, shapes};
    use super::*;

    pub(super) const INPUTS: &[Input] = &[Input::main("data"), PICKS, IDS, Input::index("num_segments")];
}

/// Defines ops, each with the module that reads its operands, a combiner, a dtype set and a summary.
macro_rules! segment_ops {
    ($($name:ident $form:ident $combiner:ident $dtypes:ident $summary:literal;)*) => {
        pub(super) const KERNELS: &[Entry] = &[$(cuda_entry::<$name>()),*];

        $(struct $name;

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary)
                .inputs($form::INPUTS)
                .dtypes(DTypes::$dtypes);

            fn create(_: &Attrs) -> KernelResult<Self> {
                Ok(Self)
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                $form::shapes(args)
            }

            fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
                $form::segments(cx, &args)?.reduce(cx, Combiner::$combiner)
            }
        }

        impl CudaKernel for $name {
            const CUDA_DTYPES: DTypes = CUDA_NUMBERS;

            fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
                $form::cuda(cx, gpu, &args, Combiner::$combiner)
            }
        })*
    };
}

segment_ops! {
    SegmentSum sorted Sum NUMBERS "Adds up each run of rows with one id.";
    SegmentMean sorted Mean NUMBERS "Averages each run of rows with one id.";
    SegmentProd sorted Prod NUMBERS "Multiplies each run of rows with one id.";
    SegmentMax sorted Max REALS "The maximum of each run of rows with one id.";
    SegmentMin sorted Min REALS "The minimum of each run of rows with one id.";
    UnsortedSegmentSum unsorted Sum NUMBERS "Adds up the rows that share an id.";
    UnsortedSegmentProd unsorted Prod NUMBERS "Multiplies the rows that share an id.";
    UnsortedSegmentMax unsorted FiniteMax REALS "The maximum of the rows that share an id.";
    UnsortedSegmentMin unsorted FiniteMin REALS "The minimum of the rows that share an id.";
    SparseSegmentSum picked Sum REALS "Picks rows and adds up each segment.";
    SparseSegmentMean picked Mean FLOATS "Picks rows and averages each segment.";
    SparseSegmentSqrtN picked SqrtN FLOATS "Picks rows and divides each segment's sum by the root of its size.";
    SparseSegmentSumWithNumSegments counted Sum REALS "SparseSegmentSum for a given number of segments.";
    SparseSegmentMeanWithNumSegments counted Mean FLOATS "SparseSegmentMean for a given number of segments.";
    SparseSegmentSqrtNWithNumSegments counted SqrtN FLOATS "SparseSegmentSqrtN for a given number of segments.";
}
