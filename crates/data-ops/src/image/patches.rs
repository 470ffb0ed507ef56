//! What a sliding window sees: laid out along the channels, or at its greatest.

use chainrt_core::kernel::Motion;
use chainrt_kernels::window::Slide;
use chainrt_ops::prelude::*;

use super::axes;

pub(super) const KERNELS: &[Entry] = &[entry::<Dilation2D>(), entry::<ExtractImagePatches>()];

struct ExtractImagePatches {
    taps: [usize; 2],
    motions: [Motion; 2],
}

fn spatial_pair(attrs: &Attrs, name: &str) -> KernelResult<[usize; 2]> {
    const MAX_SIZE: usize = i32::MAX as usize;
    match attrs.get::<Vec<usize>>(name)?[..] {
        [1, rows @ 1..=MAX_SIZE, columns @ 1..=MAX_SIZE, 1] => Ok([rows, columns]),
        ref given => bail!("{name} is {}, but must be 2 positive 32-bit numbers between two 1s", Bracketed(given)),
    }
}

fn motions(attrs: &Attrs) -> KernelResult<[Motion; 2]> {
    let strides = spatial_pair(attrs, "strides")?;
    let rates = spatial_pair(attrs, "rates")?;
    Ok([Motion::new(attrs, strides[0], rates[0])?, Motion::new(attrs, strides[1], rates[1])?])
}

impl Kernel for ExtractImagePatches {
    const DEF: KernelDef =
        KernelDef::pure("tf.ExtractImagePatches", "Makes the pixels under each window into the channels of one.")
            .inputs(&[Input::main("images")])
            .dtypes(DTypes::NUMBERS)
            .keeps_leading_axes(0, 3);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { motions: motions(attrs)?, taps: spatial_pair(attrs, "ksizes")? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let images = args[0];
        let [batch, rows, columns, channels] = args[0].of_rank()?;
        let output = |axis: usize, size| self.motions[axis].output(size, self.taps[axis].into());
        Ok(images.shaped([batch, output(0, rows)?, output(1, columns)?, channels * self.taps[0] * self.taps[1]]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let images = &args[0];
        let mut out = cx.output(0)?;
        let [_, height, width, channels] = axes(images.shape());
        let [.., depth] = axes(out.shape());
        let slide = |axis: usize, size| self.motions[axis].slide(size, self.taps[axis]).expect("the rule checked it");
        let rows = slide(0, height);
        let columns = slide(1, width);
        with_slot!(images.dtype(), T => cx.for_rows(out.slots_mut::<T>(), depth, depth, |first, patches| {
            for (index, patch) in (first..).zip(patches.chunks_exact_mut(depth)) {
                copy_patch(images.slots(), [&rows, &columns], channels, index, patch);
            }
        }));
        Ok(out.into())
    }
}

/// Patches are counted through the whole batch.
fn copy_patch<T: Clone + Default>(
    images: &[T],
    [rows, columns]: [&Slide; 2],
    channels: usize,
    index: usize,
    patch: &mut [T],
) {
    let line = index / columns.output;
    let x = index % columns.output;
    let image = line / rows.output;
    let y = line % rows.output;
    let row_taps = rows.real_taps(y);
    let taps = columns.real_taps(x);
    if row_taps.len() < rows.taps || taps.len() < columns.taps {
        patch.fill(T::default());
    }
    // Undilated taps are neighbours in the image too, and are copied together.
    let run = if columns.dilation == 1 { taps.len().max(1) } else { 1 };
    for row_tap in row_taps {
        let first_pixel = (image * rows.input + rows.cell(y, row_tap)) * columns.input;
        for tap in taps.clone().step_by(run) {
            let source = &images[(first_pixel + columns.cell(x, tap)) * channels..][..run * channels];
            patch[(row_tap * columns.taps + tap) * channels..][..source.len()].clone_from_slice(source);
        }
    }
}

struct Dilation2D([Motion; 2]);

impl Kernel for Dilation2D {
    const DEF: KernelDef = KernelDef::pure("tf.Dilation2D", "The greatest sum of pixel and filter under each window.")
        .inputs(&[Input::main("input"), Input::main("filter")])
        .computes(DTypes::FLOATS)
        .keeps_leading_axes(0, 3);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        motions(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let input = args[0];
        let filter = args[1];
        let [batch, rows, columns, channels] = input.of_rank()?;
        let [height, width, depth] = filter.of_rank()?;
        ensure!((height * width).get() != Some(0), "{filter} must have at least one row and one column");
        let Some(channels) = channels.merge(depth) else { bail!("{filter} must have the channels of {input}") };
        Ok(input.shaped([batch, self.0[0].output(rows, height)?, self.0[1].output(columns, width)?, channels]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let input = &args[0];
        let filter = &args[1];
        let mut out = cx.output(0)?;
        let slide = |axis: usize| self.0[axis].slide(input.shape()[axis + 1], filter.shape()[axis]);
        let [rows, columns] = [0, 1].map(|axis| slide(axis).expect("the rule checked it"));
        let channels = out.shape()[3];
        with_type!(FLOATS, input.dtype(), T => {
            cx.for_rows(out.values_mut::<T>(), channels, filter.len(), |first, pixels| {
                for (index, pixel) in (first..).zip(pixels.chunks_exact_mut(channels)) {
                    let line = index / columns.output;
                    let x = index % columns.output;
                    let image = line / rows.output;
                    let y = line % rows.output;
                    pixel.fill(T::MIN);
                    for (i, j) in rows.real_taps(y).flat_map(|i| columns.real_taps(x).map(move |j| (i, j))) {
                        let cell = (image * rows.input + rows.cell(y, i)) * columns.input + columns.cell(x, j);
                        let taps = &filter.values::<T>()[(i * columns.taps + j) * channels..];
                        let sums = input.values::<T>()[cell * channels..].iter().zip(taps).map(|(a, b)| a + b);
                        pixel.iter_mut().zip(sums).for_each(|(greatest, sum)| *greatest = greatest.max(sum));
                    }
                }
            });
            Ok(out.into())
        })
    }
}
