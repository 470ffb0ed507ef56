//! What MLIR itself does for us: bytecode, its passes and its verifier. The interface is the same with and without
//! the `mlir` feature.

#[cfg(not(feature = "mlir"))]
mod absent;
#[cfg(feature = "mlir")]
mod linked;

#[cfg(not(feature = "mlir"))]
use absent as backend;
pub(crate) use backend::text_of_bytecode;
#[cfg(feature = "mlir")]
use linked as backend;

use crate::error::Result;
use crate::module::{Module, ParseOptions};
use crate::source::Source;

pub(crate) fn is_bytecode(bytes: &[u8]) -> bool {
    bytes.starts_with(b"ML\xEFR")
}

impl Module {
    /// The module as MLIR bytecode, with its locations. It fails without the `mlir` feature.
    pub fn to_bytecode(&self) -> Result<Vec<u8>> {
        backend::bytecode_of(self)
    }

    /// Runs MLIR's own passes, then parses and verifies what they give. It fails without the `mlir` feature.
    ///
    /// The pipeline is written as for `mlir-opt --pass-pipeline`; the outer `builtin.module(...)` may be left out.
    pub fn run_mlir_pipeline(self, pipeline: &str, options: &ParseOptions) -> Result<Self> {
        let text = backend::run_pipeline(&self, pipeline)?;
        Self::parse(Source::from_bytes(format!("{} (after MLIR's passes)", self.source.name()), text)?, options)
    }
}

impl Source {
    /// Parses the text and has MLIR's verifier, in place of chainrt's, check it against the IRDL of the dialects.
    /// It fails without the `mlir` feature.
    pub fn verify_with_mlir(&self, options: &ParseOptions) -> Result<()> {
        backend::verify(self, options)
    }
}
