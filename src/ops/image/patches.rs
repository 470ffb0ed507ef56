//! Laying out what a sliding window sees along the channels.

use chainrt_kernels::window::Slide;

use super::axes;
use crate::ops::nn::Motion;
use crate::ops::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<ExtractImagePatches>()];

struct ExtractImagePatches {
    taps: [usize; 2],
    motions: [Motion; 2],
}

fn spatial_pair(attrs: &Attrs, name: &str) -> KernelResult<[usize; 2]> {
    const LARGEST: usize = i32::MAX as usize;
    match attrs.get::<Vec<usize>>(name)?[..] {
        [1, rows @ 1..=LARGEST, columns @ 1..=LARGEST, 1] => Ok([rows, columns]),
        ref given => bail!("{name} is {}, but must be 2 positive 32-bit numbers between two 1s", Bracketed(given)),
    }
}

impl Kernel for ExtractImagePatches {
    const DEF: KernelDef =
        KernelDef::pure("tf.ExtractImagePatches", "Makes the pixels under each window into the channels of one.")
            .inputs(&[Input::main("images")])
            .dtypes(DTypes::NUMBERS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let (strides, rates) = (spatial_pair(attrs, "strides")?, spatial_pair(attrs, "rates")?);
        let motion = |axis: usize| Motion::new(attrs, strides[axis], rates[axis]);
        Ok(Self { taps: spatial_pair(attrs, "ksizes")?, motions: [motion(0)?, motion(1)?] })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (images, [batch, rows, columns, channels]) = (args[0], args[0].of_rank()?);
        let output = |axis: usize, size| self.motions[axis].output(size, self.taps[axis].into());
        Ok(images.shaped([batch, output(0, rows)?, output(1, columns)?, channels * self.taps[0] * self.taps[1]]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (images, mut out) = (&args[0], cx.output(0)?);
        let ([_, height, width, channels], [.., depth]) = (axes(images.shape()), axes(out.shape()));
        let slide = |axis: usize, size| self.motions[axis].slide(size, self.taps[axis]).expect("the rule checked it");
        let (rows, columns) = (slide(0, height), slide(1, width));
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
    let (line, x) = (index / columns.output, index % columns.output);
    let (image, y) = (line / rows.output, line % rows.output);
    let (row_taps, taps) = (rows.real_taps(y), columns.real_taps(x));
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
