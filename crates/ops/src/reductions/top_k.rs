//! The greatest elements of each row. They are always sorted, which `sorted = false` allows too.

use std::cmp::Reverse;

use chainrt_kernels::cuda::Order;

use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<ApproxTopK>(), cuda_entry::<TopK>(), cuda_entry::<TopKV2>()];

const COUNTS: DTypes = DTypes::INDICES.or(DTypes::of(&[DType::I16]));

fn result_types(input: Fact<'_>, k: Dim, index_dtype: DType) -> Types {
    let mut dims = Dims::from_slice(input.of_rank_at_least(1)?);
    let last = dims.len() - 1;
    if let Some(len) = std::mem::replace(&mut dims[last], k).get() {
        ensure!(k.get().is_none_or(|k| k <= len), "k is {k}, but the last axis of {input} has only {len} elements");
        let countable = index_dtype.size().map_or(0, |bytes| 1_u64 << (8 * bytes - 1));
        ensure!(len as u64 <= countable, "the last axis of {input} is too long for indices of {index_dtype}");
    }
    Ok([input.shaped(dims.clone()), TensorType::new(index_dtype, dims)].into())
}

/// An element's rank and its index. The least candidate is the best.
type Candidate = (Reverse<u64>, usize);

/// An integer that orders as the float does. The zeros are equal, and NaN is the greatest.
fn float_rank(x: impl Into<f64>) -> u64 {
    let x: f64 = x.into();
    match (x + 0.0).to_bits() {
        _ if x.is_nan() => u64::MAX,
        bits if x < 0.0 => !bits,
        bits => bits | 1 << 63,
    }
}

/// Keeps the best `k`, and gives the index of the worst of those.
fn prune(candidates: &mut Vec<Candidate>, k: usize) -> usize {
    let worst = candidates.select_nth_unstable(k - 1).1.1;
    candidates.truncate(k);
    worst
}

fn write_best(candidates: &mut Vec<Candidate>, indices: &mut [i64]) {
    prune(candidates, indices.len());
    candidates.sort_unstable();
    indices.iter_mut().zip(candidates.drain(..)).for_each(|(index, candidate)| *index = candidate.1 as i64);
}

/// Once `k` candidates are known, nearly every group of elements is dismissed by one vectorised comparison.
fn find_best<T: Real>(cx: &Context<'_>, input: &Tensor, rank: impl Fn(T) -> u64 + Sync) -> KernelResult<Tensor> {
    const GROUP: usize = 32;
    let mut indices = cx.allocate(DType::I64, cx.output_shape(1)?)?;
    let last = input.rank() - 1;
    let (len, k, values) = (input.shape()[last], indices.shape()[last], input.values::<T>());
    cx.for_rows(indices.values_mut::<i64>(), k, len + 64 * k, |first, part| {
        let mut candidates = Vec::with_capacity(len.min(2 * k + GROUP));
        for (indices, row) in part.chunks_mut(k).zip(values[first * len..].chunks(len)) {
            let mut bar = None;
            for (start, group) in (0..).step_by(GROUP).zip(row.chunks(GROUP)) {
                if bar.is_some_and(|bar| group.iter().fold(true, |all, &x| all & (x <= bar))) {
                    continue;
                }
                let contenders = (start..).zip(group).filter(|&(_, &x)| !bar.is_some_and(|bar| x <= bar));
                candidates.extend(contenders.map(|(index, &x)| (Reverse(rank(x)), index)));
                if candidates.len() >= 2 * k {
                    bar = Some(row[prune(&mut candidates, k)]);
                }
            }
            write_best(&mut candidates, indices);
        }
    });
    Ok(indices)
}

fn top_k(cx: &Context<'_>, input: &Tensor, index_dtype: DType) -> Tensors {
    if let Some(gpu) = cx.gpu() {
        return top_k_on_gpu(cx, gpu, input, index_dtype);
    }
    let indices = if DTypes::FLOATS.contains(input.dtype()) {
        with_type!(FLOATS, input.dtype(), T => find_best::<T>(cx, input, float_rank))
    } else {
        with_type!(INTEGERS, input.dtype(), T => find_best(cx, input, |x: T| i128::from(x).abs_diff(T::MIN.into()) as u64))
    }?;
    let mut values = cx.output(0)?;
    let last = input.rank() - 1;
    let (len, k) = (input.shape()[last], values.shape()[last]);
    with_slot!(input.dtype(), T => {
        let rows = input.slots::<T>().chunks(len).zip(indices.values::<i64>().chunks(k));
        for (values, (row, indices)) in values.slots_mut::<T>().chunks_mut(k).zip(rows) {
            values.iter_mut().zip(indices).for_each(|(value, &index)| T::clone_from(value, &row[index as usize]));
        }
    });
    Ok([values, cx.cast(&indices, index_dtype)?].into())
}

