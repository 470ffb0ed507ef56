//! Eager ops, tapes, derivative rules and host callbacks.

#[path = "../common/mod.rs"]
mod common;

mod callbacks;
mod rules;
mod tapes;

use chainrt::eager::EagerTensor;

fn doubles(shape: &[usize], elements: &[f64]) -> EagerTensor {
    common::tensor(shape, elements).into()
}

fn values(tensor: &EagerTensor) -> Vec<f64> {
    tensor.value().as_slice().unwrap().to_vec()
}
