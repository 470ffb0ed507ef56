//! `chainrt compile`

use std::path::PathBuf;

use chainrt::Error;

use super::loading::Loading;
use super::{Outcome, read_source, write_output};

#[derive(clap::Args)]
pub struct Compile {
    /// The program, or a TensorFlow model; - is stdin
    file: PathBuf,
    /// The .crt file to write; - is stdout
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    loading: Loading,
}

impl Compile {
    pub(super) fn execute(self) -> Outcome {
        let program = self.loading.load(read_source(&self.file)?)?;
        let missing = program.missing_kernels();
        if !missing.is_empty() {
            return Err(Error::Program(missing).into());
        }
        write_output(&self.output, |out| program.write_compiled(out))
    }
}
