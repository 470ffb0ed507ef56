//! `chainrt fmt`

use std::path::{Path, PathBuf};

use chainrt::document::DocumentOptions;

use super::editing::{read_document, write_back};
use super::{Failure, Outcome, is_standard_stream, note};

#[derive(clap::Args)]
pub struct Fmt {
    /// The programs to format; - reads stdin and writes stdout
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Change nothing, and exit with status 1 if a file is not formatted
    #[arg(long)]
    check: bool,
    /// Ignored, since any dialect and any split file is taken; accepted so that one command line serves `opt` too
    #[arg(long, alias = "split-input-file", hide = true, action = clap::ArgAction::Count)]
    allow_unregistered_dialect: u8,
}

impl Fmt {
    pub(super) fn execute(self) -> Outcome {
        let failures = self.files.iter().filter_map(|file| self.format(file).err()).inspect(Failure::report).count();
        if failures == 0 { Ok(()) } else { Err(Failure::Reported) }
    }

    fn format(&self, file: &Path) -> Outcome {
        let document = read_document(file, &DocumentOptions::default())?;
        let formatted = document.formatted()?;
        if !self.check {
            return write_back(file, document.text(), &formatted);
        }
        if formatted == document.text() {
            return Ok(());
        }
        let lines = document.text().split_inclusive('\n').zip(formatted.split_inclusive('\n'));
        let line = 1 + lines.take_while(|(old, new)| old == new).count();
        let name = if is_standard_stream(file) { Path::new("<stdin>") } else { file };
        note(format_args!("{}:{line}:1: error: the file is not formatted, from this line on", name.display()));
        Err(Failure::Reported)
    }
}
