//! Cutting text into tokens without parsing it, since an editor must also work within an op that is half typed.

use crate::spans::Span;
use crate::strings::quoted_length;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Comment,
    /// A string literal, which ends with its line if it is not closed.
    String,
    /// `%name` or `%name#1`.
    Value,
    /// `@name` or `@"name"`.
    Symbol,
    /// `^name`.
    Block,
    /// `!name` or `#name`: an alias, or the name of a dialect's type or attribute.
    Sigil,
    /// A keyword, a name or a number.
    Word,
    /// The `<...>` of a type or an attribute, or the file's metadata. These have lexical rules of their own.
    Opaque,
    /// `->`, `::` or any other single character.
    Punctuation,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token<'s> {
    pub kind: Kind,
    pub text: &'s str,
    pub start: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn span(&self) -> Span {
        self.start..self.end()
    }

    pub fn opens(&self) -> bool {
        matches!(self.text, "(" | "[" | "{")
    }

    pub fn closes(&self) -> bool {
        matches!(self.text, ")" | "]" | "}")
    }
}

/// The tokens within `span`, which begins between two of them.
pub fn with_comments(text: &str, span: Span) -> impl Iterator<Item = Token<'_>> {
    let text = &text[..span.end];
    let mut start = span.start;
    let mut previous = "";
    std::iter::from_fn(move || {
        start += text.as_bytes()[start..].iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count();
        let (kind, length) = scan(&text[start..], previous)?;
        let token = Token { kind, text: &text[start..text.ceil_char_boundary(start + length)], start };
        start = token.end();
        if kind != Kind::Comment {
            previous = token.text;
        }
        Some(token)
    })
}

/// As [`with_comments`], without the comments.
pub fn within(text: &str, span: Span) -> impl Iterator<Item = Token<'_>> {
    with_comments(text, span).filter(|token| token.kind != Kind::Comment)
}

/// The index of the token that closes the bracket at `opening`.
pub fn closing(tokens: &[Token<'_>], opening: usize) -> Option<usize> {
    let mut depth = 0_usize;
    (opening..tokens.len()).find(|&index| {
        depth = (depth + usize::from(tokens[index].opens())).saturating_sub(usize::from(tokens[index].closes()));
        depth == 0
    })
}

/// The kind and the length of the token that `text` starts with.
fn scan(text: &str, previous: &str) -> Option<(Kind, usize)> {
    let bytes = text.as_bytes();
    let after =
        |start: usize, accepts: fn(u8) -> bool| start + bytes[start..].iter().take_while(|&&it| accepts(it)).count();
    Some(match *bytes {
        [] => return None,
        [b'/', b'/', ..] => (Kind::Comment, text.lines().next().unwrap_or(text).trim_end().len()),
        [b'"', ..] => (Kind::String, quoted_length(bytes)),
        [b'@', b'"', ..] => (Kind::Symbol, 1 + quoted_length(&bytes[1..])),
        [b'@', ..] => (Kind::Symbol, after(1, is_in_word)),
        [b'%', ..] => {
            let end = after(1, is_in_suffix);
            let has_number = bytes.get(end) == Some(&b'#');
            (Kind::Value, if has_number { after(end + 1, |byte| byte.is_ascii_digit()) } else { end })
        }
        [b'^', ..] => (Kind::Block, after(1, is_in_suffix)),
        [b'!' | b'#', ..] => (Kind::Sigil, after(1, is_in_suffix)),
        [b'{', b'-', b'#', ..] => (Kind::Opaque, metadata_length(bytes)),
        // An op's properties are an ordinary dictionary.
        [b'<', b'{', ..] if matches!(previous, ")" | "]") => (Kind::Punctuation, 1),
        [b'<', ..] => (Kind::Opaque, angle_length(bytes, !previous.starts_with(['!', '#']))),
        [b'-', b'>', ..] | [b':', b':', ..] => (Kind::Punctuation, 2),
        [b'-', b'0'..=b'9', ..] | [b'0'..=b'9', ..] => {
            let end = after(1, is_in_word);
            let has_signed_exponent = matches!(bytes[end - 1..], [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..]);
            (Kind::Word, if has_signed_exponent { after(end + 1, is_in_word) } else { end })
        }
        [first, ..] if is_in_word(first) => (Kind::Word, after(1, is_in_word)),
        _ => (Kind::Punctuation, 1),
    })
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$')
}

fn is_in_suffix(byte: u8) -> bool {
    is_in_word(byte) || byte == b'-'
}

/// The length of the `<...>` that `text` starts with, or of all the text if that is not closed.
///
/// Angles within other brackets do not count, since an affine set has `>=` there. A dialect's free text has no comments.
fn angle_length(text: &[u8], has_comments: bool) -> usize {
    let mut angles = 0_usize;
    let mut brackets = 0_usize;
    let mut at = 0;
    while at < text.len() {
        match text[at..] {
            [b'"', ..] => at += quoted_length(&text[at..]) - 1,
            [b'/', b'/', ..] if has_comments => at += memchr::memchr(b'\n', &text[at..]).unwrap_or(text.len() - at),
            [b'-', b'>', ..] => at += 1,
            [b'(' | b'[' | b'{', ..] => brackets += 1,
            [b')' | b']' | b'}', ..] => brackets = brackets.saturating_sub(1),
            [b'<', ..] if brackets == 0 => angles += 1,
            [b'>', ..] if brackets == 0 && angles == 1 => return at + 1,
            [b'>', ..] if brackets == 0 => angles -= 1,
            _ => {}
        }
        at += 1;
    }
    text.len()
}

fn metadata_length(text: &[u8]) -> usize {
    let mut at = "{-#".len();
    while at < text.len() && !text[at..].starts_with(b"#-}") {
        at += if text[at] == b'"' { quoted_length(&text[at..]) } else { 1 };
    }
    text.len().min(at + "#-}".len())
}

#[test]
fn a_text_is_cut_as_the_parser_cuts_it() {
    let text = r#"%a:2 = "x.y"(%b#1) <{f = @"g h"::@i}> {n = -1.5e-3, s = affine_set<(d) : (d >= 0)>} : () -> !t<"> //"> // é"#;
    let found: Vec<&str> = with_comments(text, 0..text.len()).map(|token| token.text).collect();
    let wanted = r#"%a|:|2|=|"x.y"|(|%b#1|)|<|{|f|=|@"g h"|::|@i|}|>|{|n|=|-1.5e-3|,|s|=|affine_set|<(d) : (d >= 0)>|}|:|(|)|->|!t|<"> //">|// é"#;
    assert_eq!(found.join("|"), wanted);
}
