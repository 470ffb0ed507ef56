//! Ops that make, reshape and rearrange tensors without computing on their elements.

mod blocks;
mod constants;
mod coordinates;
mod diagonals;
mod difference;
mod gather;
mod identities;
mod joining;
mod main_diagonals;
mod masks;
mod padding;
mod reordering;
mod repeating;
mod rows;
mod runs;
mod shape_arithmetic;
mod shapes;
mod slice_updates;
mod splitting;
mod strided_slice;
mod transpose;

use chainrt_dialect::limits::MAX_RESULTS;
use chainrt_kernels::strided::{self, Layout};
use chainrt_kernels::transpose::Transposition;

use super::prelude::*;

pub(super) use coordinates::{BadIndices, COORDINATES};
pub use gather::{Gather, checked_indices, checked_on_gpu};
pub(super) use padding::padded;
pub use repeating::{broadcast, filled, zeros};
pub use rows::Fold;
pub(crate) use rows::{NOWHERE, index_tensor, put_rows, take_rows, unravel};
pub use runs::{assemble, cut_up};
pub use shapes::shape_tensor;
pub(super) use slice_updates::assignment_inputs;
pub use splitting::block;
pub use strided_slice::StridedSlice;
pub(crate) use strided_slice::{Cut as StridedCut, write_cells};
pub use transpose::transposed;

pub(super) const FAMILIES: &[&[Entry]] = &[
    blocks::KERNELS,
    constants::KERNELS,
    coordinates::KERNELS,
    diagonals::KERNELS,
    difference::KERNELS,
    gather::KERNELS,
    identities::KERNELS,
    joining::KERNELS,
    main_diagonals::KERNELS,
    masks::KERNELS,
    padding::KERNELS,
    reordering::KERNELS,
    repeating::KERNELS,
    shape_arithmetic::KERNELS,
    shapes::KERNELS,
    slice_updates::KERNELS,
    splitting::KERNELS,
    strided_slice::KERNELS,
    transpose::KERNELS,
];

/// The distance between neighbours along each axis of a contiguous tensor.
pub fn strides(shape: &[usize]) -> Shape {
    let mut strides = Shape::from_elem(1, shape.len());
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    strides
}

/// The numbers of cells before, along and after an axis.
pub fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

/// Fills `out` by walking `source` from element `start`. `axes` gives a size and a stride for each axis of the walk,
/// from the outermost in.
pub fn copy_strided(
    cx: &Context<'_>,
    source: &Tensor,
    start: usize,
    axes: impl DoubleEndedIterator<Item = (usize, isize)>,
    out: &mut Tensor,
) -> KernelResult<()> {
    if let Some(gpu) = cx.gpu() {
        let beside_contiguous =
            |len: &mut isize, (size, stride)| Some((size, [stride, std::mem::replace(len, *len * size as isize)]));
        let axes = axes.rev().scan(1, beside_contiguous);
        return copy_on_gpu(gpu, source, &Layout::new([start, 0], axes), out);
    }
    let layout = Layout::new([start], axes.rev().map(|(size, stride)| (size, [stride])));
    match source.dtype().size().filter(|_| source.dtype() != DType::Bool).zip(Transposition::of(&layout)) {
        Some((size, transposition)) => transposition.copy(cx.cpu, size, source.bytes(), out.bytes_mut()),
        None => with_slot!(source.dtype(), T => strided::copy::<T>(cx.cpu, source.slots(), &layout, out.slots_mut())),
    }
    Ok(())
}

/// The layout walks `source` and `out` side by side.
pub(super) fn copy_on_gpu(gpu: Cuda<'_>, source: &Tensor, layout: &Layout<2>, out: &Tensor) -> KernelResult<()> {
    let size = out.dtype().size().expect("only numbers and bools are on a GPU");
    Ok(gpu.copy_strided(size, layout, source.span(), out.span())?)
}

/// Operand 0 in the shape of result 0, without a copy.
fn view(cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
    Ok(args.take(0).reshaped(cx.output_shape(0)?)?.into())
}

/// An attribute that chooses between `i32`, the default, and `i64`.
pub fn index_dtype(attrs: &Attrs, name: &str) -> KernelResult<DType> {
    let dtype = attrs.get_or(name, DType::I32)?;
    ensure!(DTypes::INDICES.contains(dtype), "{name} is {dtype}, but must be i32 or i64");
    Ok(dtype)
}

/// An attribute that says how many results there are.
fn result_count(attrs: &Attrs, name: &str, least: usize) -> KernelResult<usize> {
    let count = attrs.get(name)?;
    ensure!((least..=MAX_RESULTS).contains(&count), "{name} is {count}, but must be in [{least}, {MAX_RESULTS}]");
    Ok(count)
}
