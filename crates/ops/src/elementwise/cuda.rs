//! The elementwise loops on a GPU.

use chainrt_kernels::scalar::Binary;
use chainrt_kernels::strided::Layout;

use crate::prelude::*;

/// Result 0 of an op that is a unary or a binary primitive, written over an operand where possible.
pub(crate) fn apply(primitive: impl Into<Primitive>, cx: &Context<'_>, gpu: Cuda<'_>, mut args: Args<'_>) -> Tensors {
    let primitive = primitive.into();
    let candidates = if let Primitive::Unary(_) = primitive { &[0][..] } else { &[0, 1] };
    let (out, overwritten) = cx.output_over(&mut args, candidates)?;
    let operand = |index| if overwritten == Some(index) { &out } else { &args[index] };
    match primitive {
        Primitive::Unary(op) => gpu.unary(op, operand(0).array(), out.array())?,
        Primitive::Binary(op) => combine(gpu, op, [operand(0), operand(1)], &out)?,
        _ => unreachable!("the op is elementwise"),
    }
    Ok(out.into())
}

/// Fills `out`, which may be one of the operands, from operands that broadcast to it.
pub(crate) fn combine(gpu: Cuda<'_>, op: Binary, operands: [&Tensor; 2], out: &Tensor) -> KernelResult<()> {
    let layout = Layout::broadcast(out.shape(), operands.map(Tensor::shape));
    Ok(gpu.binary(op, &layout, operands.map(Tensor::array), out.array())?)
}

/// Runs the primitives of ops on GPUs. Each line has the dtypes, and the ops that take them there.
macro_rules! cuda_functions {
    ($($dtypes:path: $($name:ident),+;)*) => {$($(
        impl CudaKernel for $name {
            const CUDA_DTYPES: DTypes = $dtypes;

            fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
                let primitive = self.primitive(&[]).expect("the op is a primitive whatever its operands");
                $crate::elementwise::cuda::apply(primitive, cx, gpu, args)
            }
        }
    )+)*};
}
pub(super) use cuda_functions;
