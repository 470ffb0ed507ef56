//! Ops that compute on shapes and permutations, mostly for gradients.

use super::rows::{NOWHERE, index_tensor};
use super::{checked_indices, shape_tensor};
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    entry::<BroadcastArgs>(),
    entry::<BroadcastGradientArgs>(),
    entry::<ConcatOffset>(),
    entry::<InvertPermutation>(),
];

const TWO_SHAPES: &[Input] = &[Input::main("s0"), Input::main("s1")];

fn common_shape(args: &[Fact<'_>]) -> KernelResult<Dims> {
    let (a, b) = (args[0].as_shape()?, args[1].as_shape()?);
    let refusal = || KernelError::new(format!("the shapes {} and {} do not broadcast", Bracketed(&a), Bracketed(&b)));
    Dim::broadcast(&a, &b).ok_or_else(refusal)
}

struct BroadcastArgs;

impl Kernel for BroadcastArgs {
    const DEF: KernelDef = KernelDef::pure("tf.BroadcastArgs", "The shape that two shapes broadcast to.")
        .inputs(TWO_SHAPES)
        .dtypes(DTypes::INDICES);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].shaped([common_shape(args)?.len().into()]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let dims = common_shape(&args.facts())?;
        Ok(shape_tensor(cx, args[0].dtype(), &[dims.len()], Dim::to_sizes(&dims)?)?.into())
    }
}

struct BroadcastGradientArgs;

impl Kernel for BroadcastGradientArgs {
    const DEF: KernelDef =
        KernelDef::pure("tf.BroadcastGradientArgs", "For each of two shapes, the axes along which it is broadcast.")
            .inputs(TWO_SHAPES)
            .dtypes(DTypes::INDICES)
            .outputs(&[Output::one("r0"), Output::one("r1")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        common_shape(args)?;
        Ok(args.iter().map(|arg| arg.shaped([Dim::UNKNOWN])).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (rank, differ) = (args[0].len().max(args[1].len()), args[0] != args[1]);
        let broadcast_axes = |index| {
            let sizes = args.fact(index).ints()?;
            let is_unit = |axis: usize| (axis + sizes.len()).checked_sub(rank).is_none_or(|own| sizes[own] == 1);
            let axes: Shape = (0..rank).filter(|&axis| differ && is_unit(axis)).collect();
            shape_tensor(cx, args[0].dtype(), &[axes.len()], &axes)
        };
        (0..2).map(broadcast_axes).collect()
    }
}

struct ConcatOffset;

impl Kernel for ConcatOffset {
    const DEF: KernelDef =
        KernelDef::pure("tf.ConcatOffset", "Where tensors of these shapes start in their concatenation.")
            .inputs(&[Input::index("concat_dim"), Input::main("shape").list()])
            .dtypes(DTypes::INDICES)
            .dtype_attribute("shape_type")
            .outputs(&[Output::list("offset", "N")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let [axis, first, rest @ ..] = args else { bail!("there must be at least one shape") };
        let mut dims = first.as_shape()?;
        let axis = first.axis_among(axis.int()?, dims.len())?;
        dims[axis] = Dim::UNKNOWN;
        for other in rest {
            let other = other.as_shape()?;
            let agree = Dim::merge_all(&dims, &other).is_some();
            ensure!(agree, "the shape {} must match {}", Bracketed(&other), Bracketed(&dims));
        }
        Ok(args[1..].iter().map(|shape| shape.shaped([dims.len().into()])).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let mut offset = Shape::from_elem(0, args[1].len());
        let axis = args.fact(1).axis_among(args.fact(0).int()?, offset.len())?;
        let advance = |index: usize| {
            let result = shape_tensor(cx, args[1].dtype(), &[offset.len()], &offset)?;
            offset[axis] += args.fact(index).ints()?[axis] as usize;
            Ok(result)
        };
        (1..args.len()).map(advance).collect()
    }
}

struct InvertPermutation;

impl Kernel for InvertPermutation {
    const DEF: KernelDef = KernelDef::pure("tf.InvertPermutation", "The permutation that undoes another.")
        .inputs(&[Input::main("x")])
        .dtypes(DTypes::INDICES);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].shaped(args[0].of_rank::<1>()?).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let order = checked_indices(cx, &args[0], args[0].len())?;
        let mut inverse = index_tensor(cx, order.shape(), std::iter::repeat(NOWHERE))?;
        let places = inverse.values_mut::<i64>();
        for (place, &index) in (0..).zip(order.values::<i64>()) {
            ensure!(std::mem::replace(&mut places[index as usize], place) == NOWHERE, "x has {index} more than once");
        }
        Ok(cx.cast(&inverse, args[0].dtype())?.into())
    }
}
