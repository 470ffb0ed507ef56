//! Boxes, patches, colours, resizing and decoding.

mod colors;
mod crops;
mod decode;
mod detections;
mod encode;
mod interpolation;
mod patches;
mod resampling;
mod resize;
mod selection;
mod suppression;
mod warps;

use chainrt_ops::prelude::*;

pub(super) const FAMILIES: &[&[Entry]] = &[
    colors::KERNELS,
    crops::KERNELS,
    decode::KERNELS,
    detections::KERNELS,
    encode::KERNELS,
    patches::KERNELS,
    resampling::KERNELS,
    resize::KERNELS,
    suppression::KERNELS,
    warps::KERNELS,
];

const F32: DTypes = DTypes::of(&[DType::F32]);
const I32: DTypes = DTypes::of(&[DType::I32]);

const SIZE: Input = Input::of("size", I32).steering();

/// The batch, rows, columns and channels of images that are to be sampled, and so must have pixels.
fn sampled_dims(images: Fact<'_>) -> KernelResult<[Dim; 4]> {
    let dims @ [_, rows, columns, _] = images.of_rank()?;
    ensure!((rows * columns).get() != Some(0), "{images} must have at least one row and one column");
    Ok(dims)
}

/// The rows and columns that an operand asks for.
fn requested_size(size: Fact<'_>) -> KernelResult<[Dim; 2]> {
    let [len] = size.of_rank()?;
    ensure!(len.may_be(2), "{size} must hold a height and a width");
    let Ok(sizes) = size.ints() else {
        let partly = size.partial_ints().ok();
        return Ok([0, 1].map(|axis| partly.as_ref().map_or(Dim::UNKNOWN, |sizes| sizes[axis].to_dim())));
    };
    ensure!(sizes.iter().all(|&size| size > 0), "{size} is {}, but must be positive", Bracketed(&sizes));
    Ok([sizes[0], sizes[1]].map(|size| Dim::from(size as usize)))
}

/// The type of the images `args[0]` once they are resized to the size `args[1]`.
fn resized_type(args: &[Fact<'_>], dtype: DType) -> Types {
    let [batch, _, _, channels] = sampled_dims(args[0])?;
    let [rows, columns] = requested_size(args[1])?;
    ensure!(channels.get() != Some(0), "{} must have at least one channel", args[0]);
    Ok(TensorType::new(dtype, [batch, rows, columns, channels]).into())
}

fn axes(shape: &[usize]) -> [usize; 4] {
    shape.try_into().expect("the shape rule has checked the rank")
}

/// `images` as `u8` or `f32`. Bytes are converted as they are read, since most of a photograph never is.
fn bytes_or_floats(cx: &Context<'_>, images: &Tensor) -> KernelResult<Tensor> {
    cx.cast(images, if images.dtype() == DType::U8 { DType::U8 } else { DType::F32 })
}
