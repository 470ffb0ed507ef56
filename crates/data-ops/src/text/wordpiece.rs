//! WordPiece with its vocabulary in a lookup table.

use chainrt_core::kernel::ResourceKind;
use chainrt_ops::prelude::*;

use super::tokens::{Token, Tokens};
use super::unicode::characters;
use super::{STRINGS, splits_for, vector};
use crate::tables::{Entries, Table};

pub(super) const KERNELS: &[Entry] = &[entry::<Wordpiece>()];

/// The id that a table gives for a piece that the vocabulary lacks.
const ABSENT: i64 = -1;

struct Wordpiece {
    suffix_indicator: ByteString,
    max_word_bytes: usize,
    max_piece_characters: usize,
    /// What stands for text that has no pieces, unless the text itself does.
    unknown: Option<ByteString>,
    splits_unknown: bool,
    gives_splits: bool,
}

impl Wordpiece {
    /// The piece that is this part of a word.
    fn spell(&self, part: &[u8], is_suffix: bool, piece: &mut Vec<u8>) {
        piece.clear();
        piece.extend(if is_suffix { &*self.suffix_indicator } else { &[] });
        piece.extend(part);
    }

    fn split(&self, vocabulary: &Entries, word: &ByteString, tokens: &mut Vec<Token>) -> KernelResult<()> {
        let whole_unknown =
            |end: usize| Token { text: self.unknown.as_ref().unwrap_or(word).clone(), id: 0, span: 0..end };
        if word.len() > self.max_word_bytes {
            // TensorFlow ends such a token where the unknown token's own text does.
            tokens.push(whole_unknown(self.unknown.as_ref().unwrap_or(word).len()));
            return Ok(());
        }
        let first = tokens.len();
        let ends: Vec<usize> = characters(word).map(|(span, _)| span.end).collect();
        let (mut start, mut later_ends) = (0, &ends[..]);
        let mut piece = Vec::new();
        while !later_ends.is_empty() {
            let candidates = &later_ends[..later_ends.len().min(self.max_piece_characters)];
            let longest = candidates.iter().rposition(|&end| {
                self.spell(&word[start..end], start > 0, &mut piece);
                vocabulary.integer_for(&piece).is_some_and(|id| id != ABSENT)
            });
            let end = later_ends[longest.unwrap_or(0)];
            if longest.is_none() && !self.splits_unknown {
                tokens.truncate(first);
                tokens.push(whole_unknown(word.len()));
                return Ok(());
            }
            if let Some(unknown) = self.unknown.as_ref().filter(|_| longest.is_none()) {
                self.spell(unknown, start > 0, &mut piece);
            }
            tokens.push(Token::new(&piece, 0, start..end)?);
            (start, later_ends) = (end, &later_ends[longest.unwrap_or(0) + 1..]);
        }
        Ok(())
    }
}

impl Kernel for Wordpiece {
    const DEF: KernelDef = KernelDef::stateful(
        "tf.WordpieceTokenizeWithOffsets",
        "Splits words into the longest pieces that a table has.",
    )
    .inputs(&[STRINGS, Input::of("vocab_lookup_table", RESOURCE)])
    .attributes(&[
        "suffix_indicator",
        "max_bytes_per_word",
        "max_chars_per_token",
        "use_unknown_token",
        "unknown_token",
        "split_unknown_characters",
        "output_row_partition_type",
    ])
    .outputs(&[
        Output::one("output_values"),
        Output::one("output_row_lengths"),
        Output::one("start_values"),
        Output::one("limit_values"),
    ])
    .effect(Effect::Reads)
    .needs_initialized(ResourceKind::ImmutableTable);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let limit = usize::try_from(attrs.get_or("max_chars_per_token", 0_i64)?).ok().filter(|&limit| limit > 0);
        Ok(Self {
            suffix_indicator: attrs.get("suffix_indicator")?,
            max_word_bytes: attrs.get("max_bytes_per_word")?,
            max_piece_characters: limit.unwrap_or(usize::MAX),
            unknown: attrs.get::<bool>("use_unknown_token")?.then(|| attrs.get("unknown_token")).transpose()?,
            splits_unknown: attrs.get_or("split_unknown_characters", false)?,
            gives_splits: attrs.choice(
                "output_row_partition_type",
                &[("row_lengths", false), ("row_splits", true)],
                true,
            )?,
        })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let lengths = TensorType::new(DType::I64, args[0].of_rank::<1>()?);
        let partition = if self.gives_splits { splits_for(args[0], DType::I64) } else { lengths };
        Ok([vector(DType::String), partition, vector(DType::I64), vector(DType::I64)].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let table = Table::of(&args[1])?;
        table.check_dtypes(DType::String, DType::I64)?;
        let mut tokens =
            table.read(|vocabulary| Tokens::of(cx, &args[0], |word, tokens| self.split(vocabulary, word, tokens)))?;
        let partition = if self.gives_splits { tokens.splits(cx, DType::I64) } else { tokens.lengths(cx) }?;
        Ok([tokens.texts(cx)?, partition, tokens.starts(cx, DType::I64)?, tokens.ends(cx, DType::I64)?].into())
    }
}
