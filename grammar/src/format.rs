//! Laying a text out anew. Only white space changes, so comments, names and aliases stay as they are.
//!
//! Each statement gets a line of its own, two spaces deeper for each region. The line breaks within a statement are the
//! author's, and the lines after them are indented by four more.

use foldhash::HashMap;

use crate::spans::{Mark, Span, Spans};
use crate::tokens::{self, Kind, Token};

const REGION_INDENT: usize = 2;
const CONTINUATION_INDENT: usize = 4;

pub struct FormatOptions<'a> {
    /// What ends a line.
    pub newline: &'a str,
    /// Adds and removes no line, for a text whose comments refer to lines by their distance.
    pub keeps_lines: bool,
}

/// Formats the text from `start` on. Each of `parts` comes with what the parser has noted of it; one that has no notes is
/// left as it is. Only comments lie between the parts.
pub fn format(text: &str, start: usize, parts: &[(Span, Option<&Spans>)], options: &FormatOptions<'_>) -> String {
    let mut tokens = Vec::new();
    let mut marks = HashMap::default();
    let mut end = start;
    for (span, spans) in parts {
        tokens.extend(tokens::with_comments(text, end..span.start));
        end = span.end;
        if let Some(spans) = spans {
            tokens.extend(with_whole_locations(text, tokens::with_comments(text, span.clone()).collect()));
            marks.extend(spans.marks.iter().copied());
        } else if let content @ [_, ..] = text[span.clone()].trim_ascii().as_bytes() {
            let start = span.end - text[span.clone()].trim_ascii_start().len();
            tokens.push(Token { kind: Kind::Opaque, text: &text[start..start + content.len()], start });
            marks.insert(start, Mark::Statement);
        }
    }
    tokens.extend(tokens::with_comments(text, end..text.len()));

    let mut writer = Writer { out: text[..start].to_owned(), ..Writer::new(options) };
    let mut next_in_code = 0;
    let mut end = start;
    for (index, token) in tokens.iter().enumerate() {
        while next_in_code < index || tokens.get(next_in_code).is_some_and(|next| next.kind == Kind::Comment) {
            next_in_code += 1;
        }
        // A comment is laid out with the code that follows it.
        let mark = tokens.get(next_in_code).map_or(Some(Mark::Statement), |next| marks.get(&next.start).copied());
        writer.write(token, mark, &text[end..token.start]);
        end = token.end();
    }
    if !tokens.is_empty() {
        writer.out.push_str(options.newline);
    }
    writer.out
}

/// Makes one token of each `loc(...)`, whose colons are not spaced as others are.
fn with_whole_locations<'s>(text: &'s str, tokens: Vec<Token<'s>>) -> Vec<Token<'s>> {
    let mut joined = Vec::with_capacity(tokens.len());
    let mut index = 0;
    while let Some(token) = tokens.get(index) {
        let is_location = token.text == "loc" && tokens.get(index + 1).is_some_and(|next| next.text == "(");
        let last = if is_location { tokens::closing(&tokens, index + 1).unwrap_or(index) } else { index };
        joined.push(Token { text: &text[token.start..tokens[last].end()], ..token.clone() });
        index = last + 1;
    }
    joined
}

/// A bracket that is open.
struct Bracket {
    is_parenthesis: bool,
    /// The indentation of the line that it was opened on.
    indent: usize,
}

/// The statement that is being written.
#[derive(Default)]
struct Statement {
    brackets: Vec<Bracket>,
    /// Whether only names of results have been written so far.
    is_in_results: bool,
    is_block_header: bool,
}

struct Writer<'a, 's> {
    options: &'a FormatOptions<'a>,
    out: String,
    /// The last token, with its mark unless it is a comment.
    previous: Option<(&'s Token<'s>, Option<Mark>)>,
    statement: Statement,
    /// The statements whose regions are open.
    enclosing: Vec<Statement>,
    line_indent: usize,
}

impl<'a, 's> Writer<'a, 's> {
    fn new(options: &'a FormatOptions<'a>) -> Self {
        let statement = Statement::default();
        Self { options, out: String::new(), previous: None, statement, enclosing: Vec::new(), line_indent: 0 }
    }

