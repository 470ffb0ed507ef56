//! Finding the next op after an error, so that one run reports several.

use super::{Parser, SyntaxError};
use crate::strings;

impl Parser<'_> {
    /// Records an error in the item that began at `start`, and moves the cursor past that item.
    pub(super) fn recover(&mut self, start: usize, error: Box<SyntaxError>) {
        let text = self.text.as_bytes();
        self.poison_results(start);
        self.cursor = end_of_item(text, start, self.cursor.max(error.offset));
        // Once the file has ended too early, every enclosing region would say so again.
        if self.errors.last().is_none_or(|last| last.offset != error.offset) {
            self.errors.push(error);
        }
    }

    /// The results of an op that failed are not reported again as undeclared.
    fn poison_results(&mut self, start: usize) {
        let rest = &self.text[start..];
        let is_in_names = |c: char| c.is_ascii_alphanumeric() || "%,: \t_$.-".contains(c);
        let names = &rest[..rest.find(|c| !is_in_names(c)).unwrap_or(rest.len())];
        for name in names.split([',', ':', ' ', '\t']).filter_map(|word| word.strip_prefix('%')) {
            self.scopes.poison(self.module.intern_name(name));
        }
    }
}

/// The start of the first line, not before `reached`, that begins an item outside the braces opened since `start`;
/// or else the brace that closes the enclosing region.
fn end_of_item(text: &[u8], start: usize, reached: usize) -> usize {
    let (mut at, mut depth) = (start, 0_usize);
    let indent = start
        - memchr::memrchr(b'\n', &text[start.saturating_sub(256)..start])
            .map_or(start, |newline| start.saturating_sub(256) + newline + 1);
    while let Some(&byte) = text.get(at) {
        match byte {
            b'"' => at += strings::quoted_length(&text[at..]) - 1,
            b'/' if text.get(at + 1) == Some(&b'/') => {
                at += memchr::memchr(b'\n', &text[at..]).unwrap_or(text.len() - at) - 1
            }
            b'{' => depth += 1,
            b'}' if depth == 0 && at > start && at >= reached => return at,
            b'}' => depth = depth.saturating_sub(1),
            b'\n' => {
                let next_indent = text[at + 1..].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
                let next = at + 1 + next_indent;
                // A dictionary that lacks its `}` ends where the indentation says that the op does.
                let outdented =
                    next_indent < indent || (indent > 0 && next_indent == indent && text.get(next) == Some(&b'%'));
                if next >= reached && starts_item(&text[next..]) && (depth == 0 || outdented) {
                    return next;
                }
            }
            _ => {}
        }
        at += 1;
    }
    text.len()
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
