//! Replacing a slice of a tensor; and XLA's pair of ops on a block whose place is data, as in a decoder's cache.

use super::broadcast;
use super::splitting::block;
use super::strided_slice::{Cut, StridedSlice, write_cells};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] =
    &[entry::<TensorStridedSliceUpdate>(), portable_entry::<XlaDynamicSlice>(), entry::<XlaDynamicUpdateSlice>()];

/// The operands of an assignment to a slice of `target`.
pub(crate) const fn assignment_inputs(target: Input) -> [Input; 5] {
    [target, Input::index("begin"), Input::index("end"), Input::index("strides"), Input::main("value")]
}

impl StridedSlice {
    /// The shape of the slice, to which `value` must broadcast. It may have more axes, of size 1.
    fn assigned_shape(&self, dims: &[Dim], args: &[Fact<'_>]) -> KernelResult<Dims> {
        let ((_, mut sliced), value) = (self.resolve(dims, &args[1..4])?, args[4]);
        sliced.insert_many(0, std::iter::repeat_n(1.into(), value.rank()?.saturating_sub(sliced.len())));
        let fits = |(given, wanted): (&Dim, &Dim)| given.may_be(1) || given.merge(*wanted).is_some();
        ensure!(
            value.dims()?.iter().rev().zip(sliced.iter().rev()).all(fits),
            "{value} must broadcast to the slice's shape {}",
            Bracketed(&sliced)
        );
        Ok(sliced)
    }

    /// The operands are [`assignment_inputs`], and `out` stands for the first.
    pub(crate) fn assign(&self, cx: &Context<'_>, args: &Args<'_>, out: &mut Tensor) -> KernelResult<()> {
        let (facts, dims) = (args.facts(), Dim::from_sizes(out.shape()));
        let (shape, (cuts, _)) = (self.assigned_shape(dims, &facts)?, self.resolve(dims, &facts[1..4])?);
        write_cells(cx, &cuts, &broadcast(cx, &args[4], Dim::to_sizes(&shape)?)?, out)
    }
}

struct TensorStridedSliceUpdate(StridedSlice);

impl Kernel for TensorStridedSliceUpdate {
    const DEF: KernelDef =
        KernelDef::pure("tf.TensorStridedSliceUpdate", "A tensor with `value` in the cells that StridedSlice reads.")
            .inputs(&assignment_inputs(Input::main("input")))
            .updates_in_place();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        StridedSlice::create(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        self.0.assigned_shape(args[0].dims()?, args)?;
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let mut out = cx.writable(args.take(0))?;
        self.0.assign(cx, &args, &mut out)?;
        Ok(out.into())
    }
}

fn check_block(input: Fact<'_>, starts: Fact<'_>, sizes: &[Dim]) -> KernelResult<()> {
    let fits = |(size, dim): (&Dim, &Dim)| size.get().zip(dim.get()).is_none_or(|(size, dim)| size <= dim);
    ensure!(
        input.dims().ok().is_none_or(|dims| dims.len() == sizes.len() && sizes.iter().zip(dims).all(fits)),
        "a block of the shape {} does not fit {input}",
        Bracketed(sizes)
    );
    ensure!(starts.of_rank::<1>()?[0].may_be(sizes.len()), "{starts} must have an entry for each axis of {input}");
    Ok(())
}

/// The first cell of a block, moved as little as keeps the block inside `shape`.
fn corner(starts: Fact<'_>, sizes: &[usize], shape: &[usize]) -> KernelResult<Shape> {
    let starts = starts.ints()?;
    Ok((0..shape.len()).map(|axis| (starts[axis].max(0) as usize).min(shape[axis] - sizes[axis])).collect())
}

/// `axis`, if the block has all of it, so that its start there is moved to 0.
fn whole_axis(input: Fact<'_>, sizes: &[Dim], axis: usize) -> Option<usize> {
    let size = *sizes.get(axis)?;
    (size != Dim::UNKNOWN && input.dims().ok()?.get(axis) == Some(&size)).then_some(axis)
}

struct XlaDynamicSlice;

impl Kernel for XlaDynamicSlice {
    const DEF: KernelDef = KernelDef::pure("tf.XlaDynamicSlice", "A block of a tensor, moved so that it fits.")
        .inputs(&[Input::main("input"), Input::index("start_indices"), Input::index("size_indices").result_shape()]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let sizes = args[2].as_shape()?;
        check_block(args[0], args[1], &sizes)?;
        Ok(args[0].shaped(sizes).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let sizes = cx.output_shape(0)?;
        Ok(block(cx, &args[0], &corner(args.fact(1), sizes, args[0].shape())?, sizes)?.into())
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        whole_axis(args[0], &args[2].as_shape().ok()?, query.of(0)?.axis)
    }
}

struct XlaDynamicUpdateSlice;

impl Kernel for XlaDynamicUpdateSlice {
    const DEF: KernelDef =
        KernelDef::pure("tf.XlaDynamicUpdateSlice", "A tensor with `update` as a block, moved so that it fits.")
            .inputs(&[Input::main("input"), Input::main("update"), Input::index("indices")])
            .updates_in_place();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        if let Ok(sizes) = args[1].dims() {
            check_block(args[0], args[2], sizes)?;
        }
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let mut out = cx.writable(args.take(0))?;
        let (sizes, cut) = (args[1].shape(), |(start, &len): (usize, &usize)| Cut::run(start, len));
        let cuts: Vec<Cut> = corner(args.fact(2), sizes, out.shape())?.into_iter().zip(sizes).map(cut).collect();
        write_cells(cx, &cuts, &args[1], &mut out)?;
        Ok(out.into())
    }

    fn mapped_axis(&self, args: &[Fact<'_>], query: AxisQuery) -> Option<usize> {
        whole_axis(args[0], args[1].dims().ok()?, query.of(0).or(query.of(1))?.axis)
    }
}
