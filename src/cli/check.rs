//! `chainrt check`

use std::path::{Path, PathBuf};

use chainrt::{Module, ParseOptions};

use super::{Failure, Outcome, read_source};

#[derive(clap::Args)]
pub struct Check {
    /// The programs; - is stdin
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Accept ops, types and attributes of any dialect
    #[arg(long)]
    allow_unregistered_dialect: bool,
    /// Also run MLIR's verifier, against the IRDL of the dialects (needs the `mlir` feature)
    #[arg(long)]
    with_mlir: bool,
}

impl Check {
    pub(super) fn execute(self) -> Outcome {
        let failures = self.files.iter().filter_map(|file| self.check(file).err()).inspect(Failure::report).count();
        if failures == 0 { Ok(()) } else { Err(Failure::Reported) }
    }

    fn check(&self, file: &Path) -> Outcome {
        let mut options = ParseOptions::default();
        options.allow_unregistered_dialects = self.allow_unregistered_dialect;
        let source = read_source(file)?;
        let theirs = if self.with_mlir { source.verify_with_mlir(&options) } else { Ok(()) };
        match (Module::parse(source, &options), theirs) {
            // Both start with the same parser, whose errors are shown once.
            (Err(ours), Err(theirs)) if ours.diagnostics() != theirs.diagnostics() => {
                Failure::from(ours).report();
                Err(theirs.into())
            }
            (ours, theirs) => Ok(ours.and(theirs)?),
        }
    }
}
