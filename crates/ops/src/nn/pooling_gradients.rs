//! The gradients of pooling, and the positions of maxima that one of them follows.

use chainrt_kernels::window::Window;

use super::geometry::{check_forward_shape, four_sizes};
use super::pooling::Pool;
use crate::matmul::product;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] =
    &[entry::<AvgPoolGrad>(), entry::<MaxPoolGrad>(), entry::<MaxPoolGradGrad>(), entry::<MaxPoolWithArgmax>()];

struct AvgPoolGrad(Pool);

impl Kernel for AvgPoolGrad {
    const DEF: KernelDef = KernelDef::pure("tf.AvgPoolGrad", "Shares each gradient among the cells of its window.")
        .inputs(&[Input::of("orig_input_shape", DTypes::of(&[DType::I32])), Input::main("grad")])
        .computes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Pool::with_named_padding(attrs, 2).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let dims = four_sizes(args[0])?;
        check_forward_shape(args[1], &self.0.result(&self.0.geometry.image_of_shape(dims.clone()))?)?;
        Ok(args[1].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        self.0.geometry.format.compute_channels_last(cx, &args[1], |gradient, out| {
            let (window, mut shares) = (self.0.window(out), cx.copy(gradient)?);
            let channels = window.channels;
            product::clear(cx, out);
            with_type!(FLOATS, out.dtype(), T => {
                cx.for_rows(shares.values_mut::<T>(), channels, channels, |first, pixels| {
                    for (pixel, shares) in (first..).zip(pixels.chunks_mut(channels)) {
                        let count = window.real_tap_count(pixel) as T;
                        shares.iter_mut().for_each(|share| *share /= count);
                    }
                });
                let (shares, lines) = (shares.values::<T>(), window.batch * window.rows.output);
                window.spread(cx.cpu, 0..lines, out.values_mut::<T>(), #[inline(always)] |run, pixel, _| {
                    for sums in run.chunks_mut(channels) {
                        sums.iter_mut().zip(&shares[pixel * channels..]).for_each(|(sum, share)| *sum += share);
                    }
                });
                Ok(())
            })
        })
    }
}

struct MaxPoolGrad(Pool);

