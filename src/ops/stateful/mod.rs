//! Ops with state or effects, which chains order.

mod assertions;
mod optimizers;
mod tensor_arrays;
mod variable_cells;
mod variable_slices;
mod variables;

use std::any::Any;

pub(crate) use tensor_arrays::is_tensor_array;
pub(crate) use variables::{ANONYMOUS_RESOURCE, Variable};

use super::prelude::*;
use crate::tensor::Object;

pub(super) const FAMILIES: &[&[Entry]] = &[
    assertions::KERNELS,
    optimizers::KERNELS,
    tensor_arrays::KERNELS,
    variable_cells::KERNELS,
    variable_slices::KERNELS,
    variables::KERNELS,
];

pub(super) const RESOURCE: DTypes = DTypes::of(&[DType::Resource]);

/// What a resource tensor is a handle to. `noun` is for the error: "a variable".
pub(super) fn resource<'a, T: Any>(handle: &'a Tensor, noun: &str) -> KernelResult<&'a T> {
    let object = handle.values::<Object>().first().and_then(Object::get);
    object.ok_or_else(|| KernelError::new(format!("the handle does not refer to {noun}")))
}

pub(super) fn scalar_type(dtype: DType) -> Types {
    Ok(TensorType::new(dtype, []).into())
}

/// A scalar result that comes from the op's allocator.
pub(super) fn scalar_result<T: Element>(cx: &Context<'_>, value: T) -> Tensors {
    Ok(cx.scalar(value)?.into())
}
