//! The IR in terms of tensors and kernels: building it, and reading the signatures of its functions.

pub mod builder;
pub mod chains;
pub mod signature;
