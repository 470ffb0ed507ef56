//! What MLIR itself does for us: writing bytecode, its passes and its verifier. The interface is the same with and without
//! the `mlir` feature.

#[cfg(not(feature = "mlir"))]
mod absent;
#[cfg(feature = "mlir")]
mod linked;

use std::path::PathBuf;

#[cfg(not(feature = "mlir"))]
use absent as backend;
pub(crate) use backend::{bytecode_of, run_pipeline, verify};
#[cfg(feature = "mlir")]
use linked as backend;

use chainrt_core::error::{Diagnostic, Error};

/// Makes an error of MLIR's findings, with excerpts from the text that the caller has.
type Refuse<'a> = &'a dyn Fn(Vec<Diagnostic>) -> Error;

/// Makes this program its own MLIR worker. Call it first thing in `main`.
///
/// MLIR runs in a worker process, so that a crash in it is an error. After this call, a worker is this program started
/// again; in such a process the call does the worker's task and exits, and so does not return. Without the `mlir`
/// feature it does nothing.
pub fn act_as_mlir_worker() {
    backend::act_as_worker();
}

/// Names the program that runs MLIR, for a process that cannot call [`act_as_mlir_worker`], such as a test.
///
/// It must be the `chainrt` command, or a program that makes that call, built from this version with the `mlir`
/// feature. The default is the `chainrt` on `PATH`.
pub fn set_mlir_worker(program: impl Into<PathBuf>) {
    backend::set_worker(program.into());
}
