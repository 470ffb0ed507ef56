//! A program as the text that someone is editing: its diagnostics, fixes in place, formatting, and what an editor asks.
//!
//! Unlike a [`Module`], a [`Document`] may have errors, and keeps every byte of its text. Places in it are byte offsets.
//!
//! ```
//! use chainrt::document::{Document, DocumentOptions};
//!
//! let document = Document::new("race.mlir", std::fs::read_to_string("examples/race.mlir")?, &DocumentOptions::default());
//! assert_eq!(document.diagnostics().len(), 1);
//! let (mended, notes) = document.fixed();
//! assert_eq!(notes[0].message(), "fixed: wait for %added");
//! assert!(mended.diagnostics().is_empty() && mended.text().starts_with("// A forgotten chain"));
//! # Ok::<(), std::io::Error>(())
//! ```

mod completion;
mod fixes;
mod hover;
mod navigation;
mod part;
mod symbols;

use std::cell::OnceCell;

use chainrt_core::error::{Diagnostic, Diagnostics, Error, Result};
use chainrt_dialect::Position;
use chainrt_syntax::spans::Mention;
pub use chainrt_syntax::spans::{Edit, Span};
use chainrt_syntax::tokens::{self, Token};
use chainrt_syntax::{FormatOptions, Text};
pub use completion::{Completion, CompletionKind, Completions};
pub use fixes::Fix;
pub use hover::Hover;
pub use symbols::Symbol;

use self::part::Part;
use crate::LintOptions;
#[cfg(doc)]
use crate::Module;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// How a [`Document`] is read and judged.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DocumentOptions {
    /// Accepts ops, types and attributes of any dialect. Text in the `tf` dialect always does.
    pub allow_unregistered_dialects: bool,
    /// Treats the parts between `// -----` lines as separate programs.
    pub split: bool,
    /// The kernels, and the lints that give neither warnings nor fixes.
    pub lints: LintOptions,
}

/// The text of a program, with all that could be read of it.
pub struct Document {
    name: String,
    text: String,
    options: DocumentOptions,
    /// The text as it is parsed, if that differs: lines that end in a lone CR would all be one comment.
    with_line_feeds: Option<String>,
    line_starts: Vec<usize>,
    parts: OnceCell<Vec<Part>>,
}

impl Document {
    /// Takes any text. It is parsed when something is first asked of it.
    pub fn new(name: impl Into<String>, text: impl Into<String>, options: &DocumentOptions) -> Self {
        let text = text.into();
        let with_line_feeds = (!text.contains('\n') && text.contains('\r')).then(|| text.replace('\r', "\n"));
        let first_line = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let line_ends = memchr::memchr_iter(b'\n', with_line_feeds.as_ref().unwrap_or(&text).as_bytes());
        let line_starts = [first_line].into_iter().chain(line_ends.map(|end| end + 1)).collect();
        Self { name: name.into(), text, options: options.clone(), with_line_feeds, line_starts, parts: OnceCell::new() }
    }

    /// The name that diagnostics show.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text, just as it was given.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// What `chainrt check` reports: the errors of each part, or its warnings if it has none. They have no excerpts.
    pub fn diagnostics(&self) -> Diagnostics {
        self.parts().iter().flat_map(|part| part.diagnostics(&self.options.lints)).collect()
    }

    /// The token that a diagnostic of this document, or a note of one, points at. It is empty where something is missing.
    pub fn span_of(&self, diagnostic: &Diagnostic) -> Span {
        let start = self.offset_of(Position { line: diagnostic.line(), column: diagnostic.column() });
        let token = tokens::within(self.source(), start..self.line_around(start).end).next();
        start..token.filter(|token| token.start == start).map_or(start, |token| token.end())
    }

