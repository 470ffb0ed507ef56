//! Fourier transforms of tensors that are not empty, a row at a time. An inverse divides by the length.

use std::ops::Range;

use chainrt_core::memory::check_room;
use chainrt_ops::arrays::{copy_strided, strides, transposed};
use chainrt_ops::prelude::*;
use foldhash::HashSet;
use num_complex::Complex;
use parking_lot::Mutex;
use realfft::RealFftPlanner;
use rustfft::{FftDirection, FftNum, FftPlanner};

const SIZED_BY_THE_PLAN: &str = "the buffers have the sizes that the plan asks for";

/// A planner forgets its plans once their lengths add up to more than this, since each request may bring a new one.
const MAX_PLANNED_POINTS: usize = 1 << 22;
/// For a length with a large prime factor, a plan and its scratch space take up to so many bytes for each point.
const BYTES_PER_POINT: usize = 256;

/// A planner keeps its plans, so the session keeps the planner.
struct Planner<P> {
    planner: P,
    lengths: HashSet<usize>,
}

/// What `plan` gives, from the session's planner of the type `P`, for rows of `len` points.
fn planned<P: Send + 'static, R>(
    cx: &Context<'_>,
    create: fn() -> P,
    len: usize,
    plan: impl FnOnce(&mut P) -> R,
) -> KernelResult<R> {
    let unnamed = ByteString::default();
    let new = || Planner { planner: create(), lengths: HashSet::default() };
    let shared = cx.resources.get_or_create(&unnamed, &unnamed, || Mutex::new(new()));
    let mut kept = shared.lock();
    if !kept.lengths.contains(&len) {
        if kept.lengths.iter().sum::<usize>() > MAX_PLANNED_POINTS {
            *kept = new();
        }
        check_room(len.saturating_mul(BYTES_PER_POINT))?;
        kept.lengths.insert(len);
    }
    Ok(plan(&mut kept.planner))
}

fn row_len(tensor: &Tensor) -> usize {
    tensor.shape()[tensor.rank() - 1]
}

fn cost(len: usize) -> usize {
    len * (len.ilog2() as usize + 1)
}

fn reciprocal<T: FftNum + Number>(len: usize) -> T {
    T::mean(T::ONE.to_total(), len)
}

/// `input` with its last axes cut to `sizes`.
fn cropped(cx: &Context<'_>, input: Tensor, sizes: &[usize]) -> KernelResult<Tensor> {
    if input.shape().ends_with(sizes) {
        return Ok(input);
    }
    let shape = [&input.shape()[..input.rank() - sizes.len()], sizes].concat();
    let mut out = cx.allocate(input.dtype(), &shape)?;
    let strides = strides(input.shape());
    copy_strided(cx, &input, 0, shape.iter().zip(&strides).map(|(&size, &stride)| (size, stride as isize)), &mut out)?;
    Ok(out)
}

fn transform_rows<T: FftNum + Number>(
    cx: &Context<'_>,
    rows: &mut [Complex<T>],
    len: usize,
    direction: FftDirection,
) -> KernelResult<()> {
    let plan = planned(cx, FftPlanner::<T>::new, len, |planner| planner.plan_fft(len, direction))?;
    let scale = reciprocal::<T>(len);
    cx.for_rows(rows, len, cost(len), |_, part| {
        let mut scratch = vec![Complex::new(T::ZERO, T::ZERO); plan.get_inplace_scratch_len()];
        // One at a time: a plan may round differently in pairs of rows, which depend on the threads.
        for row in part.chunks_mut(len) {
            plan.process_with_scratch(row, &mut scratch);
            if direction == FftDirection::Inverse {
                row.iter_mut().for_each(|z| *z = z.scale(scale));
            }
        }
    });
    Ok(())
}

pub(super) fn complex_transform<T: FftNum + Number>(
    cx: &Context<'_>,
    mut tensor: Tensor,
    axes: Range<usize>,
    direction: FftDirection,
) -> KernelResult<Tensor>
where
    Complex<T>: Element,
{
    let last = tensor.rank() - 1;
    for axis in axes {
        let mut order: Shape = (0..=last).collect();
        order.swap(axis, last);
        let len = tensor.shape()[axis];
        let mut rows = if axis == last { cx.writable(tensor)? } else { transposed(cx, &tensor, &order)? };
        transform_rows::<T>(cx, rows.values_mut(), len, direction)?;
        tensor = if axis == last { rows } else { transposed(cx, &rows, &order)? };
    }
    Ok(tensor)
}

/// The spectrum of the first `sizes` along the last axes of `input`. `out` has the result's type.
pub(super) fn from_real<T: FftNum + Number>(
    cx: &Context<'_>,
    input: Tensor,
    sizes: &[usize],
    mut out: Tensor,
) -> KernelResult<Tensor>
where
    Complex<T>: Element,
{
    let input = cropped(cx, input, sizes)?;
    let len = row_len(&input);
    let bins = row_len(&out);
    let signals = input.values::<T>();
    let plan = planned(cx, RealFftPlanner::<T>::new, len, |planner| planner.plan_fft_forward(len))?;
    cx.for_rows(out.values_mut::<Complex<T>>(), bins, cost(len), |first, part| {
        let mut clobbered = plan.make_input_vec();
        let mut scratch = plan.make_scratch_vec();
        for (spectrum, signal) in part.chunks_mut(bins).zip(signals[first * len..].chunks(len)) {
            clobbered.copy_from_slice(signal);
            plan.process_with_scratch(&mut clobbered, spectrum, &mut scratch).expect(SIZED_BY_THE_PLAN);
        }
    });
    complex_transform::<T>(cx, out, input.rank() - sizes.len()..input.rank() - 1, FftDirection::Forward)
}

/// The inverse of [`from_real`].
pub(super) fn to_real<T: FftNum + Number>(
    cx: &Context<'_>,
    input: Tensor,
    sizes: &[usize],
    mut out: Tensor,
) -> KernelResult<Tensor>
where
    Complex<T>: Element,
{
    let outer_axes = input.rank() - sizes.len()..input.rank() - 1;
    let input = complex_transform::<T>(cx, cropped(cx, input, sizes)?, outer_axes, FftDirection::Inverse)?;
    let len = row_len(&out);
    let bins = row_len(&input);
    let spectra = input.values::<Complex<T>>();
    let plan = planned(cx, RealFftPlanner::<T>::new, len, |planner| planner.plan_fft_inverse(len))?;
    let scale = reciprocal::<T>(len);
    cx.for_rows(out.values_mut::<T>(), len, cost(len), |first, part| {
        let mut scaled = plan.make_input_vec();
        let mut scratch = plan.make_scratch_vec();
        for (signal, spectrum) in part.chunks_mut(len).zip(spectra[first * bins..].chunks(bins)) {
            scaled.iter_mut().zip(spectrum).for_each(|(scaled, z)| *scaled = z.scale(scale));
            // No real signal has these imaginary parts. TensorFlow ignores them; the plan would refuse them.
            scaled[0].im = T::ZERO;
            if len.is_multiple_of(2) {
                scaled[bins - 1].im = T::ZERO;
            }
            plan.process_with_scratch(&mut scaled, signal, &mut scratch).expect(SIZED_BY_THE_PLAN);
        }
    });
    Ok(out)
}
