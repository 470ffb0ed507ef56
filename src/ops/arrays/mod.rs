//! Ops that make, reshape and rearrange tensors without computing on their elements.

mod constants;
mod gather;
mod joining;
mod padding;
mod repeating;
mod shapes;
mod strided_slice;
mod transpose;

use chainrt_kernels::strided::{self, Layout};

pub(super) use gather::{Gather, checked_indices};
pub(super) use padding::padded;
pub(super) use shapes::shape_tensor;
pub(super) use transpose::transposed;

use super::prelude::*;

pub(super) const FAMILIES: &[&[Entry]] = &[
    constants::KERNELS,
    gather::KERNELS,
    joining::KERNELS,
    padding::KERNELS,
    repeating::KERNELS,
    shapes::KERNELS,
    strided_slice::KERNELS,
    transpose::KERNELS,
];

/// The distance between neighbours along each axis of a contiguous tensor.
pub(super) fn strides(shape: &[usize]) -> Shape {
    let mut strides = Shape::from_elem(1, shape.len());
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    strides
}

/// Fills `out` by walking `source` from element `start`. `axes` gives a size and a stride for each axis of the walk,
/// from the outermost in.
pub(super) fn copy_strided(
    cx: &Context<'_>,
    source: &Tensor,
    start: usize,
    axes: impl DoubleEndedIterator<Item = (usize, isize)>,
    out: &mut Tensor,
) {
    let layout = Layout::new([start], axes.rev().map(|(size, stride)| (size, [stride])));
    with_slot!(source.dtype(), T => strided::copy::<T>(cx.cpu, source.slots(), &layout, out.slots_mut()));
}

/// Operand 0 in the shape of result 0, without a copy.
fn view(cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
    Ok(args.take(0).reshaped(cx.output_shape(0)?)?.into())
}

/// An attribute that chooses between `i32`, the default, and `i64`.
pub(super) fn index_dtype(attrs: &Attrs, name: &str) -> KernelResult<DType> {
    let dtype = attrs.get_or(name, DType::I32)?;
    ensure!(DTypes::INDICES.contains(dtype), "{name} is {dtype}, but must be i32 or i64");
    Ok(dtype)
}
