//! Ops that read a shape, or give the same elements another.

use super::{index_dtype, view};
use crate::ops::prelude::*;

pub(super) const KERNELS: &[Entry] =
    &[entry::<ExpandDims>(), entry::<Identity>(), entry::<Reshape>(), entry::<ShapeOf>(), entry::<StopGradient>()];

macro_rules! identities {
    ($($name:ident $summary:literal;)*) => {$(
        struct $name;

        impl Kernel for $name {
            const DEF: KernelDef = KernelDef::pure(concat!("tf.", stringify!($name)), $summary).inputs(&[Input::main("input")]);

            fn create(_: &Attrs) -> KernelResult<Self> {
                Ok(Self)
            }

            fn shapes(&self, args: &[Fact<'_>]) -> Types {
                Ok(args[0].to_type().into())
            }

            fn cpu(&self, _: &Context<'_>, mut args: Args<'_>) -> Tensors {
                Ok(args.take(0).into())
            }
        }
    )*};
}

identities! {
    Identity "Its operand.";
    StopGradient "Its operand, through which no gradient flows.";
}

/// A tensor of `i32` or `i64` that holds `sizes`.
pub(crate) fn shape_tensor(cx: &Context<'_>, dtype: DType, shape: &[usize], sizes: &[usize]) -> KernelResult<Tensor> {
    let mut out = cx.allocate(dtype, shape)?;
    with_type!(INDICES, dtype, T => {
        for (slot, &size) in out.values_mut::<T>().iter_mut().zip(sizes) {
            *slot = size.try_into().map_err(|_| KernelError::new(format!("the size {size} does not fit {dtype}")))?;
        }
        Ok(out)
    })
}

struct ShapeOf(DType);

impl Kernel for ShapeOf {
    const DEF: KernelDef = KernelDef::pure("tf.Shape", "The size of each axis.").inputs(&[Input::main("input")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        index_dtype(attrs, "out_type").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(TensorType::new(self.0, [args[0].rank().map_or(Dim::UNKNOWN, Dim::from)]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(shape_tensor(cx, self.0, &[args[0].rank()], args[0].shape())?.into())
    }
}

struct ExpandDims;

impl Kernel for ExpandDims {
    const DEF: KernelDef = KernelDef::pure("tf.ExpandDims", "Inserts an axis of size 1.")
        .inputs(&[Input::main("input"), Input::index("dim")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let mut dims = Dims::from_slice(args[0].dims()?);
        dims.insert(args[0].axis_among(args[1].int()?, dims.len() + 1)?, 1.into());
        Ok(args[0].shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        view(cx, args)
    }
}

struct Reshape;

impl Kernel for Reshape {
    const DEF: KernelDef =
        KernelDef::pure("tf.Reshape", "The same elements in another shape, in which one size may be -1.")
            .inputs(&[Input::main("tensor"), Input::index("shape")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (tensor, shape) = (args[0], args[1]);
        ensure!(shape.rank()? <= 1, "{shape} must be a vector");
        let Ok(sizes) = shape.ints() else {
            let dims = if shape.rank()? == 0 { Dims::from_elem(Dim::UNKNOWN, 1) } else { shape.as_shape()? };
            return Ok(tensor.shaped(dims).into());
        };
        let refusal =
            |reason: &str| KernelError::new(format!("cannot reshape {tensor} to {}: {reason}", Bracketed(&sizes)));
        let mut dims: Dims = sizes.iter().map(|&size| usize::try_from(size).map_or(Dim::UNKNOWN, Dim::from)).collect();
        let given = tensor.dims().unwrap_or(&[Dim::UNKNOWN]);
        match (sizes.iter().filter(|&&size| size < 0).count(), sizes.iter().position(|&size| size == -1)) {
            (0, _) => {}
            (1, Some(inferred)) => {
                // If both shapes are empty anyway, their other sizes decide.
                let counts = |dim: &&Dim| !sizes.contains(&0) || dim.get() != Some(0);
                let product =
                    |dims: &[Dim]| dims.iter().filter(counts).fold(Dim::from(1), |product, &dim| product * dim);
                let others = product(&dims[..inferred]) * product(&dims[inferred + 1..]);
                let (Some(total), Some(others)) = (product(given).get(), others.get()) else {
                    return Ok(tensor.shaped(dims).into());
                };
                if !total.is_multiple_of(others) {
                    return Err(refusal(&format!("{total} elements are not a multiple of {others}")));
                }
                dims[inferred] = (total / others).into();
            }
            _ => return Err(refusal("only one size may be -1, and none may be less")),
        }
        let (has, needs) = (Dim::product(given), Dim::product(&dims));
        if has.may_be(needs) {
            Ok(tensor.shaped(dims).into())
        } else {
            Err(refusal(&format!("it has {has} elements, not {needs}")))
        }
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        view(cx, args)
    }
}
