//! Calling an entry once before it is served, so that no request waits for its weights to be packed.
//!
//! The inputs are made up, so nothing follows from how the call ends or from how long it takes.

use std::time::Duration;

use chainrt_core::kernel::{Dim, TensorType};

use crate::{ByteString, DType, Device, RunOptions, Session, Signature, Tensor};

/// A loop might never end on made-up inputs.
const MAX_WARMUP_TIME: Duration = Duration::from_secs(5);
const MAX_WARMUP_ELEMENTS: usize = 1 << 26;

/// `entry` must have no effects.
pub(super) fn warm(session: &Session, entry: &Signature, device: Device) {
    let inputs = entry.inputs().iter().map(|input| ones(input.ty()?)?.device_put(device).ok());
    if let Some(inputs) = inputs.collect::<Option<Vec<_>>>() {
        let options = RunOptions { timeout: Some(MAX_WARMUP_TIME), ..RunOptions::default() };
        let _ = session.call_with(entry.name(), inputs, &options);
    }
}

/// A tensor of the type `ty` that has one row if the first size is open, and a few items along any other open axis.
fn ones(ty: &TensorType) -> Option<Tensor> {
    let size = |(axis, dim): (usize, &Dim)| dim.get().unwrap_or(if axis == 0 { 1 } else { 4 });
    let shape: Vec<usize> = ty.dims()?.iter().enumerate().map(size).collect();
    let count = chainrt_core::tensor::element_count(&shape).ok().filter(|&count| count <= MAX_WARMUP_ELEMENTS)?;
    if ty.dtype() == DType::String {
        return Tensor::new(&shape, &vec![ByteString::from("1"); count]).ok();
    }
    Tensor::new(&shape, &vec![1.0_f32; count]).ok()?.cast(ty.dtype()).ok()
}
