//! Ops that repeat what they are given.

use chainrt_kernels::strided::{self, Layout};

use super::{copy_on_gpu, copy_strided, strides, view};
use crate::lists;
use crate::prelude::*;

pub(super) const KERNELS: &[Entry] = &[
    portable_entry::<BroadcastTo>(),
    portable_entry::<OnesLike>(),
    portable_entry::<Tile>(),
    cuda_entry::<ZerosLike>(),
];

/// A new tensor of `shape`, to which the shape of `input` broadcasts.
pub fn broadcast(cx: &Context<'_>, input: &Tensor, shape: &[usize]) -> KernelResult<Tensor> {
    let mut out = cx.allocate(input.dtype(), shape)?;
    if let Some(gpu) = cx.gpu() {
        copy_on_gpu(gpu, input, &Layout::broadcast(shape, [input.shape(), shape]), &out)?;
        return Ok(out);
    }
    let layout = Layout::broadcast(shape, [input.shape()]);
    with_slot!(input.dtype(), T => strided::copy::<T>(cx.cpu, input.slots(), &layout, out.slots_mut()));
    Ok(out)
}

/// A new tensor with `scalar`, which is on the host, everywhere.
pub fn filled(cx: &Context<'_>, scalar: &Tensor, shape: &[usize]) -> KernelResult<Tensor> {
    let Some(gpu) = cx.gpu() else { return broadcast(cx, scalar, shape) };
    let out = cx.allocate(scalar.dtype(), shape)?;
    gpu.fill(scalar.bytes(), out.span())?;
    Ok(out)
}

pub fn zeros(cx: &Context<'_>, dtype: DType, shape: &[usize]) -> KernelResult<Tensor> {
    filled(cx, &Tensor::zeros(dtype, &[])?, shape)
}

/// Whether a tensor of the shape `from` can be broadcast to exactly the shape `to`.
fn broadcasts_to(from: &[Dim], to: &[Dim]) -> bool {
    from.len() <= to.len()
        && from.iter().rev().zip(to.iter().rev()).all(|(from, &to)| from.may_be(1) || from.may_be(to))
}

struct BroadcastTo;

impl Kernel for BroadcastTo {
    const DEF: KernelDef = KernelDef::pure("tf.BroadcastTo", "Broadcasts a tensor to a shape.")
        .inputs(&[Input::main("input"), Input::index("shape")])
        .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (input, dims) = (args[0], args[1].as_shape()?);
        ensure!(broadcasts_to(input.dims().unwrap_or(&[]), &dims), "cannot broadcast {input} to {}", Bracketed(&dims));
        Ok(input.shaped(dims).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let shape = cx.output_shape(0)?;
        if Dim::product(Dim::from_sizes(shape)).may_be(args[0].len()) {
            return view(cx, args);
        }
        Ok(broadcast(cx, &args[0], shape)?.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Broadcast { operand: 0 })
    }
}

struct Tile;

impl Kernel for Tile {
    const DEF: KernelDef = KernelDef::pure("tf.Tile", "Repeats a tensor along each axis.")
        .inputs(&[Input::main("input"), Input::index("multiples")])
        .only_moves_elements();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (dims, multiples) = (args[0].dims()?, args[1].as_shape()?);
        ensure!(multiples.len() == dims.len(), "{} must have an entry for each axis of {}", args[1], args[0]);
        Ok(args[0].shaped(dims.iter().zip(multiples).map(|(&dim, multiple)| dim * multiple)).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        if cx.output_shape(0)? == args[0].shape() {
            return view(cx, args);
        }
        let (mut out, shape, tiled) = (cx.output(0)?, args[0].shape(), cx.output_shape(0)?);
        let strides = strides(shape);
        let axes =
            (0..shape.len()).flat_map(|axis| [(tiled[axis] / shape[axis], 0), (shape[axis], strides[axis] as isize)]);
        copy_strided(cx, &args[0], 0, axes, &mut out)?;
        Ok(out.into())
    }

    fn primitive(&self, _: &[Fact<'_>]) -> Option<Primitive> {
        Some(Primitive::Tile)
    }
}

struct ZerosLike;

impl Kernel for ZerosLike {
    const DEF: KernelDef = KernelDef::pure("tf.ZerosLike", "Zeros of the operand's shape and dtype.")
        .inputs(&[Input::main("x")])
        .dtypes(DTypes::NUMBERS.or(DTypes::BOOL).or(DTypes::STRING).or(lists::VARIANT))
        .only_moves_elements()
        .elementwise();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(lists::zeros_like(cx, &args[0])?.into())
    }
}

impl CudaKernel for ZerosLike {
    const CUDA_DTYPES: DTypes = lists::ON_GPU;
}

struct OnesLike;

impl Kernel for OnesLike {
    const DEF: KernelDef = KernelDef::pure("tf.OnesLike", "Ones of the operand's shape and dtype.")
        .inputs(&[Input::main("x")])
        .dtypes(DTypes::NUMBERS.or(DTypes::BOOL))
        .elementwise();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        Ok(filled(cx, &Tensor::scalar(true).cast(args[0].dtype())?, args[0].shape())?.into())
    }
}
