//! What MLIR itself does for us: bytecode, its passes and its verifier. The interface is the same with and without
//! the `mlir` feature.

#[cfg(not(feature = "mlir"))]
mod absent;
#[cfg(feature = "mlir")]
mod linked;

#[cfg(not(feature = "mlir"))]
pub(crate) use absent::{bytecode_of, run_pipeline, text_of_bytecode, verify};
#[cfg(feature = "mlir")]
pub(crate) use linked::{bytecode_of, run_pipeline, text_of_bytecode, verify};

use chainrt_core::error::{Diagnostic, Error};

/// Makes an error of MLIR's findings, with excerpts from the text that the caller has.
type Refuse<'a> = &'a dyn Fn(Vec<Diagnostic>) -> Error;

pub(crate) fn is_bytecode(bytes: &[u8]) -> bool {
    bytes.starts_with(b"ML\xEFR")
}
