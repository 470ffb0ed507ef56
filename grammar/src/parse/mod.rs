//! Text to IR. pest reads one op at a time; this module holds the nesting, the names and the errors.

mod affine;
mod aliases;
mod attributes;
mod custom;
mod devices;
mod elements;
mod functions;
mod locations;
mod operations;
mod recovery;
mod resources;
mod scopes;
mod slips;
mod stablehlo;
mod tensorflow;
mod types;

use chainrt_dialect::diagnostic::Diagnostic;
use chainrt_dialect::limits::{MAX_ERRORS, MAX_NESTING};
use chainrt_dialect::{Attr, Module, Position, ops};
use foldhash::HashMap;
use pest::Parser as _;
use pest::error::{ErrorVariant, InputLocation};

use super::grammar::{self, Grammar, Pair, Pairs, Rule};
use super::spans::{Edit, Mark, Span, Spans};
use super::strings;

pub use attributes::parse_shape;

/// Parses a file. Ops outside any module are put in one. The result is not verified.
pub(crate) fn parse(
    name: &str,
    text: &str,
    first_line: u32,
    allow_unregistered_dialects: bool,
) -> Result<Module, Vec<Diagnostic>> {
    let mut module = Module::new(name);
    let mut parser = Parser::new(text, first_line, &mut module, allow_unregistered_dialects);
    parser.file();
    let errors = parser.diagnostics();
    if errors.is_empty() { Ok(module) } else { Err(errors.into_iter().map(|(error, _)| error).collect()) }
}

/// All that could be read of a text.
pub struct Reading {
    /// The ops that were read whole. If there are errors, operands may be placeholders.
    pub module: Module,
    pub spans: Spans,
    /// Each error, with the edit that mends it if one is certain.
    pub errors: Vec<(Diagnostic, Option<Edit>)>,
}

/// Parses one `part` of a text, which starts on line `first_line`. Spans are offsets into the whole.
pub fn read_with_spans(name: &str, text: &str, part: Span, first_line: u32, allow_unregistered: bool) -> Reading {
    let mut module = Module::new(name);
    let mut parser = Parser::new(&text[..part.end], first_line, &mut module, allow_unregistered);
    parser.cursor = part.start;
    parser.lines = Lines { offset: part.start, line: first_line, line_start: part.start, first_offset: part.start };
    parser.spans = Some(Spans::default());
    parser.file();
    let errors = parser.diagnostics();
    let mut spans = parser.spans.take().unwrap_or_default();
    for mention in &mut spans.mentions {
        mention.value = parser.scopes.resolve(mention.value);
    }
    Reading { module, spans, errors }
}

/// Parses the whole of `text` as one attribute or type, of any dialect.
pub fn parse_attribute(module: &mut Module, text: &str) -> Result<Attr, String> {
    let mut parser = Parser::new(text, 1, module, true);
    parser
        .read(Rule::whole_attribute)
        .and_then(|mut tokens| parser.attribute(&mut tokens))
        .map_err(|error| error.message)
}

/// A fault in the text, at a byte offset.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct SyntaxError {
    offset: usize,
    message: String,
    note: Option<(usize, &'static str)>,
    fix: Option<Edit>,
    /// Whether the error only follows from one that has been reported.
    is_consequence: bool,
}

type Parsed<T> = Result<T, Box<SyntaxError>>;

fn error_at(offset: usize, message: impl Into<String>) -> Box<SyntaxError> {
    Box::new(SyntaxError { offset, message: message.into(), note: None, fix: None, is_consequence: false })
}

impl SyntaxError {
    fn with_note(mut self: Box<Self>, offset: usize, note: &'static str) -> Box<Self> {
        self.note = Some((offset, note));
        self
    }

    fn with_fix(mut self: Box<Self>, fix: Option<Edit>) -> Box<Self> {
        self.fix = fix;
        self
    }
}

/// The line of the last offset asked for, from which the next one is counted.
struct Lines {
    offset: usize,
    line: u32,
    line_start: usize,
    /// Where the first line starts.
    first_offset: usize,
}

