//! Tensors, memory, devices and the transfer guard, and the interface that an op implements.
//!
//! This crate knows no op by name, and nothing of the executor. It is an implementation detail of the `chainrt` crate,
//! which re-exports the supported part. What is `#[doc(hidden)]` on those types is for the other crates of chainrt.

#[cfg(target_endian = "big")]
compile_error!("constants and .npy files are used where they lie, which needs a little-endian processor");

pub mod device;
pub mod error;
pub mod files;
pub mod ir;
pub mod kernel;
pub mod memory;
pub mod protobuf;
pub mod tensor;

pub use device::Device;
pub use error::{Code, Diagnostic, Diagnostics, Error, Result, Severity};
pub use ir::signature::{Parameter, Signature};
pub use kernel::callbacks::Callbacks;
pub use tensor::{ByteString, DType, DTypes, Element, Tensor};
