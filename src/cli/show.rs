//! `chainrt show`

use std::io::{self, Write};
use std::path::PathBuf;

use chainrt::{Parameter, Program};

use super::loading::Loading;
use super::{Failure, Outcome, ignore_closed_pipe, print, read_source};

#[derive(clap::Args)]
pub struct Show {
    /// The program or TensorFlow model to describe; - is stdin
    file: PathBuf,
    /// Exit with the status 1 if any op has no kernel
    #[arg(long)]
    deny_missing: bool,
    #[command(flatten)]
    loading: Loading,
}

impl Show {
    pub(super) fn execute(self) -> Outcome {
        let program = self.loading.load(read_source(&self.file)?)?;
        ignore_closed_pipe(print(|out| describe(&program, out)))?;
        match program.missing_kernels().len() {
            count if count > 0 && self.deny_missing => Err(Failure::Input(format!("ops without a kernel: {count}"))),
            _ => Ok(()),
        }
    }
}

fn describe(program: &Program, out: &mut dyn Write) -> io::Result<()> {
    let parameter = |(parameter, ty): (&Parameter, &Option<String>)| {
        format!(
            "{}: {}{}",
            parameter.name().escape_debug(),
            ty.as_deref().unwrap_or("tensor"),
            if parameter.is_optional() { " (optional)" } else { "" }
        )
    };
    for (entry, types) in program.entries().into_iter().zip(program.symbolic_types()) {
        let remark = if program.can_run(entry.name()) { "" } else { " (cannot run)" };
        writeln!(out, "entry {}{remark}", entry.name().escape_debug())?;
        entry
            .inputs()
            .iter()
            .zip(&types.inputs)
            .try_for_each(|input| writeln!(out, "  input  {}", parameter(input)))?;
        entry
            .outputs()
            .iter()
            .zip(&types.outputs)
            .try_for_each(|output| writeln!(out, "  output {}", parameter(output)))?;
    }
    if program.parameter_count() > 0 {
        writeln!(out, "parameters {}", program.parameter_count())?;
    }
    let (ops, missing) = (program.op_counts(), program.missing_kernels());
    if !ops.is_empty() {
        writeln!(out, "ops")?;
        ops.iter().try_for_each(|(name, count)| writeln!(out, "  {count:>6} {}", name.escape_debug()))?;
    }
    if !missing.is_empty() {
        writeln!(out, "missing")?;
        missing.iter().try_for_each(|op| {
            let place = if op.line() > 0 { format!("line {}: ", op.line()) } else { String::new() };
            writeln!(out, "  {place}{}", op.message().replace(char::is_control, " "))
        })?;
    }
    Ok(())
}
