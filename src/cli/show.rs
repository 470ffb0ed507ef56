//! `chainrt show`

use std::io::{self, Write};
use std::path::PathBuf;

use chainrt::{Parameter, Program};

use super::entry::Loading;
use super::{Outcome, print, read_source};

#[derive(clap::Args)]
pub struct Show {
    /// The program; - is stdin
    file: PathBuf,
    #[command(flatten)]
    loading: Loading,
}

impl Show {
    pub(super) fn execute(self) -> Outcome {
        let program = self.loading.load(read_source(&self.file)?)?;
        print(|out| describe(&program, out))
    }
}

fn describe(program: &Program, out: &mut dyn Write) -> io::Result<()> {
    let parameter = |parameter: &Parameter| {
        format!(
            "{}: {}",
            parameter.name().escape_debug(),
            parameter.ty().map_or("tensor".to_owned(), ToString::to_string)
        )
    };
    for entry in program.entries() {
        writeln!(out, "entry {}", entry.name().escape_debug())?;
        entry.inputs().iter().try_for_each(|input| writeln!(out, "  input  {}", parameter(input)))?;
        entry.outputs().iter().try_for_each(|output| writeln!(out, "  output {}", parameter(output)))?;
    }
    let (ops, missing) = (program.op_counts(), program.missing_kernels());
    if !ops.is_empty() {
        writeln!(out, "ops")?;
        ops.iter().try_for_each(|(name, count)| writeln!(out, "  {count:>6} {}", name.escape_debug()))?;
    }
    if !missing.is_empty() {
        writeln!(out, "missing")?;
        missing.iter().try_for_each(|op| {
            writeln!(out, "  line {}: {}", op.line(), op.message().replace(char::is_control, " "))
        })?;
    }
    Ok(())
}