    /// The text with its white space laid out anew, and nothing else changed. It fails if the text does not parse.
    ///
    /// If only the parts between `// -----` lines parse, each is formatted. A part that has an `expected-error` comment
    /// need not parse, and is then left as it is.
    pub fn formatted(&self) -> Result<String> {
        let source = self.source();
        let parts = self.parts_to_format()?;
        let noted: Vec<_> =
            parts.iter().map(|part| (part.span.clone(), part.is_parsed.then_some(&part.spans))).collect();
        let keeps_lines = source.contains("expected-") || source.contains("@LINE");
        let newline = if self.with_line_feeds.is_some() { "\n" } else { self.newline() };
        let text = chainrt_syntax::format(source, self.line_starts[0], &noted, &FormatOptions { newline, keeps_lines });
        Ok(if self.with_line_feeds.is_some() { text.replace('\n', "\r") } else { text })
    }

    fn parts_to_format(&self) -> Result<Vec<Part>> {
        let whole = self.read(false, true);
        if whole[0].is_parsed {
            return Ok(whole);
        }
        let parts = self.read(true, true);
        let is_a_surprise =
            |part: &&Part| !part.is_parsed && !self.source()[part.span.clone()].contains("expected-error");
        let errors: Vec<_> = parts.iter().filter(is_a_surprise).flat_map(Part::errors).collect();
        if errors.is_empty() {
            Ok(parts)
        } else {
            Err(Error::Program(Text::new(&self.name, self.source()).annotate(errors)))
        }
    }

    /// The text that is parsed. Its offsets are those of [`Self::text`].
    fn source(&self) -> &str {
        self.with_line_feeds.as_ref().unwrap_or(&self.text)
    }

    /// What the first line ends in.
    fn newline(&self) -> &'static str {
        match self.line_starts.get(1).map(|&second| &self.text[..second]) {
            Some(first) if first.ends_with("\r\n") => "\r\n",
            Some(first) if first.ends_with('\r') => "\r",
            _ => "\n",
        }
    }

    fn parts(&self) -> &[Part] {
        self.parts.get_or_init(|| self.read(self.options.split, self.options.allow_unregistered_dialects))
    }

    fn read(&self, splits: bool, allow_unregistered_dialects: bool) -> Vec<Part> {
        let source = self.source();
        let read = |first_line: usize, end: usize| {
            let start = self.line_starts.get(first_line).copied().unwrap_or(end);
            Part::read(&self.name, source, start..end, first_line as u32 + 1, allow_unregistered_dialects)
        };
        let mut parts = Vec::new();
        let mut first_line = 0;
        for (line, &start) in self.line_starts.iter().enumerate().filter(|_| splits) {
            if Text::is_split_marker(&source[start..self.line_starts.get(line + 1).copied().unwrap_or(source.len())]) {
                parts.push(read(first_line, start));
                first_line = line + 1;
            }
        }
        parts.push(read(first_line, source.len()));
        parts
    }

    fn part_at(&self, offset: usize) -> Option<&Part> {
        self.parts().iter().find(|part| part.span.start <= offset && offset <= part.span.end)
    }

    fn offset_of(&self, Position { line, column }: Position) -> usize {
        let start = self.line_starts.get(line.saturating_sub(1) as usize).copied().unwrap_or(self.text.len());
        self.text.floor_char_boundary(start + column.saturating_sub(1) as usize)
    }

    fn position_of(&self, offset: usize) -> Position {
        let line = self.line_starts.partition_point(|&start| start <= offset).max(1);
        Position { line: line as u32, column: offset.saturating_sub(self.line_starts[line - 1]) as u32 + 1 }
    }

    /// The line that holds `offset`, with its end.
    fn line_around(&self, offset: usize) -> Span {
        let line = self.position_of(offset).line as usize;
        self.line_starts[line - 1]..self.line_starts.get(line).copied().unwrap_or(self.text.len())
    }

    /// How a use of a value is written, such as `%a#1`.
    fn spelling(&self, mention: &Mention) -> String {
        let name = &self.text[mention.span.clone()];
        mention.number.map_or(name.to_owned(), |number| format!("{name}#{number}"))
    }

    /// The name or the string that the cursor is in, or else just after.
    fn token_at(&self, offset: usize) -> Option<Token<'_>> {
        let names = tokens::within(self.source(), self.line_around(offset));
        let names = names.filter(|token| !matches!(token.kind, tokens::Kind::Punctuation | tokens::Kind::Opaque));
        names.take_while(|token| token.start <= offset).last().filter(|token| offset <= token.end())
    }
}
