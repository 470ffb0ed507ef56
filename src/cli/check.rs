//! `chainrt check`

use std::path::{Path, PathBuf};

use chainrt::{Lint, Module, ParseOptions};

use super::devices::Assumptions;
use super::{Failure, Outcome, note, read_source};

#[derive(clap::Args)]
pub struct Check {
    /// The programs to check; - is stdin
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Accept ops, types and attributes of any dialect
    #[arg(long)]
    allow_unregistered_dialect: bool,
    /// Also run MLIR's verifier, against the IRDL of the dialects (needs the `mlir` feature)
    #[arg(long)]
    with_mlir: bool,
    /// Exit with status 1 if there is a warning
    #[arg(long)]
    deny_warnings: bool,
    /// Turn off the lints that are named: race, unchained-effect, unawaited-effect, invalid-op, missing-kernel,
    /// createop-mismatch, small-arena, transfer, not-followed, unknown-attribute
    #[arg(short = 'A', long, value_delimiter = ',', value_name = "LINT,...")]
    allow: Vec<Lint>,
    #[command(flatten)]
    placement: Assumptions,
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
            (ours, theirs) => {
                let module = ours?;
                theirs?;
                module.verify_runnable(&options)?;
                self.lint(&module)
            }
        }
    }

    fn lint(&self, module: &Module) -> Outcome {
        let mut options = self.placement.lint_options();
        options.allowed.clone_from(&self.allow);
        let warnings = module.lint(&options);
        warnings.iter().for_each(note);
        if self.deny_warnings && !warnings.is_empty() { Err(Failure::Reported) } else { Ok(()) }
    }
}
