//! A build without MLIR: each request says how to get one with it.

use crate::error::{Error, Result};
use crate::module::{Module, ParseOptions};
use crate::source::Source;

pub(crate) fn text_of_bytecode(name: &str, _: &[u8]) -> Result<Vec<u8>> {
    Err(needs_mlir(&format!("{name} is MLIR bytecode; reading it")))
}

pub(super) fn bytecode_of(_: &Module) -> Result<Vec<u8>> {
    Err(needs_mlir("writing bytecode"))
}

pub(super) fn run_pipeline(_: &Module, _: &str) -> Result<Vec<u8>> {
    Err(needs_mlir("running MLIR's passes"))
}

pub(super) fn verify(_: &Source, _: &ParseOptions) -> Result<()> {
    Err(needs_mlir("running MLIR's verifier"))
}

fn needs_mlir(task: &str) -> Error {
    Error::Invalid(format!(
        "{task} needs MLIR, which this build lacks; install MLIR 22 and build chainrt with `--features mlir` \
         (see docs/mlir.md)"
    ))
}