impl Kernel for MaxPoolGrad {
    const DEF: KernelDef =
        KernelDef::pure("tf.MaxPoolGrad", "Gives each gradient to the first of the greatest cells in its window.")
            .inputs(&[Input::main("orig_input"), Input::main("orig_output"), Input::main("grad")])
            .computes(DTypes::REALS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Pool::of(attrs, 2).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let image = self.0.geometry.image(args[0])?;
        let pooled = self.0.result(&image)?;
        args[1..].iter().try_for_each(|&operand| check_forward_shape(operand, &pooled))?;
        Ok(args[0].shaped(self.0.geometry.shape_of(image)).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let format = self.0.geometry.format;
        format.compute_channels_last(cx, &args[0], |input, out| {
            let (window, gradient) = (Window { batch: 1, ..self.0.window(input) }, format.channels_last(cx, &args[2])?);
            let [image_len, pooled_len] = [input, &gradient].map(|images| images.len() / input.shape()[0]);
            with_type!(REALS, out.dtype(), T => {
                cx.for_rows(out.values_mut::<T>(), image_len, 4 * image_len, |first, images| {
                    for (index, out) in (first..).zip(images.chunks_mut(image_len)) {
                        let image = &input.values()[index * image_len..];
                        let gradient = &gradient.values::<T>()[index * pooled_len..];
                        out.fill(T::ZERO);
                        find_maxima::<T>(&window, image, |pooled, winner| out[winner] = out[winner].plus(gradient[pooled]));
                    }
                });
                Ok(())
            })
        })
    }
}

struct MaxPoolGradGrad(Pool);

impl Kernel for MaxPoolGradGrad {
    const DEF: KernelDef =
        KernelDef::pure("tf.MaxPoolGradGrad", "Takes `grad` at the first of the greatest cells in each window.")
            .inputs(&[Input::main("orig_input"), Input::main("orig_output"), Input::main("grad")])
            .computes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Pool::of(attrs, 2).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let image = self.0.geometry.image(args[0])?;
        let pooled = self.0.result(&image)?;
        check_forward_shape(args[1], &pooled)?;
        check_forward_shape(args[2], &self.0.geometry.shape_of(image))?;
        Ok(args[0].shaped(pooled).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let format = self.0.geometry.format;
        format.compute_channels_last(cx, &args[0], |input, out| {
            let (window, gradient) = (Window { batch: 1, ..self.0.window(input) }, format.channels_last(cx, &args[2])?);
            let [image_len, pooled_len] = [input, &*out].map(|images| images.len() / input.shape()[0]);
            with_type!(FLOATS, out.dtype(), T => {
                cx.for_rows(out.values_mut::<T>(), pooled_len, 4 * image_len, |first, images| {
                    for (index, out) in (first..).zip(images.chunks_mut(pooled_len)) {
                        let [image, gradient] = [input, &gradient].map(|all| &all.values::<T>()[index * image_len..]);
                        out.fill(T::ZERO);
                        find_maxima(&window, image, |pooled, winner| out[pooled] = gradient[winner]);
                    }
                });
                Ok(())
            })
        })
    }
}

struct MaxPoolWithArgmax {
    pool: Pool,
    dtype: DType,
    counts_batch: bool,
}

impl Kernel for MaxPoolWithArgmax {
    const DEF: KernelDef =
        KernelDef::pure("tf.MaxPoolWithArgmax", "The greatest value in each window, and its flat position.")
            .inputs(&[Input::main("input")])
            .outputs(&[Output::one("output"), Output::one("argmax")])
            .computes(DTypes::REALS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let dtype = attrs.get_or("Targmax", DType::I64)?;
        ensure!(DTypes::INDICES.contains(dtype), "Targmax is {dtype}, but must be i32 or i64");
        attrs.choice("data_format", &[("NHWC", ())], true)?;
        let counts_batch = attrs.get_or("include_batch_in_index", false)?;
        Ok(Self { pool: Pool::with_named_padding(attrs, 2)?, dtype, counts_batch })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let pooled = args[0].shaped(self.pool.result(&self.pool.geometry.image(args[0])?)?);
        Ok([pooled.clone(), pooled.with_dtype(self.dtype)].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let window = Window { batch: 1, ..self.pool.window(&args[0]) };
        let mut maxima = cx.output(0)?;
        let mut positions = cx.allocate(DType::I64, maxima.shape())?;
        let [image_len, pooled_len] = [&args[0], &maxima].map(|images| images.len() / args[0].shape()[0]);
        with_type!(REALS, maxima.dtype(), T => {
            let pooled = maxima.values_mut::<T>().chunks_mut(pooled_len).zip(positions.values_mut::<i64>().chunks_mut(pooled_len));
            for (index, (maxima, positions)) in pooled.enumerate() {
                let image = &args[0].values::<T>()[index * image_len..];
                let first = if self.counts_batch { index * image_len } else { 0 };
                find_maxima(&window, image, |at, winner| (maxima[at], positions[at]) = (image[winner], (first + winner) as i64));
            }
            Ok(())
        })?;
        Ok([maxima, cx.cast(&positions, self.dtype)?].into())
    }
}

/// Gives `visit` each index of one pooled image, and the index in `image` that it comes from. As in TensorFlow, a NaN
/// wins only if it comes first.
fn find_maxima<T: Real>(window: &Window, image: &[T], mut visit: impl FnMut(usize, usize)) {
    /// The number of channels that are searched at a time, so that the search vectorises without an allocation.
    const STRIP: usize = 32;
    let channels = window.channels;
    for pixel in 0..window.output_pixels() {
        for first in (0..channels).step_by(STRIP) {
            let strip = |cell: usize| &image[cell * channels + first..][..STRIP.min(channels - first)];
            let mut cells = window.cells(pixel);
            let Some(start) = cells.next() else { break };
            let (mut greatest, mut winners, len) = ([T::ZERO; STRIP], [start; STRIP], strip(start).len());
            greatest[..len].copy_from_slice(strip(start));
            for cell in cells {
                for ((greatest, winner), &value) in greatest.iter_mut().zip(&mut winners).zip(strip(cell)) {
                    (*greatest, *winner) = if value > *greatest { (value, cell) } else { (*greatest, *winner) };
                }
            }
            for (channel, winner) in (first..first + len).zip(winners) {
                visit(pixel * channels + channel, winner * channels + channel);
            }
        }
    }
}
