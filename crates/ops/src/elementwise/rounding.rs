//! Ops that move a number to a nearby one: rounding, signs and clipping.

use chainrt_kernels::scalar::{Binary, Unary};

use super::cuda::{combine, cuda_functions};
use super::{CHEAP, EXPENSIVE, Function, broadcasting, compiled, elementwise_ops, map, plain_ops, routine_of};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    cuda_entry::<Ceil>(),
    cuda_entry::<ClipByValue>(),
    cuda_entry::<Floor>(),
    cuda_entry::<Rint>(),
    cuda_entry::<Round>(),
    cuda_entry::<Sign>(),
];

elementwise_ops! {
    Floor = Unary::Floor, FLOATS, CHEAP, "Rounds down.", |x| x.floor();
    Ceil = Unary::Ceil, FLOATS, CHEAP, "Rounds up.", |x| x.ceil();
    Rint = Unary::Round, FLOATS, CHEAP, "Rounds to the nearest integer, and halves to the even one.",
        |x| x.round_ties_even();
}

plain_ops! {
    Round(x) DTypes::REALS, "As `Rint`, but it also takes integers.", broadcasting, round, is Unary::Round,
        routine |args, result| Rint.routine(args, result);
    Sign(x) DTypes::NUMBERS, "`x / |x|`, or 0 where `x` is 0.", broadcasting,
        |cx, args| sign(args[0].dtype())?.cpu(cx, args), is Unary::Sign,
        routine |args, result| routine_of(sign(args[0].dtype()).ok()?, args, result);
    ClipByValue(t, clip_value_min, clip_value_max) DTypes::REALS, "Clamps to a range.", clipped_type,
        |cx, args| with_type!(REALS, args[0].dtype(), T => clip::<T>(cx, args)), maps elementwise();
}

cuda_functions! {
    CUDA_FLOATS: Floor, Ceil, Rint, Round, Sign;
}

fn round(cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
    if DTypes::INTEGERS.contains(args[0].dtype()) { Ok(args.take(0).into()) } else { Rint.cpu(cx, args) }
}

fn sign(dtype: DType) -> KernelResult<&'static dyn Function> {
    if DTypes::COMPLEX.contains(dtype) {
        return with_type!(COMPLEX, dtype, T => {
            Ok(compiled!(T, 4 * EXPENSIVE, |z| if z == T::ZERO { T::ZERO } else { z / z.norm() }))
        });
    }
    with_type!(REALS, dtype, T => Ok(compiled!(T, CHEAP, |x| real_sign(x))))
}

#[inline(always)]
fn real_sign<T: Real>(x: T) -> T {
    let unless_positive = if x < T::ZERO { T::ONE.negated() } else { x.magnitude() };
    if x > T::ZERO { T::ONE } else { unless_positive }
}

fn clipped_type(args: &[Fact<'_>]) -> Types {
    let dims = args[0].dims()?;
    for limit in &args[1..] {
        let fits = limit.dims().map_or(true, |limit| limit.is_empty() || Dim::merge_all(limit, dims).is_some());
        ensure!(fits, "{limit} must be a scalar or have the shape of {}", args[0]);
    }
    Ok(args[0].to_type().into())
}

fn clip<T: Real>(cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
    if let (&[low], &[high]) = (args[1].values::<T>(), args[2].values::<T>()) {
        return map(cx, args, CHEAP, move |x: T| x.lesser_of(high).greater_of(low));
    }
    let mut out = cx.writable(args.take(0))?;
    let (lows, highs) = (args[1].values::<T>(), args[2].values::<T>());
    let at = |limits: &[T], index: usize| limits[index.min(limits.len() - 1)];
    cx.for_rows(out.values_mut::<T>(), 1, EXPENSIVE, |first, part| {
        for (index, x) in (first..).zip(part) {
            *x = x.lesser_of(at(highs, index)).greater_of(at(lows, index));
        }
    });
    Ok(out.into())
}

impl CudaKernel for ClipByValue {
    const CUDA_DTYPES: DTypes = CUDA_NUMBERS;

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, mut args: Args<'_>) -> Tensors {
        let (out, overwritten) = cx.output_over(&mut args, &[0])?;
        combine(gpu, Binary::Min, [if overwritten.is_some() { &out } else { &args[0] }, &args[2]], &out)?;
        combine(gpu, Binary::Max, [&out, &args[1]], &out)?;
        Ok(out.into())
    }
}
