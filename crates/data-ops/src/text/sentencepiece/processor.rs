//! From text to tokens and back.

use chainrt_ops::prelude::*;

use super::model::{Kind, Model, Prefixes};
use super::normalizer::{Normalized, SPACE_MARK};
use super::segment::Segment;
use crate::strings::{Buffer, string};
use crate::text::tokens::Token;

/// What is done to the tokens of a sentence.
#[derive(Clone, Copy)]
pub(super) struct Framing {
    pub adds_start: bool,
    pub adds_end: bool,
    pub reverses: bool,
}

impl Model {
    fn token(&self, id: i32, span: std::ops::Range<usize>) -> Token {
        Token { text: self.pieces[id as usize].text.clone(), id, span }
    }

    /// The piece that begins a sentence, or that ends one.
    fn sentence_mark(&self, is_end: bool) -> KernelResult<Token> {
        let text = &self.sentence_marks[usize::from(is_end)];
        let id = self.find(text).filter(|&id| id != self.unknown);
        let id = id.ok_or_else(|| KernelError::new(format!("the model has no piece \"{}\"", text.escape_ascii())))?;
        Ok(self.token(id, 0..0))
    }

    pub(super) fn encode(&self, text: &[u8], framing: Framing, tokens: &mut Vec<Token>) -> KernelResult<()> {
        let first = tokens.len();
        tokens.extend(framing.adds_start.then(|| self.sentence_mark(false)).transpose()?);
        let Normalized { text, offsets } = self.normalizer.normalize(text, &self.user_defined);
        let mut segments = self.segment(&text);
        if self.bytes.is_none() {
            segments.dedup_by(|(span, id): &mut Segment, (earlier_span, earlier_id)| {
                let are_unknown = [*id, *earlier_id] == [self.unknown; 2];
                earlier_span.end = if are_unknown { span.end } else { earlier_span.end };
                are_unknown
            });
        }
        for (part, id) in segments {
            let span = offsets[part.start]..offsets[part.end];
            match &self.bytes {
                _ if id != self.unknown => tokens.push(self.token(id, span)),
                None => tokens.push(Token::new(&text[part], id, span)?),
                Some(ids) => tokens.extend(part.clone().map(|index| {
                    let end = if index + 1 == part.end { span.end } else { span.start };
                    self.token(ids[usize::from(text[index])], span.start..end)
                })),
            }
        }
        tokens.extend(framing.adds_end.then(|| self.sentence_mark(true)).transpose()?);
        if framing.reverses {
            tokens[first..].reverse();
        }
        Ok(())
    }

    /// The text of some pieces. One that the model lacks is copied.
    pub(super) fn decode<'a>(
        &self,
        pieces: impl Iterator<Item = &'a ByteString>,
        out: &mut Buffer,
    ) -> KernelResult<ByteString> {
        let drops_first_space = self.normalizer.adds_dummy_space || self.normalizer.removes_extra_spaces;
        let mut bytes = Vec::new();
        for piece in pieces {
            let kind = self.find(piece).map(|id| self.pieces[id as usize].kind);
            if let Some(Kind::Byte(byte)) = kind {
                bytes.push(byte);
                continue;
            }
            add_bytes(&std::mem::take(&mut bytes), out)?;
            match kind {
                None => out.try_extend(piece)?,
                Some(Kind::Control) => {}
                Some(Kind::Unknown) => out.try_extend(&self.unknown_surface)?,
                Some(_) => {
                    let mut rest =
                        piece.strip_prefix(SPACE_MARK).filter(|_| drops_first_space && out.is_empty()).unwrap_or(piece);
                    while let Some(mark) = rest.windows(SPACE_MARK.len()).position(|window| window == SPACE_MARK) {
                        out.try_extend(&rest[..mark])?;
                        out.try_extend(b" ")?;
                        rest = &rest[mark + SPACE_MARK.len()..];
                    }
                    out.try_extend(rest)?;
                }
            }
        }
        add_bytes(&bytes, out)?;
        match &self.denormalizer {
            Some(denormalizer) => string(&denormalizer.normalize(out, &Prefixes::default()).text),
            None => string(out),
        }
    }
}

/// Adds a run of byte pieces, with U+FFFD for each byte that is not UTF-8.
fn add_bytes(bytes: &[u8], out: &mut Buffer) -> KernelResult<()> {
    for chunk in bytes.utf8_chunks() {
        out.try_extend(chunk.valid().as_bytes())?;
        out.try_extend("\u{FFFD}".repeat(chunk.invalid().len()).as_bytes())?;
    }
    Ok(())
}
