//! `chainrt compile`

use std::path::PathBuf;

use super::formats::Format;
use super::import::warn_of_missing_kernels;
use super::loading::Loading;
use super::{Outcome, read_source, write_output};

#[derive(clap::Args)]
pub struct Compile {
    /// The program or TensorFlow model to compile; - is stdin
    file: PathBuf,
    /// The .crt file to write; - is stdout
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    loading: Loading,
}

impl Compile {
    pub(super) fn execute(self) -> Outcome {
        Format::Compiled.check(&self.output)?;
        let program = self.loading.load(read_source(&self.file)?)?;
        program.check_kernels()?;
        warn_of_missing_kernels(&program);
        write_output(&self.output, |out| program.write_compiled(out))
    }
}
