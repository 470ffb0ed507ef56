//! `chainrt check`

use std::path::PathBuf;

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
}

impl Check {
    pub(super) fn execute(self) -> Outcome {
        let mut options = ParseOptions::default();
        options.allow_unregistered_dialects = self.allow_unregistered_dialect;
        let check = |file: &PathBuf| -> Outcome { Ok(Module::parse(read_source(file)?, &options).map(drop)?) };
        let failures = self.files.iter().filter_map(|file| check(file).err()).inspect(Failure::report).count();
        if failures == 0 { Ok(()) } else { Err(Failure::Reported) }
    }
}
