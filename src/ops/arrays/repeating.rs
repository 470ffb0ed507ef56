//! Ops that repeat what they are given.

use super::{copy_strided, strides};
use crate::ops::prelude::*;

pub(super) const KERNELS: &[Entry] = &[entry::<Tile>(), entry::<ZerosLike>()];

struct Tile;

impl Kernel for Tile {
    const DEF: KernelDef = KernelDef::pure("tf.Tile", "Repeats a tensor along each axis.")
        .inputs(&[Input::main("input"), Input::index("multiples")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (dims, multiples) = (args[0].dims()?, args[1].as_shape()?);
        ensure!(multiples.len() == dims.len(), "{} must have an entry for each axis of {}", args[1], args[0]);
        Ok(args[0].shaped(dims.iter().zip(multiples).map(|(&dim, multiple)| dim * multiple)).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (mut out, shape, tiled) = (cx.output(0)?, args[0].shape(), cx.output_shape(0)?);
        let strides = strides(shape);
        let axes =
            (0..shape.len()).flat_map(|axis| [(tiled[axis] / shape[axis], 0), (shape[axis], strides[axis] as isize)]);
        copy_strided(cx, &args[0], 0, axes, &mut out);
        Ok(out.into())
    }
}

struct ZerosLike;

impl Kernel for ZerosLike {
    const DEF: KernelDef = KernelDef::pure("tf.ZerosLike", "Zeros of the operand's shape and dtype.")
        .inputs(&[Input::main("x")])
        .dtypes(DTypes::NUMBERS.or(DTypes::BOOL).or(DTypes::STRING));

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, _: Args<'_>) -> Tensors {
        let mut out = cx.output(0)?;
        copy_strided(cx, &Tensor::zeros(out.dtype(), &[])?, 0, [(out.len(), 0)].into_iter(), &mut out);
        Ok(out.into())
    }
}
