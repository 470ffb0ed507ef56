//! Adding cells around a tensor.

use chainrt_core::kernel::{Int, Padding};
use chainrt_kernels::strided::{self, Layout};

use super::gather::picked;
use super::rows::index_tensor;
use super::{broadcast, copy_on_gpu, strides, zeros};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] =
    &[entry::<MirrorPadGrad>(), cuda_entry::<MirrorPad>(), portable_entry::<Pad>(), portable_entry::<PadV2>()];

/// `input` with cells of `filler`, or of zero, before and after each axis. If there are none, it is not copied.
pub(crate) fn padded(
    cx: &Context<'_>,
    input: &Tensor,
    sides: &[[usize; 2]],
    filler: Option<&Tensor>,
) -> KernelResult<Tensor> {
    if sides.as_flattened().iter().all(|&cells| cells == 0) {
        return Ok(input.clone());
    }
    let shape: Shape = input
        .shape()
        .iter()
        .zip(sides)
        .map(|(size, [before, after])| size.saturating_add(*before).saturating_add(*after))
        .collect();
    if let Some(gpu) = cx.gpu() {
        let out = filler.map_or_else(|| zeros(cx, input.dtype(), &shape), |filler| broadcast(cx, filler, &shape))?;
        copy_inside(gpu, input, sides, &out)?;
        return Ok(out);
    }
    let mut out = cx.allocate(input.dtype(), &shape)?;
    with_slot!(input.dtype(), T => {
        let zero = T::default();
        strided::pad(cx.cpu, input.slots(), input.shape(), sides, filler.map_or(&zero, |filler| &filler.slots()[0]), out.slots_mut());
    });
    Ok(out)
}

/// Copies `input` to the cells of `out` that are not padding.
fn copy_inside(gpu: Cuda<'_>, input: &Tensor, sides: &[[usize; 2]], out: &Tensor) -> KernelResult<()> {
    let [from, to] = [input.shape(), out.shape()].map(strides);
    let start = sides.iter().zip(&to).map(|([before, _], stride)| before * stride).sum();
    let axes = (0..out.rank()).rev().map(|axis| (input.shape()[axis], [from[axis] as isize, to[axis] as isize]));
    copy_on_gpu(gpu, input, &Layout::new([0, start], axes), out)
}

/// An operand with a row of two counts for each of `axes` axes.
pub(super) fn sides(paddings: Fact<'_>, axes: usize) -> KernelResult<Padding> {
    let [rows, columns] = paddings.of_rank()?;
    ensure!(rows.may_be(axes) && columns.may_be(2), "{paddings} must have the shape [{axes},2]");
    let cells = paddings.ints()?;
    ensure!(cells.iter().all(|&cells| cells >= 0), "{paddings} must not be negative: {}", Bracketed(&cells));
    Ok(cells.as_chunks().0.iter().map(|sides: &[i64; 2]| sides.map(|cells| cells as usize)).collect())
}

/// Whether an axis is known to get no cells.
fn is_unpadded(paddings: Fact<'_>, axis: usize) -> bool {
    paddings.partial_ints().is_ok_and(|cells| cells.get(2 * axis..2 * axis + 2) == Some(&[Int::Known(0); 2]))
}

fn unpadded_axis(args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
    is_unpadded(args[1], query.of(0)?.axis).then_some(query.axis)
}

struct Pad;

impl Kernel for Pad {
    const DEF: KernelDef = KernelDef::pure("tf.Pad", "Surrounds a tensor with zeros.")
        .inputs(&[Input::main("input"), Input::index("paddings")])
        .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        if args[1].value().is_err() {
            let kept = |(axis, &dim): (usize, &Dim)| if is_unpadded(args[1], axis) { dim } else { Dim::UNKNOWN };
            return Ok(args[0].shaped(args[0].dims()?.iter().enumerate().map(kept)).into());
        }
        let dims = args[0].dims()?.iter().zip(sides(args[1], args[0].rank()?)?);
        Ok(args[0].shaped(dims.map(|(&dim, [before, after])| dim + before + after)).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(padded(cx, &args[0], &sides(args.fact(1), args[0].rank())?, None)?.into())
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Pad(sides(args[1], args[0].rank().ok()?).ok()?))
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        unpadded_axis(args, query)
    }
}

struct PadV2;

impl Kernel for PadV2 {
    const DEF: KernelDef = KernelDef::pure("tf.PadV2", "Surrounds a tensor with a value.")
        .inputs(&[Input::main("input"), Input::index("paddings"), Input::main("constant_values")])
        .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[2].of_rank::<0>()?;
        Pad.shapes(args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(padded(cx, &args[0], &sides(args.fact(1), args[0].rank())?, Some(&args[2]))?.into())
    }

