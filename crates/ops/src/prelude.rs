//! What the file of an op family needs.

use std::any::Any;

use chainrt_core::tensor::Object;

pub use chainrt_core::kernel::{
    Args, Attrs, AxisQuery, CancellationToken, Context, Cost, CudaKernel, Dim, Dims, Effect, Entry, Fact, Input,
    Kernel, KernelDef, KernelError, KernelResult, List, Locality, Output, Primitive, ResourceKind, Routine, TensorType,
    Wait, WaitingKernel, bail, cuda_entry, ensure, entry, portable_entry, waiting_entry,
};
pub use chainrt_core::tensor::{Bracketed, ByteString, DType, DTypes, Element, Shape, Tensor, with_slot};
pub use chainrt_kernels::cuda::Cuda;

pub use crate::analytic::Analytic;
pub use crate::numbers::*;

/// The floats that GPUs compute with.
pub const CUDA_FLOATS: DTypes = DTypes::of(&[DType::F32]).or(DTypes::HALVES);
/// The floats and the integers that GPUs compute with.
pub const CUDA_NUMBERS: DTypes = CUDA_FLOATS.or(DTypes::INDICES);

/// What a shape rule gives.
pub type Types = KernelResult<List<TensorType>>;
/// What a kernel gives.
pub type Tensors = KernelResult<List<Tensor>>;

pub const RESOURCE: DTypes = DTypes::of(&[DType::Resource]);

/// What a resource tensor is a handle to. `noun` is for the error: "a variable".
pub fn resource<'a, T: Any>(handle: &'a Tensor, noun: &str) -> KernelResult<&'a T> {
    let object = handle.values::<Object>().first().and_then(Object::get);
    object.ok_or_else(|| KernelError::new(format!("the handle does not refer to {noun}")))
}

/// The type of a scalar result.
pub fn scalar_type(dtype: DType) -> Types {
    Ok(TensorType::new(dtype, []).into())
}

/// A scalar result that comes from the op's allocator.
pub fn scalar_result<T: Element>(cx: &Context<'_>, value: T) -> Tensors {
    Ok(cx.scalar(value)?.into())
}
