//! `chainrt import`

use std::path::PathBuf;

use chainrt::{LoadOptions, PrintOptions, Program};

use super::formats::Format;
use super::loading::Importing;
use super::{Outcome, note, read_source, write_output};

#[derive(clap::Args)]
pub struct Import {
    /// The model to import: a SavedModel's folder, a frozen GraphDef (.pb or .pbtxt), StableHLO, or tf dialect text;
    /// - is stdin
    model: PathBuf,
    /// The file to write: MLIR text, or a compiled program if its name ends in .crt; - is stdout
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Leave out the data of constants with more than N elements; the text can then be read, but not run
    #[arg(long, alias = "mlir-elide-elementsattrs-if-larger", value_name = "N")]
    elide_larger_than: Option<usize>,
    #[command(flatten)]
    importing: Importing,
}

impl Import {
    pub(super) fn execute(self) -> Outcome {
        let format = Format::choose(&self.output, &[Format::MlirText, Format::Compiled])?;
        let module = self.importing.module(read_source(&self.model)?, &[])?;
        let program = Program::new(module.clone(), &LoadOptions::default())?;
        warn_of_missing_kernels(&program);
        let mut options = PrintOptions::default();
        (options.locations, options.elide_larger_than) = (true, self.elide_larger_than);
        write_output(&self.output, |out| match format {
            Format::Compiled => program.write_compiled(out),
            // It ends with an empty line, so that `opt --mlir-print-debuginfo` gives the same bytes.
            _ => module.print(&options, &mut *out).and_then(|()| writeln!(out)),
        })
    }
}

pub(super) fn warn_of_missing_kernels(program: &Program) {
    for missing in program.missing_kernels().iter() {
        note(format_args!("{}: warning: {}", missing.file(), missing.message().replace(char::is_control, " ")));
    }
}
