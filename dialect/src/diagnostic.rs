//! Located messages, in the form that every MLIR tool prints.

use std::fmt;
use std::ops::Deref;

use crate::{Code, Position};

/// How serious a [`Diagnostic`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// The program is refused, or the run has failed.
    Error,
    /// The program runs, but may not do what was meant.
    Warning,
    /// More about the diagnostic that it follows.
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        })
    }
}

/// A message about one place in a program. It displays as `FILE:LINE:COL: error: message`, then the source line
/// with a caret, then its notes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Diagnostic {
    severity: Severity,
    file: String,
    position: Position,
    message: String,
    excerpt: Option<Excerpt>,
    notes: Vec<Diagnostic>,
    cause: Option<Box<Cause>>,
}

/// What a diagnostic keeps of the error of an op that has failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub code: Code,
    pub details: String,
    pub is_about_a_device: bool,
}

impl Diagnostic {
    #[doc(hidden)]
    pub fn new(severity: Severity, file: &str, position: Position, message: impl Into<String>) -> Self {
        Self {
            severity,
            file: file.to_owned(),
            position,
            message: message.into(),
            excerpt: None,
            notes: Vec::new(),
            cause: None,
        }
    }

    #[doc(hidden)]
    pub fn caused_by(self, cause: Cause) -> Self {
        Self { cause: Some(Box::new(cause)), ..self }
    }

    #[doc(hidden)]
    pub fn is_about_a_device(&self) -> bool {
        self.cause.as_ref().is_some_and(|cause| cause.is_about_a_device)
    }

    #[doc(hidden)]
    pub fn error(file: &str, position: Position, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, file, position, message)
    }

    #[doc(hidden)]
    pub fn with_notes(mut self, notes: impl IntoIterator<Item = (Position, String)>) -> Self {
        let notes =
            notes.into_iter().map(|(position, message)| Self::new(Severity::Note, &self.file, position, message));
        self.notes.extend(notes);
        self
    }

    /// The error that it is for a file not to have announced this diagnostic.
    #[doc(hidden)]
    pub fn unexpected(&self) -> Self {
        Self {
            severity: Severity::Error,
            message: format!("unexpected {}: {}", self.severity, self.message),
            ..self.clone()
        }
    }

    #[doc(hidden)]
    pub fn set_excerpts(&mut self, excerpt_at: &dyn Fn(Position) -> Option<Excerpt>) {
        self.excerpt = excerpt_at(self.position);
        for note in self.notes.iter_mut().filter(|note| note.position != self.position) {
            note.excerpt = excerpt_at(note.position);
        }
    }

    /// Whether this is an error, a warning or a note.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// The name of the source.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// Counts from 1. It is 0 if the message is about the whole file.
    pub fn line(&self) -> u32 {
        self.position.line
    }

    /// Counts bytes from 1.
    pub fn column(&self) -> u32 {
        self.position.column
    }

    /// The message, without its location or its notes.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The kind of failure: [`Code::InvalidArgument`], unless an op has failed with another.
    pub fn code(&self) -> Code {
        self.cause.as_ref().map_or(Code::InvalidArgument, |cause| cause.code)
    }

    /// Further lines, such as the traceback of a callback.
    pub fn details(&self) -> &str {
        self.cause.as_ref().map_or("", |cause| &cause.details)
    }

    /// The notes, which point to other places that bear on the diagnostic.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if self.position.line > 0 {
            write!(f, ":{}:{}", self.position.line, self.position.column)?;
        }
        write!(f, ": {}: {}", self.severity, printable(&self.message))?;
        if let Some(excerpt) = &self.excerpt {
            write!(f, "\n{}\n{}^", excerpt.text, excerpt.indent)?;
        }
        self.details().lines().try_for_each(|line| write!(f, "\n  | {}", printable(line)))?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

/// Replaces control characters, so that a file's content cannot drive the terminal or forge a line.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\t' { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

/// A window on a source line, which may be hundreds of megabytes long.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    text: String,
    /// The white space before the caret. It keeps the line's tabs, so that the caret lines up.
    indent: String,
}

impl Excerpt {
    pub fn of(line: &str, column: u32) -> Option<Self> {
        const BEFORE: usize = 100;
        const WIDTH: usize = 200;
        let caret = (column as usize).checked_sub(1).filter(|&caret| caret <= line.len() && !line.is_empty())?;
        let caret = line.floor_char_boundary(caret);
        let start = if line.len() <= WIDTH { 0 } else { line.floor_char_boundary(caret.saturating_sub(BEFORE)) };
        let end = line.floor_char_boundary(start + WIDTH);
        let ellipsis = |cut| if cut { "..." } else { "" };
        let before = format!("{}{}", ellipsis(start > 0), &line[start..caret]);
        Some(Self {
            text: printable(&format!("{before}{}{}", &line[caret..end], ellipsis(end < line.len()))),
            indent: before.chars().map(|c| if c == '\t' { c } else { ' ' }).collect(),
        })
    }
}

/// Several [`Diagnostic`]s, in the order of the text. It displays them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(diagnostics: I) -> Self {
        let mut all: Vec<Diagnostic> = diagnostics.into_iter().collect();
        all.sort_by_key(|diagnostic| diagnostic.position);
        Self(all)
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, diagnostic) in self.0.iter().enumerate() {
            write!(f, "{}{diagnostic}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}