    fn primitive(&self, args: &[Fact<'_>]) -> Option<Primitive> {
        let sides = sides(args[1], args[0].rank().ok()?).ok()?;
        sides.iter().all(|&cells| cells == [0, 0]).then_some(Primitive::View)
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        unpadded_axis(args, query)
    }
}

struct MirrorPad {
    /// How many cells at an edge its reflection leaves out.
    skipped: usize,
}

impl Kernel for MirrorPad {
    const DEF: KernelDef = KernelDef::pure("tf.MirrorPad", "Surrounds a tensor with its reflections.")
        .inputs(&[Input::main("input"), Input::index("paddings")])
        .only_moves_elements();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { skipped: attrs.choice("mode", &[("REFLECT", 1), ("SYMMETRIC", 0)], false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (input, dims) = (args[0], args[0].dims()?);
        for (axis, [before, after]) in sides(args[1], dims.len())?.into_iter().enumerate() {
            let cells = before.max(after);
            let fits = dims[axis].get().is_none_or(|size| cells + self.skipped <= size);
            ensure!(fits, "axis {axis} of {input} is too short to reflect {cells} cells");
        }
        Pad.shapes(args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (mut out, shape, skipped) = (args[0].clone(), cx.output_shape(0)?, self.skipped as i64);
        let sides = sides(args.fact(1), shape.len())?;
        // The inner axes cost most for each cell, so they go first, while the tensor is smallest.
        for axis in (0..shape.len()).rev().filter(|&axis| sides[axis] != [0, 0]) {
            let (size, before) = (out.shape()[axis] as i64, sides[axis][0] as i64);
            let cells = (skipped..skipped + before).rev().chain(0..size).chain((0..size - skipped).rev());
            out = picked(cx, &out, axis, &index_tensor(cx, &[shape[axis]], cells)?)?;
        }
        Ok(out.into())
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        unpadded_axis(args, query)
    }
}

impl CudaKernel for MirrorPad {
    const CUDA_DTYPES: DTypes = DTypes::NUMBERS.or(DTypes::BOOL);

    /// Each margin is a reversed copy of cells of the result that are already there. The inner axes go first, so that
    /// the margins of an outer one take theirs along.
    fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        let (input, out) = (&args[0], cx.output(0)?);
        let (sides, strides) = (sides(args.fact(1), out.rank())?, strides(out.shape()));
        copy_inside(gpu, input, &sides, &out)?;
        for axis in (0..out.rank()).rev() {
            let ([before, after], stride) = (sides[axis], strides[axis]);
            let corner: usize = (0..axis).map(|outer| sides[outer][0] * strides[outer]).sum();
            let reflect = |from: usize, to: usize, cells: usize| {
                let inner = [(stride, [1, 1]), (cells, [-(stride as isize), stride as isize])];
                let outer = (0..axis).rev().map(|outer| (input.shape()[outer], [strides[outer] as isize; 2]));
                let layout = Layout::new([from, to].map(|cell| corner + cell * stride), inner.into_iter().chain(outer));
                copy_on_gpu(gpu, &out, &layout, &out)
            };
            if before > 0 {
                reflect(2 * before + self.skipped - 1, 0, before)?;
            }
            if after > 0 {
                let end = before + input.shape()[axis];
                reflect(end - self.skipped - 1, end, after)?;
            }
        }
        Ok(out.into())
    }
}

struct MirrorPadGrad(MirrorPad);

impl Kernel for MirrorPadGrad {
    const DEF: KernelDef = KernelDef::pure("tf.MirrorPadGrad", "Adds each margin to the cells that it reflects.")
        .inputs(&[Input::main("input"), Input::index("paddings")])
        .computes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        MirrorPad::create(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (input, mut inner) = (args[0], Dims::new());
        for (axis, (dim, [before, after])) in input.dims()?.iter().zip(sides(args[1], input.rank()?)?).enumerate() {
            let size = dim.get().map(|size| size.checked_sub(before)?.checked_sub(after));
            let fits = |size: Option<usize>| size.is_some_and(|size| before.max(after) + self.0.skipped <= size);
            ensure!(size.is_none_or(fits), "axis {axis} of {input} is too short for its margins");
            inner.push(size.flatten().map_or(Dim::UNKNOWN, Dim::from));
        }
        Ok(input.shaped(inner).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (mut out, shape) = (zeros(cx, args[0].dtype(), cx.output_shape(0)?)?, cx.output_shape(0)?);
        let (sides, steps, skipped) = (sides(args.fact(1), shape.len())?, strides(shape), self.0.skipped);
        let source = |mut index: usize| {
            let along = |axis: usize| {
                let (padded, size, before) = (args[0].shape()[axis], shape[axis], sides[axis][0]);
                let at = index % padded;
                index /= padded;
                steps[axis]
                    * match at.checked_sub(before) {
                        None => before - at - 1 + skipped,
                        Some(inside) if inside < size => inside,
                        Some(past) => 2 * size - 1 - past - skipped,
                    }
            };
            (0..shape.len()).rev().map(along).sum::<usize>()
        };
        out = cx.writable(out)?;
        with_type!(FLOATS, out.dtype(), T => {
            let sums = out.values_mut::<T>();
            args[0].values::<T>().iter().enumerate().for_each(|(index, value)| sums[source(index)] += value);
            Ok(())
        })?;
        Ok(out.into())
    }
}
