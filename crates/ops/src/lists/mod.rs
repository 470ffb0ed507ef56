//! Tensor lists and optionals: values in a variant tensor, so the ops are pure.
//!
//! An op that changes a list does so in place if it is the list's last use, and otherwise changes a copy, which
//! shares the items.
//!
//! A list is made on a device, and the ops that take it run there, so that is where its items are. The list itself,
//! with its length and its indices, is always the host's business.

mod creation;
mod element;
mod items;
mod joining;
mod list;
mod optional;
mod splitting;
mod sums;

pub use list::TensorList;
pub(super) use sums::{add, zeros_like};

use super::prelude::*;

pub(super) const FAMILIES: &[&[Entry]] =
    &[creation::KERNELS, items::KERNELS, joining::KERNELS, optional::KERNELS, splitting::KERNELS];

pub(super) const VARIANT: DTypes = DTypes::of(&[DType::Variant]);
/// The dtypes of the ops that serve tensors and lists alike on a GPU.
pub(super) const ON_GPU: DTypes = DTypes::NUMBERS.or(DTypes::BOOL).or(VARIANT);
const I32: DTypes = DTypes::of(&[DType::I32]);
const I64: DTypes = DTypes::of(&[DType::I64]);

const LIST: Input = Input::of("input_handle", VARIANT);
const ELEMENT_SHAPE: Input = Input::index("element_shape");
const INDICES: Input = Input::of("indices", I32).steering();
const TENSOR: Input = Input::main("tensor");

const fn list_op(name: &'static str, summary: &'static str) -> KernelDef {
    KernelDef::pure(name, summary).dtype_attribute("element_dtype")
}

fn list_type() -> TensorType {
    TensorType::new(DType::Variant, [])
}
