//! A build without MLIR: each request says how to get one with it.

use std::path::PathBuf;

use chainrt_core::error::{Error, Result};
use chainrt_dialect::Module;

use super::Refuse;

/// No worker is ever started, so there is none to be.
pub(crate) fn act_as_worker() {}

pub(crate) fn set_worker(_: PathBuf) {}

pub(crate) fn bytecode_of(_: Module, _: Refuse<'_>) -> Result<Vec<u8>> {
    Err(needs_mlir("writing bytecode"))
}

pub(crate) fn run_pipeline(_: Module, _: &str, _: Refuse<'_>) -> Result<Vec<u8>> {
    Err(needs_mlir("running MLIR's passes"))
}

pub(crate) fn verify(_: Module, _: Refuse<'_>) -> Result<()> {
    Err(needs_mlir("running MLIR's verifier"))
}

fn needs_mlir(task: &str) -> Error {
    Error::Invalid(format!(
        "{task} needs MLIR, which this build lacks; install MLIR 22 and build chainrt with `--features mlir` \
         (see docs/mlir.md)"
    ))
}
