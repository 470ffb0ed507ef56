//! An open file, and its places as the protocol counts them: in lines, and in UTF-16 units within a line.

use std::cell::OnceCell;

use chainrt::document::{Document, DocumentOptions, Edit, Fix, Span};
use chainrt::{Diagnostic, Lint, Severity};
use lsp_types::{
    DiagnosticRelatedInformation, DiagnosticSeverity, Location, NumberOrString, Position, Range,
    TextDocumentContentChangeEvent, TextEdit, Uri,
};

pub(super) struct File {
    pub uri: Uri,
    pub version: i32,
    pub document: Document,
    options: DocumentOptions,
    lines: Lines,
    /// Editors ask for actions at every move of the cursor, so these are worked out once for a version.
    fixes: OnceCell<Vec<Fix>>,
    all_fixed: OnceCell<String>,
}

/// The offset at which each line starts. A line ends in LF, CRLF or CR.
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &str) -> Self {
        let bytes = text.as_bytes();
        let ends = memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|&at| !bytes[at..].starts_with(b"\r\n"));
        Self([0].into_iter().chain(ends.map(|end| end + 1)).collect())
    }

    /// A position past the end of its line, or of the text, stands for that end.
    fn offset(&self, text: &str, position: Position) -> usize {
        let Some(&start) = self.0.get(position.line as usize) else { return text.len() };
        let mut units = 0;
        let is_before = |&character: &char| {
            units += character.len_utf16();
            units <= position.character as usize && !matches!(character, '\r' | '\n')
        };
        start + text[start..].chars().take_while(is_before).map(char::len_utf8).sum::<usize>()
    }

    fn position(&self, text: &str, offset: usize) -> Position {
        let line = self.0.partition_point(|&start| start <= offset) - 1;
        Position::new(line as u32, text[self.0[line]..offset].encode_utf16().count() as u32)
    }
}

impl File {
    pub fn new(uri: Uri, version: i32, text: String, options: &DocumentOptions) -> Self {
        let mut options = options.clone();
        // A test file says in its `RUN` line how it is to be read.
        let mut header = text.lines().take_while(|line| line.is_empty() || line.starts_with("//"));
        options.allow_unregistered_dialects |= header.any(|line| line.contains("-allow-unregistered-dialect"));
        let lines = Lines::of(&text);
        let document =
            Document::new(uri.path().segments().next_back().map_or("", |name| name.as_str()), text, &options);
        Self { uri, version, document, options, lines, fixes: OnceCell::new(), all_fixed: OnceCell::new() }
    }

    pub fn edited(
        &self,
        version: i32,
        changes: Vec<TextDocumentContentChangeEvent>,
        options: &DocumentOptions,
    ) -> Self {
        let mut text = self.document.text().to_owned();
        for change in changes {
            let Some(range) = change.range else {
                text = change.text;
                continue;
            };
            let lines = Lines::of(&text);
            let start = lines.offset(&text, range.start);
            text.replace_range(start..lines.offset(&text, range.end).max(start), &change.text);
        }
        Self::new(self.uri.clone(), version, text, options)
    }

    pub fn offset(&self, position: Position) -> usize {
        self.lines.offset(self.document.text(), position)
    }

    pub fn range(&self, span: Span) -> Range {
        let text = self.document.text();
        Range::new(self.lines.position(text, span.start), self.lines.position(text, span.end))
    }

    pub fn location(&self, span: Span) -> Location {
        Location::new(self.uri.clone(), self.range(span))
    }

    pub fn text_edits(&self, edits: &[Edit]) -> Vec<TextEdit> {
        edits.iter().map(|edit| TextEdit::new(self.range(edit.span.clone()), edit.text.clone())).collect()
    }

    /// The edits that turn the text into `new`: one that leaves out the lines that both start and end with, or none.
    pub fn edits_to(&self, new: &str) -> Vec<TextEdit> {
        fn shared_len<'a>(a: impl Iterator<Item = &'a str>, b: impl Iterator<Item = &'a str>) -> usize {
            a.zip(b).take_while(|(a, b)| a == b).map(|(line, _)| line.len()).sum()
        }
        let old = self.document.text();
        if old == new {
            return Vec::new();
        }
        let start = shared_len(old.split_inclusive('\n'), new.split_inclusive('\n'));
        let tail = shared_len(old[start..].split_inclusive('\n').rev(), new[start..].split_inclusive('\n').rev());
        self.text_edits(&[Edit::replace(start..old.len() - tail, &new[start..new.len() - tail])])
    }

    pub fn fixes(&self) -> &[Fix] {
        self.fixes.get_or_init(|| self.document.fixes())
    }

    /// The text as `check --fix` leaves it.
    pub fn all_fixed(&self) -> &str {
        let copy = || Document::new(self.document.name(), self.document.text(), &self.options);
        self.all_fixed.get_or_init(|| copy().fixed().0.text().to_owned())
    }

    pub fn diagnostics(&self) -> Vec<lsp_types::Diagnostic> {
        self.document.diagnostics().iter().map(|diagnostic| self.diagnostic(diagnostic)).collect()
    }

    fn diagnostic(&self, diagnostic: &Diagnostic) -> lsp_types::Diagnostic {
        let related = |note: &Diagnostic| DiagnosticRelatedInformation {
            location: self.location(self.document.span_of(note)),
            message: note.message().to_owned(),
        };
        let lint = Lint::of(diagnostic).map(|lint| lint.to_string());
        // An editor shows the lint's name by itself.
        let message = lint.as_ref().and_then(|lint| diagnostic.message().strip_suffix(&format!(" [{lint}]")));
        lsp_types::Diagnostic {
            range: self.range(self.document.span_of(diagnostic)),
            severity: Some(if diagnostic.severity() == Severity::Error {
                DiagnosticSeverity::ERROR
            } else {
                DiagnosticSeverity::WARNING
            }),
            message: message.unwrap_or(diagnostic.message()).to_owned(),
            code: lint.map(NumberOrString::String),
            source: Some("chainrt".to_owned()),
            related_information: Some(diagnostic.notes().iter().map(related).collect()),
            ..Default::default()
        }
    }
}
