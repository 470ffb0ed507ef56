//! String literals and identifiers.

use std::borrow::Cow;

const HEX: &[u8; 16] = b"0123456789ABCDEF";

/// The bytes that a quoted literal stands for. An error is the offset of a bad escape.
pub(super) fn unescape(quoted: &str) -> Result<Cow<'_, [u8]>, usize> {
    let body = &quoted.as_bytes()[1..quoted.len() - 1];
    if memchr::memchr(b'\\', body).is_none() {
        return Ok(Cow::Borrowed(body));
    }
    let mut bytes = Vec::with_capacity(body.len());
    let mut rest = body;
    while let Some(plain) = memchr::memchr(b'\\', rest) {
        bytes.extend_from_slice(&rest[..plain]);
        let digit = |index: usize| char::from(*rest.get(plain + index)?).to_digit(16);
        let (byte, length) = match (rest.get(plain + 1), digit(1).zip(digit(2))) {
            (_, Some((high, low))) => ((high * 16 + low) as u8, 3),
            (Some(b'n'), _) => (b'\n', 2),
            (Some(b't'), _) => (b'\t', 2),
            (Some(&byte @ (b'"' | b'\\')), _) => (byte, 2),
            _ => return Err(1 + body.len() - rest.len() + plain),
        };
        bytes.push(byte);
        rest = &rest[plain + length..];
    }
    bytes.extend_from_slice(rest);
    Ok(Cow::Owned(bytes))
}

/// The length of the quoted literal that `text` starts with, or of the rest of its line if it is not closed.
pub fn quoted_length(text: &[u8]) -> usize {
    let mut end = 1;
    while let Some(plain) = text.get(end..).and_then(|rest| memchr::memchr3(b'"', b'\\', b'\n', rest)) {
        match text[end + plain] {
            b'"' => return end + plain + 1,
            b'\n' => return end + plain,
            _ => end += plain + 2,
        }
    }
    text.len()
}

pub(super) fn push_quoted(out: &mut String, bytes: &[u8]) {
    out.push('"');
    for &byte in bytes {
        match byte {
            b'\\' => out.push_str("\\\\"),
            b' '..=b'~' if byte != b'"' => out.push(byte.into()),
            _ => out.extend(['\\', HEX[usize::from(byte >> 4)].into(), HEX[usize::from(byte & 15)].into()]),
        }
    }
    out.push('"');
}

/// Appends a name: bare if it is an identifier, and quoted otherwise.
pub(super) fn push_identifier(out: &mut String, bytes: &[u8]) {
    let starts_well = bytes.first().is_some_and(|&first| first.is_ascii_alphabetic() || first == b'_');
    if starts_well && bytes.iter().all(|&byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$')) {
        out.extend(bytes.iter().map(|&byte| char::from(byte)));
    } else {
        push_quoted(out, bytes);
    }
}

/// `bytes` as a string literal.
pub fn quoted_text(bytes: &[u8]) -> String {
    let mut text = String::new();
    push_quoted(&mut text, bytes);
    text
}

/// `bytes` as a name, which is quoted if it has to be.
pub fn identifier_text(bytes: &[u8]) -> String {
    let mut text = String::new();
    push_identifier(&mut text, bytes);
    text
}

/// The bytes of a name that is bare or quoted, or `None` if its quotes or escapes are wrong.
pub fn identifier_bytes(token: &str) -> Option<Cow<'_, [u8]>> {
    match token.as_bytes() {
        [b'"', .., b'"'] => unescape(token).ok(),
        [b'"', ..] => None,
        bare => Some(bare.into()),
    }
}

/// The length of the white space and comments that `text` starts with.
pub fn trivia_length(text: &[u8]) -> usize {
    let mut end = 0;
    loop {
        match text[end..] {
            [b' ' | b'\t'..=b'\r', ..] => end += 1,
            [b'/', b'/', ..] => end += memchr::memchr(b'\n', &text[end..]).unwrap_or(text.len() - end),
            _ => return end,
        }
    }
}

/// `!dialect<name>` and `!dialect.name` are one type, which MLIR prints the second way where it can. The same holds
/// for attributes. `text` is without its sigil.
pub(super) fn canonical_dialect_symbol(text: &str) -> Cow<'_, str> {
    let Some((dialect, body)) = text.strip_suffix('>').and_then(|text| text.split_once('<')) else {
        return text.into();
    };
    let after_name = body.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '.' || c == '_');
    let is_pretty = body.starts_with(|c: char| c.is_ascii_alphabetic())
        && (after_name.is_empty() || (after_name.starts_with('<') && after_name.ends_with('>')));
    if is_pretty && !dialect.contains('.') { format!("{dialect}.{body}").into() } else { text.into() }
}