fn top_k_on_gpu(cx: &Context<'_>, gpu: Cuda<'_>, input: &Tensor, index_dtype: DType) -> Tensors {
    let values = cx.output(0)?;
    let indices = cx.allocate(if index_dtype == DType::I64 { DType::I64 } else { DType::I32 }, values.shape())?;
    let last = input.rank() - 1;
    let (len, k) = (input.shape()[last], values.shape()[last]);
    gpu.sort(Order::Descending, [values.len() / k, len, k], input.array(), [values.array(), indices.array()])?;
    Ok([values, cx.cast(&indices, index_dtype)?].into())
}

struct TopKV2 {
    index_dtype: DType,
}

impl Kernel for TopKV2 {
    const DEF: KernelDef = KernelDef::pure("tf.TopKV2", "The `k` greatest along the last axis, and their indices.")
        .inputs(&[Input::main("input"), Input::of("k", COUNTS).steering()])
        .computes(DTypes::REALS)
        .outputs(&[Output::one("values"), Output::one("indices")])
        .keeps_leading_axes(0, 1);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let index_dtype = attrs.get_or("index_type", DType::I32)?;
        ensure!(COUNTS.contains(index_dtype), "index_type is {index_dtype}, but must be one of: {COUNTS}");
        Ok(Self { index_dtype })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].check_scalar()?;
        let k = args[1].size()?;
        result_types(args[0], k, self.index_dtype)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        top_k(cx, &args[0], self.index_dtype)
    }
}

impl CudaKernel for TopKV2 {
    const CUDA_DTYPES: DTypes = CUDA_NUMBERS;
}

struct TopK {
    k: usize,
}

impl Kernel for TopK {
    const DEF: KernelDef = KernelDef::pure("tf.TopK", "As `TopKV2`, with `k` as an attribute.")
        .inputs(&[Input::main("input")])
        .computes(DTypes::REALS)
        .outputs(&[Output::one("values"), Output::one("indices")])
        .keeps_leading_axes(0, 1);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { k: attrs.get("k")? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        result_types(args[0], self.k.into(), DType::I32)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        top_k(cx, &args[0], DType::I32)
    }
}

impl CudaKernel for TopK {
    const CUDA_DTYPES: DTypes = CUDA_NUMBERS;
}

struct ApproxTopK {
    k: usize,
    axis: i64,
    takes_greatest: bool,
}

impl Kernel for ApproxTopK {
    const DEF: KernelDef = KernelDef::pure("tf.ApproxTopK", "The `k` greatest or least along the last axis, exactly.")
        .inputs(&[Input::main("input")])
        .computes(DTypes::FLOATS)
        .outputs(&[Output::one("values"), Output::one("indices")])
        .keeps_leading_axes(0, 1);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        ensure!(attrs.get_or("aggregate_to_topk", true)?, "aggregate_to_topk must be true");
        let (axis, takes_greatest) = (attrs.get_or("reduction_dimension", -1)?, attrs.get_or("is_max_k", true)?);
        Ok(Self { k: attrs.get("k")?, axis, takes_greatest })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        ensure!(args[0].axis(self.axis)? + 1 == args[0].rank()?, "reduction_dimension must be the last axis");
        result_types(args[0], self.k.into(), DType::I32)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        if self.takes_greatest {
            return top_k(cx, &args[0], DType::I32);
        }
        let negated = |tensor: &Tensor| {
            let mut out = cx.copy(tensor)?;
            with_type!(FLOATS, out.dtype(), T => {
                out.values_mut::<T>().iter_mut().for_each(|value| *value = -*value);
                Ok(())
            })?;
            KernelResult::Ok(out)
        };
        let found = top_k(cx, &negated(&args[0])?, DType::I32)?;
        Ok([negated(&found.0[0])?, found.0[1].clone()].into())
    }
}
