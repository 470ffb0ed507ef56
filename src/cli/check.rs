//! `chainrt check`

use std::path::{Path, PathBuf};

use chainrt::document::DocumentOptions;
use chainrt::{
    Diagnostic, Error, Expectations, ImportOptions, Lint, LintOptions, Module, ParseOptions, Severity, Source,
};
use serde_json::{Value, json};

use super::devices::Assumptions;
use super::editing::{read_document, write_back};
use super::{Failure, Outcome, is_standard_stream, note, print, read_source};

#[derive(clap::Args)]
pub struct Check {
    /// The programs to check; - is stdin
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Mend races, forgotten chains and misspelt names in the files themselves; stdin is mended to stdout
    #[arg(long, conflicts_with = "verify_diagnostics")]
    fix: bool,
    /// Print the diagnostics on stdout, as a JSON array
    #[arg(long)]
    json: bool,
    /// Treat the parts of a file between `// -----` lines as separate programs
    #[arg(long)]
    split_input_file: bool,
    /// Check the errors and warnings against the file's `// expected-warning {{...}}` comments
    #[arg(long)]
    verify_diagnostics: bool,
    /// Also run MLIR's verifier, against the IRDL of the dialects (needs the `mlir` feature)
    #[arg(long)]
    with_mlir: bool,
    /// Exit with status 1 if there is a warning
    #[arg(long)]
    deny_warnings: bool,
    #[command(flatten)]
    rules: Rules,
}

/// What a program is held to, by `check` and by the language server.
#[derive(clap::Args)]
pub struct Rules {
    /// Accept ops, types and attributes of any dialect
    #[arg(long)]
    allow_unregistered_dialect: bool,
    /// Turn off the lints that are named: race, unchained-effect, unawaited-effect, invalid-op, missing-kernel,
    /// createop-mismatch, small-arena, transfer, not-followed, unknown-attribute
    #[arg(short = 'A', long, value_delimiter = ',', value_name = "LINT,...")]
    allow: Vec<Lint>,
    #[command(flatten)]
    placement: Assumptions,
}

impl Rules {
    fn lint_options(&self) -> LintOptions {
        let mut options = self.placement.lint_options();
        options.allowed.clone_from(&self.allow);
        options
    }

    pub(super) fn document_options(&self, split: bool) -> DocumentOptions {
        let mut options = DocumentOptions::default();
        options.allow_unregistered_dialects = self.allow_unregistered_dialect;
        options.split = split;
        options.lints = self.lint_options();
        options
    }
}

impl Check {
    pub(super) fn execute(self) -> Outcome {
        if self.fix && self.json && self.files.iter().any(|file| is_standard_stream(file)) {
            return Err(Failure::Usage("--json and the mended text of stdin cannot both go to stdout".to_owned()));
        }
        let mut all = Vec::new();
        let mut has_failed = false;
        for file in &self.files {
            let diagnostics = match self.check(file) {
                Ok(diagnostics) => diagnostics,
                Err(Failure::Library(Error::Program(diagnostics))) => diagnostics.to_vec(),
                Err(failure) if self.json => {
                    vec![Diagnostic::error(&file.to_string_lossy(), Default::default(), failure.to_string())]
                }
                Err(failure) => {
                    failure.report();
                    has_failed = true;
                    continue;
                }
            };
            has_failed |= diagnostics.iter().any(|diagnostic| self.fails(diagnostic));
            if self.json { all.extend(diagnostics) } else { diagnostics.iter().for_each(note) }
        }
        if self.json {
            print(|out| writeln!(out, "{:#}", all.iter().map(describe).collect::<Value>()))?;
        }
        if has_failed { Err(Failure::Reported) } else { Ok(()) }
    }

    fn fails(&self, diagnostic: &Diagnostic) -> bool {
        diagnostic.severity() == Severity::Error || (self.deny_warnings && diagnostic.severity() == Severity::Warning)
    }

    /// The notes of what has been fixed in a file, and then all that is wrong with it.
    fn check(&self, file: &Path) -> Outcome<Vec<Diagnostic>> {
        let (source, mut diagnostics) = if self.fix { self.mend(file)? } else { (read_source(file)?, Vec::new()) };
        for part in if self.split_input_file { source.split() } else { vec![source] } {
            let expectations = self.verify_diagnostics.then(|| Expectations::of(&part));
            let found = self.findings(part)?;
            diagnostics.extend(match expectations {
                Some(expectations) => errors_of(expectations.check(&found))?,
                None => found,
            });
        }
        Ok(diagnostics)
    }

    fn mend(&self, file: &Path) -> Outcome<(Source, Vec<Diagnostic>)> {
        let document = read_document(file, &self.rules.document_options(self.split_input_file))?;
        let original = document.text().to_owned();
        let (mended, notes) = document.fixed();
        write_back(file, &original, mended.text())?;
        Ok((Source::new(mended.name(), mended.text()), notes.to_vec()))
    }

    /// The errors of one program, or else its warnings.
    fn findings(&self, source: Source) -> Outcome<Vec<Diagnostic>> {
        let mut options = ParseOptions::default();
        options.allow_unregistered_dialects = self.rules.allow_unregistered_dialect;
        let theirs = if self.with_mlir { errors_of(source.verify_with_mlir(&options))? } else { Vec::new() };
        let module = if source.is_stablehlo() && !options.allow_unregistered_dialects {
            Module::import(source, &ImportOptions::default())
        } else {
            Module::parse(source, &options)
        };
        let module = match module {
            Ok(module) if theirs.is_empty() => module,
            Ok(_) => return Ok(theirs),
            Err(error) => {
                let ours = errors_of(Err(error))?;
                // Both start with the same parser, whose errors are shown once.
                return Ok(if ours == theirs { ours } else { [ours, theirs].concat() });
            }
        };
        let errors = errors_of(module.verify_runnable(&options))?;
        Ok(if errors.is_empty() { module.lint(&self.rules.lint_options()).to_vec() } else { errors })
    }
}

/// The located errors of a check. Any other error is a failure of the command.
fn errors_of(outcome: chainrt::Result<()>) -> Outcome<Vec<Diagnostic>> {
    match outcome {
        Ok(()) => Ok(Vec::new()),
        Err(Error::Program(errors)) => Ok(errors.to_vec()),
        Err(error) => Err(error.into()),
    }
}

fn describe(diagnostic: &Diagnostic) -> Value {
    let note = |note: &Diagnostic| json!({"line": note.line(), "column": note.column(), "message": note.message()});
    json!({
        "file": diagnostic.file(),
        "line": diagnostic.line(),
        "column": diagnostic.column(),
        "severity": diagnostic.severity().to_string(),
        "lint": Lint::of(diagnostic).map(|lint| lint.to_string()),
        "message": diagnostic.message(),
        "notes": diagnostic.notes().iter().map(note).collect::<Value>(),
    })
}
