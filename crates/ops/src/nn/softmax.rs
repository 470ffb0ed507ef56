//! Softmax and its logarithm.

use chainrt_kernels::reduce::Reducer;
use chainrt_kernels::softmax::softmax;

use crate::elementwise::plain_ops;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[cuda_entry::<LogSoftmax>(), cuda_entry::<Softmax>()];

plain_ops! {
    Softmax(logits) DTypes::FLOATS, "Turns the last axis into probabilities.", rows_type, probabilities,
        is Primitive::Softmax { logarithm: entry::<LogSoftmax>().built_in() }, routine routine;
    LogSoftmax(logits) DTypes::FLOATS, "The logarithm of `Softmax`.", rows_type, log_probabilities,
        maps keeps_leading_axes(0, 1);
}

impl CudaKernel for Softmax {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        on_gpu(cx, gpu, args, false)
    }
}

impl CudaKernel for LogSoftmax {
    const CUDA_DTYPES: DTypes = CUDA_FLOATS;

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        on_gpu(cx, gpu, args, true)
    }
}

fn rows_type(args: &[Fact<'_>]) -> Types {
    args[0].of_rank_at_least(1)?;
    Ok(args[0].to_type().into())
}

fn probabilities(cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
    let mut out = cx.writable(args.take(0))?;
    let len = out.shape()[out.rank() - 1];
    match out.as_mut_slice() {
        Some(rows) => softmax(cx.cpu, rows, len),
        None => cx.for_rows(out.values_mut::<f64>(), len, 16 * len, |_, rows| {
            for row in rows.chunks_mut(len) {
                let greatest = row.iter().copied().fold(f64::LOWEST, f64::greater_of);
                row.iter_mut().for_each(|x| *x = (*x - greatest).exponential());
                let sum: f64 = row.iter().sum();
                row.iter_mut().for_each(|x| *x /= sum);
            }
        }),
    }
    Ok(out.into())
}

fn routine(args: &[Fact<'_>], result: &[usize]) -> Option<Routine> {
    let len = *result.last().filter(|_| args[0].dtype() == DType::F32)?;
    Some(Routine::new(move |cpu, operands, out| {
        let rows = out.values_mut();
        rows.copy_from_slice(operands[0].values());
        softmax(cpu, rows, len);
    }))
}

fn log_probabilities(cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
    let mut out = cx.writable(args.take(0))?;
    let len = out.shape()[out.rank() - 1];
    with_type!(FLOATS, out.dtype(), T => {
        log_softmax::<T>(cx, out.values_mut(), len);
        Ok(out.into())
    })
}

/// Replaces each row of `len` logits by the logarithm of its softmax.
pub(super) fn log_softmax<T: Elementary>(cx: &Context<'_>, rows: &mut [T], len: usize) {
    cx.for_rows(rows, len, 8 * len, |_, rows| {
        cx.cpu.vectorized(
            #[inline(always)]
            || {
                for row in rows.chunks_mut(len) {
                    let greatest = Reducer { identity: T::LOWEST, lift: |x| x, combine: T::greater_of }.fold(row);
                    for x in row.iter_mut() {
                        *x = x.minus(greatest);
                    }
                    let offset =
                        Reducer { identity: T::ZERO, lift: T::exponential, combine: T::plus }.fold(row).logarithm();
                    for x in row.iter_mut() {
                        *x = x.minus(offset);
                    }
                }
            },
        );
    });
}

fn on_gpu(cx: &Context<'_>, gpu: Cuda<'_>, mut args: Args<'_>, logarithm: bool) -> Tensors {
    let (out, overwritten) = cx.output_over(&mut args, &[0])?;
    let logits = if overwritten.is_some() { &out } else { &args[0] };
    gpu.softmax(out.shape()[out.rank() - 1], logarithm, logits.array(), out.array())?;
    Ok(out.into())
}
