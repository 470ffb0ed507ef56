//! A compiler and runtime for TensorFlow's `tfrt_fallback_async` MLIR dialect.

mod diagnostic;
mod error;
mod limits;
mod module;
mod source;
mod suggest;
mod syntax;

pub use diagnostic::{Diagnostic, Diagnostics, Severity};
pub use error::{Error, Result};
pub use module::{Module, ParseOptions};
pub use source::Source;
pub use syntax::PrintOptions;
