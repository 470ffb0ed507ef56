//! Resizing whole images. None of these ops antialiases.

use chainrt_ops::prelude::*;

use super::interpolation::{Alignment, Axis, Cubic, Linear, resized};
use super::{SIZE, axes, resized_type};

pub(super) const KERNELS: &[Entry] =
    &[cuda_entry::<ResizeBilinear>(), entry::<ResizeBicubic>(), portable_entry::<ResizeNearestNeighbor>()];

const fn definition(name: &'static str, summary: &'static str) -> KernelDef {
    const INPUTS: &[Input] = &[Input::main("images"), SIZE];
    KernelDef::pure(name, summary).inputs(INPUTS).dtypes(DTypes::REALS)
}

struct ResizeBilinear(Alignment);

impl Kernel for ResizeBilinear {
    const DEF: KernelDef =
        definition("tf.ResizeBilinear", "Resizes images, blending 2 by 2 pixels into each.").keeps_leading_axes(0, 3);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Alignment::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        resized_type(args, DType::F32)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        if args[0].shape() == cx.output_shape(0)? {
            return Ok(cx.cast(&args[0], DType::F32)?.into());
        }
        Ok(resized::<Linear, _>(cx, &args[0], self.0)?.into())
    }
}

impl CudaKernel for ResizeBilinear {
    const CUDA_DTYPES: DTypes = DTypes::REALS;

    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        if args[0].shape() == cx.output_shape(0)? {
            return self.cpu(cx, args);
        }
        let images = if CUDA_FLOATS.contains(args[0].dtype()) { &args[0] } else { &cx.cast(&args[0], DType::F32)? };
        let out = cx.output(0)?;
        gpu.resize_bilinear(self.0.resizing(images, &out), images.array(), out.array())?;
        Ok(out.into())
    }
}

struct ResizeBicubic(Alignment);

impl Kernel for ResizeBicubic {
    const DEF: KernelDef =
        definition("tf.ResizeBicubic", "Resizes images, blending 4 by 4 pixels into each.").keeps_leading_axes(0, 3);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Alignment::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        resized_type(args, DType::F32)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(resized::<Cubic, _>(cx, &args[0], self.0)?.into())
    }
}

struct ResizeNearestNeighbor(Alignment);

impl Kernel for ResizeNearestNeighbor {
    const DEF: KernelDef = definition("tf.ResizeNearestNeighbor", "Resizes images by repeating or skipping pixels.")
        .keeps_leading_axes(0, 3);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Alignment::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        resized_type(args, args[0].dtype())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let images = &args[0];
        let mut out = cx.output(0)?;
        if let Some((gpu, size)) = cx.gpu().zip(images.dtype().size()) {
            gpu.resize_nearest(self.0.resizing(images, &out), size, images.span(), out.span())?;
            return Ok(out.into());
        }
        let [_, input_rows, input_columns, channels] = axes(images.shape());
        let [_, rows, columns, _] = axes(out.shape());
        let starts = pixel_starts(cx, self.0.axis(input_columns, columns), columns, channels)?;
        let down = self.0.axis(input_rows, rows);
        let line_len = columns * channels;
        let line_start = |line| (line / rows * input_rows + down.nearest(line % rows)) * input_columns * channels;
        with_slot!(images.dtype(), T => cx.for_rows(out.slots_mut::<T>(), line_len, line_len, |first, lines| {
            let mut previous: Option<(usize, &[T])> = None;
            for (start, line) in (first..).map(line_start).zip(lines.chunks_exact_mut(line_len)) {
                match previous {
                    Some((source, above)) if source == start => line.clone_from_slice(above),
                    _ => pick_pixels(&images.slots()[start..], starts.values(), channels, line),
                }
                previous = Some((start, line));
            }
        }));
        Ok(out.into())
    }
}

/// For each column of the result, where its pixel starts in a line of the input.
fn pixel_starts(cx: &Context<'_>, across: Axis, columns: usize, channels: usize) -> KernelResult<Tensor> {
    let mut starts = cx.allocate(DType::U64, &[columns])?;
    for (column, start) in starts.values_mut::<u64>().iter_mut().enumerate() {
        *start = (across.nearest(column) * channels) as u64;
    }
    Ok(starts)
}

fn pick_pixels<T: Clone>(line: &[T], starts: &[u64], channels: usize, out: &mut [T]) {
    #[inline(always)]
    fn pick<T: Clone>(line: &[T], starts: &[u64], channels: usize, out: &mut [T]) {
        for (pixel, &start) in out.chunks_exact_mut(channels).zip(starts) {
            pixel.clone_from_slice(&line[start as usize..][..channels]);
        }
    }
    // Masks and photographs get moves of a fixed size, not a call to `memcpy` for each pixel.
    match channels {
        1 => pick(line, starts, 1, out),
        3 => pick(line, starts, 3, out),
        _ => pick(line, starts, channels, out),
    }
}
