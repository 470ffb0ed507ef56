//! Zeros and sums of lists and optionals, as the gradients of loops and branches need them.

use std::sync::Arc;

use chainrt_core::Device;
use chainrt_core::device::transfer::Intent;
use chainrt_core::tensor::Object;
use chainrt_kernels::scalar::Binary;

use super::element::type_of;
use super::list::TensorList;
use super::optional::Optional;
use crate::arrays::zeros;
use crate::elementwise::cuda::combine;
use crate::prelude::*;

fn not_a_container() -> KernelError {
    KernelError::new("the variants must all be tensor lists, or all be optionals")
}

pub(crate) fn zeros_like(cx: &Context<'_>, tensor: &Tensor) -> KernelResult<Tensor> {
    let Some(objects) = tensor.as_slice::<Object>() else { return zeros(cx, tensor.dtype(), tensor.shape()) };
    let cleared = |list: &TensorList| {
        let mut cleared = list.clone();
        list.entries().try_for_each(|(position, item)| cleared.set(position, zeros_like(cx, item)?))?;
        KernelResult::Ok(cleared)
    };
    let mut out = cx.allocate(tensor.dtype(), tensor.shape())?;
    for (out, object) in out.values_mut::<Object>().iter_mut().zip(objects) {
        *out = match (object.get::<TensorList>(), object.get::<Optional>()) {
            (Some(list), _) => Object::new(Arc::new(cleared(list)?)),
            (_, Some(optional)) => Optional(optional.0.as_ref().map(cleared).transpose()?).into_object(),
            _ => return Err(not_a_container()),
        };
    }
    Ok(out)
}

/// An item that was never set, and an optional without a value, count as zero.
pub(crate) fn add(cx: &Context<'_>, left: &Tensor, right: &Tensor) -> KernelResult<Tensor> {
    ensure!(type_of(left).admits(right), "cannot add {} and {}", type_of(left), type_of(right));
    let Some(objects) = left.as_slice::<Object>() else { return add_numbers(cx, left, right) };
    let mut out = cx.allocate(left.dtype(), left.shape())?;
    for ((out, left), right) in out.values_mut::<Object>().iter_mut().zip(objects).zip(right.values::<Object>()) {
        *out = match (left.get::<Optional>(), right.get::<Optional>()) {
            (Some(Optional(Some(left))), Some(Optional(Some(right)))) => {
                Optional(Some(add_lists(cx, left, right)?)).into_object()
            }
            (Some(Optional(None)), Some(_)) => right.clone(),
            (Some(_), Some(Optional(None))) => left.clone(),
            _ => {
                let (left, right) = left.get().zip(right.get()).ok_or_else(not_a_container)?;
                Object::new(Arc::new(add_lists(cx, left, right)?))
            }
        };
    }
    Ok(out)
}

fn add_numbers(cx: &Context<'_>, left: &Tensor, right: &Tensor) -> KernelResult<Tensor> {
    let (mut sum, terms) = match cx.gpu() {
        None => (cx.copy(&cx.fetch(left)?)?, cx.fetch(right)?),
        Some(gpu) if CUDA_NUMBERS.contains(left.dtype()) => {
            let sum = cx.allocate(left.dtype(), left.shape())?;
            combine(gpu, Binary::Add, [&cx.fetch(left)?, &cx.fetch(right)?], &sum)?;
            return Ok(sum);
        }
        // Placement cannot see the dtype of a list's items, so those that no GPU adds are added on the host here.
        Some(_) => {
            let [left, right] = [left, right].map(|term| cx.send(term, Device::HOST, Intent::Implicit));
            let left = left?;
            let mut sum = Tensor::zeros(left.dtype(), left.shape())?;
            with_slot!(left.dtype(), T => sum.slots_mut::<T>().clone_from_slice(left.slots()));
            (sum, right?)
        }
    };
    with_type!(STORED_NUMBERS, left.dtype(), T => {
        sum.values_mut::<T>().iter_mut().zip(terms.values()).for_each(|(sum, &term)| *sum = sum.plus(term));
        cx.fetch(&sum)
    })
}

fn add_lists(cx: &Context<'_>, left: &TensorList, right: &TensorList) -> KernelResult<TensorList> {
    ensure!(left.len() == right.len(), "cannot add lists of {} and {} items", left.len(), right.len());
    let mut sum = left.clone();
    sum.element = left.element_as(&right.element)?;
    for (position, term) in right.entries() {
        sum.set(position, left.get(position).map_or_else(|| cx.fetch(term), |item| add(cx, item, term))?)?;
    }
    Ok(sum)
}