struct Parser<'s> {
    text: &'s str,
    cursor: usize,
    lines: Lines,
    module: &'s mut Module,
    allow_unregistered_dialects: bool,
    #[expect(clippy::vec_box, reason = "errors are boxed to keep `Parsed` small")]
    errors: Vec<Box<SyntaxError>>,
    /// How many regions, attributes and types enclose the cursor.
    nesting: usize,
    aliases: aliases::Aliases<'s>,
    scopes: scopes::Scopes,
    /// What the text of each of the grammar's shortcuts has been read as.
    shortcuts: HashMap<&'s str, Attr>,
    /// Where things stand in the text, if that is asked for.
    spans: Option<Spans>,
    /// The spans of the operands of the ops that are being read, if spans are asked for.
    open_operands: Vec<Span>,
}

impl<'s> Parser<'s> {
    fn new(text: &'s str, first_line: u32, module: &'s mut Module, allow_unregistered_dialects: bool) -> Self {
        Self {
            text,
            cursor: 0,
            lines: Lines { offset: 0, line: first_line, line_start: 0, first_offset: 0 },
            module,
            allow_unregistered_dialects,
            errors: Vec::new(),
            nesting: 0,
            aliases: aliases::Aliases::default(),
            scopes: scopes::Scopes::default(),
            shortcuts: HashMap::default(),
            spans: None,
            open_operands: Vec::new(),
        }
    }

    fn file(&mut self) {
        let implicit = self.module.root;
        let body = self.module.body(implicit).expect("a new module has a body");
        self.scopes.enter_region(true);
        while self.errors.len() < MAX_ERRORS {
            let start = self.skip_trivia();
            if self.rest().is_empty() {
                break;
            }
            self.mark(Mark::Statement);
            let outcome = match self.rest() {
                [b'#', ..] => self.attribute_alias(),
                [b'!', ..] => self.type_alias(),
                [b'{', b'-', b'#', ..] => self.file_metadata(),
                _ => self.operation(body),
            };
            if let Err(error) = outcome {
                self.recover(start, error);
            }
        }
        self.leave_region();
        if let [only] = self.module[body].ops[..]
            && self.module.is(only, ops::MODULE)
        {
            self.module.root = only;
        }
        self.scopes.patch_forward_uses(self.module);
        self.resolve_deferred_locations();
    }

    /// Notes what the token at the cursor is to the layout.
    fn mark(&mut self, mark: Mark) {
        if let Some(spans) = &mut self.spans {
            spans.marks.push((self.cursor, mark));
        }
    }

