//! Fourier transforms of tensors that are not empty, a row at a time. An inverse divides by the length.

use std::ops::Range;
use std::sync::Arc;

use num_complex::Complex;
use parking_lot::Mutex;
use realfft::RealFftPlanner;
use rustfft::{FftDirection, FftNum, FftPlanner};

use crate::ops::arrays::{copy_strided, strides, transposed};
use crate::ops::prelude::*;

const SIZED_BY_THE_PLAN: &str = "the buffers have the sizes that the plan asks for";

/// A planner keeps its plans, so the session keeps the planner.
fn planner<P: Send + 'static>(cx: &Context<'_>, create: fn() -> P) -> Arc<Mutex<P>> {
    let unnamed = ByteString::default();
    cx.resources.get_or_create(&unnamed, &unnamed, || Mutex::new(create()))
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
    let (mut out, strides) = (cx.allocate(input.dtype(), &shape)?, strides(input.shape()));
    copy_strided(cx, &input, 0, shape.iter().zip(&strides).map(|(&size, &stride)| (size, stride as isize)), &mut out)?;
    Ok(out)
}

fn transform_rows<T: FftNum + Number>(cx: &Context<'_>, rows: &mut [Complex<T>], len: usize, direction: FftDirection) {
    let plan = planner(cx, FftPlanner::<T>::new).lock().plan_fft(len, direction);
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
        transform_rows::<T>(cx, rows.values_mut(), len, direction);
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
    let (len, bins, signals) = (row_len(&input), row_len(&out), input.values::<T>());
    let plan = planner(cx, RealFftPlanner::<T>::new).lock().plan_fft_forward(len);
    cx.for_rows(out.values_mut::<Complex<T>>(), bins, cost(len), |first, part| {
        let (mut clobbered, mut scratch) = (plan.make_input_vec(), plan.make_scratch_vec());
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
    let (len, bins, spectra) = (row_len(&out), row_len(&input), input.values::<Complex<T>>());
    let (plan, scale) = (planner(cx, RealFftPlanner::<T>::new).lock().plan_fft_inverse(len), reciprocal::<T>(len));
    cx.for_rows(out.values_mut::<T>(), len, cost(len), |first, part| {
        let (mut scaled, mut scratch) = (plan.make_input_vec(), plan.make_scratch_vec());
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
