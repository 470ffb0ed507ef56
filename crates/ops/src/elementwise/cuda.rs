//! The elementwise loops on a GPU.

use chainrt_kernels::cuda::{Binary, Unary};
use chainrt_kernels::strided::Layout;

use crate::prelude::*;

/// A function that a GPU applies to each element.
pub(crate) trait Function {
    /// Result 0 from the leading operands, which broadcast; written over one of them where possible.
    fn apply(self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors;
}

/// With the slope that `LeakyRelu` takes.
impl Function for (Unary, f32) {
    fn apply(self, cx: &Context<'_>, gpu: Cuda<'_>, mut args: Args<'_>) -> Tensors {
        let (out, overwritten) = cx.output_over(&mut args, &[0])?;
        gpu.unary(self.0, self.1, if overwritten.is_some() { &out } else { &args[0] }.array(), out.array())?;
        Ok(out.into())
    }
}

impl Function for Unary {
    fn apply(self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
        (self, 0.0).apply(cx, gpu, args)
    }
}

impl Function for Binary {
    fn apply(self, cx: &Context<'_>, gpu: Cuda<'_>, mut args: Args<'_>) -> Tensors {
        let (out, overwritten) = cx.output_over(&mut args, &[0, 1])?;
        combine(gpu, self, [0, 1].map(|index| if overwritten == Some(index) { &out } else { &args[index] }), &out)?;
        Ok(out.into())
    }
}

/// Fills `out`, which may be one of the operands, from operands that broadcast to it.
pub(crate) fn combine(gpu: Cuda<'_>, op: Binary, operands: [&Tensor; 2], out: &Tensor) -> KernelResult<()> {
    let layout = Layout::broadcast(out.shape(), operands.map(Tensor::shape));
    Ok(gpu.binary(op, &layout, operands.map(Tensor::array), out.array())?)
}

/// Gives ops a kernel on GPUs, each on a line: name, dtypes, and a [`Function`].
macro_rules! cuda_functions {
    ($($name:ident $dtypes:expr, $function:expr;)*) => {$(
        impl CudaKernel for $name {
            const CUDA_DTYPES: DTypes = $dtypes;

            fn cuda(&self, cx: &Context<'_>, gpu: Cuda<'_>, args: Args<'_>) -> Tensors {
                $crate::elementwise::cuda::Function::apply($function, cx, gpu, args)
            }
        }
    )*};
}
pub(super) use cuda_functions;