    fn rest(&self) -> &'s [u8] {
        &self.text.as_bytes()[self.cursor..]
    }

    fn skip_trivia(&mut self) -> usize {
        self.cursor += strings::trivia_length(self.rest());
        self.cursor
    }

    /// Matches an entry rule at the cursor, moves past it, and gives its tokens.
    fn read(&mut self, rule: Rule) -> Parsed<Pairs<'s>> {
        let matched = Grammar::parse(rule, &self.text[self.cursor..]).map_err(|error| self.mismatch(&error))?;
        let whole = child(&mut { matched });
        self.cursor += whole.as_str().len();
        Ok(whole.into_inner())
    }

    /// The attribute that a shortcut's text stands for. The first time, it is read in full.
    fn shortcut(&mut self, text: &'s str) -> Parsed<Attr> {
        if let Some(&known) = self.shortcuts.get(text) {
            return Ok(known);
        }
        let start = self.offset_of(text);
        let resume = std::mem::replace(&mut self.cursor, start);
        let tokens = self.read(Rule::as_attribute);
        self.cursor = resume;
        let attr = self.attribute(&mut tokens?)?;
        self.shortcuts.insert(text, attr);
        Ok(attr)
    }

    fn mismatch(&self, error: &pest::error::Error<Rule>) -> Box<SyntaxError> {
        let (InputLocation::Pos(relative) | InputLocation::Span((relative, _))) = error.location;
        let ErrorVariant::ParsingError { positives, .. } = &error.variant else { return too_deep(self.cursor) };
        let offset = self.cursor + relative;
        let rest = &self.text.as_bytes()[offset..];
        let expected = grammar::expectation(positives);
        if rest.starts_with(b"\"") && !matches!(rest[..strings::quoted_length(rest)], [_, .., b'"']) {
            return error_at(offset, "the string is not closed on its line");
        }
        if let Some(slip) = slips::bare_word(self.text, offset, &expected) {
            return slip;
        }
        // What is missing at the end of a line is reported there, not at whatever starts the next.
        let before = self.text[self.cursor..offset].trim_end();
        let end_of_line = self.cursor + before.len();
        let at = if !before.is_empty() && self.text[end_of_line..offset].contains('\n') && recovery::starts_item(rest) {
            end_of_line
        } else {
            offset
        };
        error_at(at, if rest.is_empty() { format!("{expected}, but the file ends") } else { expected })
    }

    /// The offset of a slice of the text.
    fn offset_of(&self, slice: &str) -> usize {
        slice.as_ptr().addr() - self.text.as_ptr().addr()
    }

    /// The span of a slice of the text.
    fn span_of(&self, slice: &str) -> Span {
        self.offset_of(slice)..self.offset_of(slice) + slice.len()
    }

    fn error(&self, at: &str, message: impl Into<String>) -> Box<SyntaxError> {
        error_at(self.offset_of(at), message)
    }

    /// Runs `parse` one level deeper.
    fn nested<T>(&mut self, at: &str, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting >= MAX_NESTING {
            return Err(too_deep(self.offset_of(at)));
        }
        self.nesting += 1;
        self.aliases.reach_depth(self.nesting);
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    fn position(&mut self, offset: usize) -> Position {
        let (text, lines) = (self.text.as_bytes(), &mut self.lines);
        if offset >= lines.offset {
            for newline in memchr::memchr_iter(b'\n', &text[lines.offset..offset]) {
                lines.line = lines.line.saturating_add(1);
                lines.line_start = lines.offset + newline + 1;
            }
        } else if offset < lines.line_start {
            let newlines = memchr::memchr_iter(b'\n', &text[offset..lines.line_start]).count();
            lines.line = lines.line.saturating_sub(newlines as u32);
            lines.line_start = memchr::memrchr(b'\n', &text[..offset]).map_or(0, |newline| newline + 1);
            lines.line_start = lines.line_start.max(lines.first_offset);
        }
        lines.offset = offset;
        Position { line: lines.line, column: u32::try_from(offset - lines.line_start + 1).unwrap_or(u32::MAX) }
    }

    /// Takes the first errors, in the order of the text.
    fn diagnostics(&mut self) -> Vec<(Diagnostic, Option<Edit>)> {
        let mut errors = std::mem::take(&mut self.errors);
        errors.sort_by_key(|error| error.offset);
        errors.truncate(MAX_ERRORS);
        let mut diagnostics = Vec::new();
        for error in errors {
            let SyntaxError { offset, message, note, fix, .. } = *error;
            let position = self.position(offset);
            let note = note.map(|(offset, note)| (self.position(offset), note.to_owned()));
            diagnostics.push((Diagnostic::error(&self.module.source_name, position, message).with_notes(note), fix));
        }
        diagnostics
    }
}

fn too_deep(offset: usize) -> Box<SyntaxError> {
    error_at(offset, format!("nesting is deeper than the limit of {MAX_NESTING} levels"))
}

/// The next token, where the grammar guarantees one.
fn child<'s>(pairs: &mut Pairs<'s>) -> Pair<'s> {
    pairs.next().expect("the grammar requires this token")
}

/// The next token, if it is of this rule.
fn child_if<'s>(pairs: &mut Pairs<'s>, rule: Rule) -> Option<Pair<'s>> {
    pairs.peek().filter(|pair| pair.as_rule() == rule).and_then(|_| pairs.next())
}