    /// `gap` is the white space that stood before the token.
    fn write(&mut self, token: &'s Token<'s>, mark: Option<Mark>, gap: &str) {
        let breaks = self.line_breaks(token, mark, gap);
        if breaks > 0 {
            self.line_indent = self.indent(token, mark);
            self.out.extend(std::iter::repeat_n(self.options.newline, breaks));
            self.out.extend(std::iter::repeat_n(' ', self.line_indent));
        } else if self.needs_space(token, mark, gap) {
            self.out.push(' ');
        }
        self.out.push_str(token.text);
        let own_mark = mark.filter(|_| token.kind != Kind::Comment);
        self.previous = Some((token, own_mark));
        self.advance(token, own_mark);
    }

    fn advance(&mut self, token: &Token<'_>, mark: Option<Mark>) {
        let statement = &mut self.statement;
        match mark {
            Some(Mark::Statement | Mark::BlockHeader) => {
                statement.brackets.clear();
                statement.is_in_results = token.kind == Kind::Value;
                statement.is_block_header = token.kind == Kind::Block;
            }
            Some(Mark::RegionStart) => self.enclosing.push(std::mem::take(statement)),
            Some(Mark::RegionEnd) => *statement = self.enclosing.pop().unwrap_or_default(),
            None if token.opens() => {
                statement.brackets.push(Bracket { is_parenthesis: token.text == "(", indent: self.line_indent });
            }
            None if token.closes() => drop(statement.brackets.pop()),
            None => statement.is_in_results &= token.text != "=",
        }
    }

    fn line_breaks(&self, token: &Token<'_>, mark: Option<Mark>, gap: &str) -> usize {
        let written = gap.matches('\n').count();
        if self.options.keeps_lines {
            return written;
        }
        let Some((_, previous_mark)) = self.previous else { return 0 };
        let begins_region = previous_mark == Some(Mark::RegionStart);
        let most = if begins_region || matches!(mark, None | Some(Mark::RegionStart)) { 1 } else { 2 };
        match mark {
            _ if token.kind == Kind::Comment => written.min(most),
            Some(Mark::Statement | Mark::BlockHeader) => written.clamp(1, most),
            Some(Mark::RegionEnd) if !begins_region => 1,
            _ => written.min(1),
        }
    }

    /// The indentation of a line that begins with `token`.
    fn indent(&self, token: &Token<'_>, mark: Option<Mark>) -> usize {
        let of_statement = self.enclosing.len() * REGION_INDENT;
        match (mark, self.statement.brackets.last()) {
            (Some(Mark::RegionEnd), _) if token.kind == Kind::Comment => of_statement,
            (Some(Mark::BlockHeader | Mark::RegionEnd), _) => of_statement.saturating_sub(REGION_INDENT),
            (Some(Mark::Statement | Mark::RegionStart), _) => of_statement,
            (None, Some(bracket)) if token.closes() => bracket.indent,
            (None, Some(bracket)) => bracket.indent + CONTINUATION_INDENT,
            (None, None) if token.text == "else" => of_statement,
            (None, None) => of_statement + CONTINUATION_INDENT,
        }
    }

    /// Whether a space stands between the last token and this one, which is on the same line.
    fn needs_space(&self, token: &Token<'_>, mark: Option<Mark>, gap: &str) -> bool {
        let Some((previous, previous_mark)) = self.previous else { return false };
        let statement = &self.statement;
        match (previous.text, token.text) {
            _ if token.kind == Kind::Comment => true,
            _ if mark == Some(Mark::RegionEnd) => previous_mark != Some(Mark::RegionStart),
            _ if matches!(mark, Some(Mark::Statement | Mark::BlockHeader)) => true,
            ("(" | "[" | "{" | "<" | "::", _) | (_, ")" | "]" | "}" | ">" | "," | "::") => false,
            (":", _) => !statement.is_in_results,
            (_, ":") => {
                let is_in_parentheses = statement.brackets.last().is_some_and(|bracket| bracket.is_parenthesis);
                let is_argument = previous.kind == Kind::Value && is_in_parentheses;
                !(statement.is_in_results || statement.is_block_header || is_argument)
            }
            ("," | "=" | "->", _) => true,
            // A list of operands follows a name directly, and a list of regions or of tokens stands apart.
            ("]", "(") | (_, "[") => !gap.is_empty(),
            (_, "(") => match previous.kind {
                Kind::Word if previous.text.starts_with(|first: char| first.is_ascii_digit()) => true,
                Kind::Word | Kind::String | Kind::Symbol | Kind::Block => false,
                _ => true,
            },
            _ => token.kind != Kind::Opaque,
        }
    }
}
