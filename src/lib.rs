//! A compiler and runtime for TensorFlow's `tfrt_fallback_async` MLIR dialect.
//!
//! A [`Source`] is parsed and verified into a [`Module`], which is lowered to a [`Program`]. A [`Session`] holds a
//! program's variables and threads, and calls its functions with [`Tensor`]s.
//!
//! ```
//! use chainrt::{Program, Session, Tensor};
//!
//! let program = Program::load("examples/executeop.mlir")?;
//! let session = Session::new(&program)?;
//! let outputs = session.call("hypotenuse", [Tensor::new(&[2], &[3.0_f32, 5.0])?, Tensor::new(&[2], &[4.0_f32, 12.0])?])?;
//! assert_eq!(outputs[0].as_slice::<f32>().unwrap(), [5.0, 13.0]);
//! # Ok::<(), chainrt::Error>(())
//! ```
//!
//! [`kernel`] shows how to add an op of your own, and [`memory`] an allocator. [`eager`] runs single ops and takes
//! gradients, and [`serve`] answers TensorFlow Serving's clients.
#![warn(missing_docs)]

#[cfg(target_endian = "big")]
compile_error!("constants and .npy files are used where they lie, which needs a little-endian processor");

mod analysis;
mod build;
mod callbacks;
mod conventions;
mod crt;
mod device;
mod draw;
mod driver;
pub mod eager;
mod error;
mod expectations;
mod fetch;
mod files;
mod gradient;
mod import;

pub mod kernel;
mod limits;
mod lint;
mod lower;
pub mod memory;
mod mlir;
mod module;
mod ops;
mod passes;
mod plan;
mod profile;
mod program;
mod protobuf;
mod reactor;
mod rpc;
mod runtime;
pub mod serve;
mod session;
mod signature;
mod source;
mod spare;
mod suggest;
mod syntax;
mod tensor;
mod trace;
mod transfer;
pub mod transfer_guard;
mod verify;

pub use callbacks::{Callbacks, Invocation};
pub use device::Device;
pub use draw::{DrawOptions, Drawing};
pub use driver::{DriverOptions, DriverReport};
pub use error::{Code, Diagnostic, Diagnostics, Error, Result, Severity};
pub use expectations::Expectations;
pub use files::{discard_drafts, write_atomically};
pub use import::ImportOptions;
#[cfg(fuzzing)]
pub use import::read_bundle;
pub use lint::{Lint, LintOptions};
pub use lower::LoadOptions;
pub use module::{Module, ParseOptions};
pub use passes::Pass;
pub use profile::{Event, Profile};
pub use program::Program;
pub use runtime::Cancellation;
pub use session::{RunOptions, Session, SessionOptions};
pub use signature::{Parameter, Signature};
pub use source::Source;
pub use syntax::PrintOptions;
pub use tensor::{ByteString, DType, DTypes, Element, Tensor, npy};
/// The element types of `f16`, `bf16` and complex tensors.
pub use {half, num_complex};
