//! Finding the next op after an error, so that one run reports several.

use super::{Parser, SyntaxError};
use crate::spans::Span;
use crate::strings;
use crate::tokens::{self, Kind};

impl Parser<'_> {
    /// Records an error in the item that began at `start`, and moves the cursor past that item.
    pub(super) fn recover(&mut self, start: usize, error: Box<SyntaxError>) {
        self.cursor = end_of_item(self.text.as_bytes(), start, self.cursor.max(error.offset), self.nesting > 0);
        self.poison_definitions(start..self.cursor);
        self.report(error);
    }

    pub(super) fn report(&mut self, error: Box<SyntaxError>) {
        // Once the file has ended too early, every enclosing region would say so again.
        if !error.is_consequence && self.errors.last().is_none_or(|last| last.offset != error.offset) {
            self.errors.push(error);
        }
    }

    /// What the skipped text would have defined is not reported again as undeclared. That may be several ops.
    fn poison_definitions(&mut self, skipped: Span) {
        let mut offset = skipped.start;
        for line in self.text[skipped.clone()].split_inclusive('\n') {
            let mut tokens = tokens::within(self.text, offset..offset + line.len()).peekable();
            let is_first_line = offset == skipped.start;
            offset += line.len();
            if let Some(alias) = tokens.next_if(|first| first.kind == Kind::Sigil && is_first_line) {
                self.aliases.poison(alias.text);
                return;
            }
            let is_header = tokens.peek().is_some_and(|first| first.kind == Kind::Block);
            let names = tokens.take_while(|token| is_header || !(token.text == "=" || token.opens()));
            for name in names.filter(|token| token.kind == Kind::Value) {
                self.scopes.poison(self.module.intern_name(&name.text[1..]));
            }
        }
    }
}

/// The start of the first line, not before `reached`, that begins an item outside the braces opened since `start`;
/// or else the brace that closes the enclosing region. Where braces are missing, the indentation decides.
fn end_of_item(text: &[u8], start: usize, reached: usize, is_in_region: bool) -> usize {
    let line_start = start_of_line(text, start);
    let indent = indentation(text, line_start);
    let shares_its_line = line_start + indent < start;
    // A function whose header is broken takes its body with it, whether or not the brace is there.
    let is_function = text[start..].starts_with(b"func");
    let (mut at, mut depth) = (start, 0_usize);
    while let Some(&byte) = text.get(at) {
        match byte {
            b'"' => at += strings::quoted_length(&text[at..]) - 1,
            b'/' if text.get(at + 1) == Some(&b'/') => {
                at += memchr::memchr(b'\n', &text[at..]).unwrap_or(text.len() - at) - 1
            }
            b'{' => depth += 1,
            b'}' if is_in_region && depth == 0 && at > start && at >= reached => {
                let next = at + 1 + strings::trivia_length(&text[at + 1..]);
                let own_indent = indentation(text, start_of_line(text, at));
                let closes_region = if start_of_line(text, at) + own_indent == at {
                    !(is_function && own_indent >= indent)
                } else if start_of_line(text, next) > at {
                    // What shares a line may be the rest of an op that began on an earlier, less indented one.
                    let next_indent = indentation(text, start_of_line(text, next));
                    next_indent < indent && text.get(next) != Some(&b'}') && !(shares_its_line && next_indent > 0)
                } else {
                    // A count of results follows a dictionary, and never a region.
                    (shares_its_line && text.get(next) != Some(&b':')) || next == text.len()
                };
                if closes_region {
                    return at;
                }
            }
            b'}' => depth = depth.saturating_sub(1),
            b'\n' => {
                let next_indent = indentation(text, at + 1);
                let next = at + 1 + next_indent;
                // A dictionary that lacks its `}` ends where the indentation says that the op does.
                let outdented =
                    next_indent < indent || (indent > 0 && next_indent == indent && text.get(next) == Some(&b'%'));
                let continues = match text.get(next) {
                    // The name of a kernel on a line of its own looks like an op in the generic form.
                    Some(b'"') if next_indent > indent || follows_a_clause(&text[start..at]) => true,
                    Some(b'}') => !is_in_region || (is_function && next_indent >= indent),
                    _ => is_function && next_indent > indent,
                };
                if next >= reached && !continues && starts_item(&text[next..]) && (depth == 0 || outdented) {
                    return next;
                }
            }
            _ => {}
        }
        at += 1;
    }
    text.len()
}

/// It looks back only a little, since a line may be hundreds of megabytes long.
pub(super) fn start_of_line(text: &[u8], offset: usize) -> usize {
    let nearby = offset.saturating_sub(512);
    memchr::memrchr(b'\n', &text[nearby..offset]).map_or(nearby, |newline| nearby + newline + 1)
}

pub(super) fn indentation(text: &[u8], line_start: usize) -> usize {
    text[line_start..].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()
}

/// Whether the text ends as `device("CPU:0")` does.
fn follows_a_clause(before: &[u8]) -> bool {
    before.trim_ascii_end().ends_with(b"\")")
}

/// Whether a line that starts like this begins something new, and does not continue an op.
pub(super) fn starts_item(line: &[u8]) -> bool {
    let word = line.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"._#!%-$".contains(byte)).count();
    let after_word = line[word..].iter().find(|&&byte| byte != b' ');
    match line {
        [] | [b'}' | b'^', ..] => true,
        [b'%', ..] => line.iter().find(|byte| b"=\n(){}".contains(byte)) == Some(&b'='),
        [b'#' | b'!', ..] => after_word == Some(&b'='),
        [b'"', ..] => line.get(strings::quoted_length(line)) == Some(&b'('),
        _ => {
            let word = &line[..word];
            let is_op_name = word.contains(&b'.') || matches!(word, b"module" | b"func" | b"return" | b"call");
            is_op_name && word[0].is_ascii_alphabetic() && after_word != Some(&b'=')
        }
    }
}
