//! WordPiece with its vocabulary in a trie. A word is short, so the model's links for linear-time matching are not used.

use std::ops::Range;

use chainrt_ops::prelude::*;
use smallvec::SmallVec;

use super::serialized::{Table, Trie};
use super::tokens::{Token, Tokens};
use super::unicode::{characters, is_word_by_itself};
use super::{BYTES, I32, STRINGS, rows_of, splits_for, vector};
use crate::sparse::splits::row_count;
use crate::strings::{WRITE, generate, string};

pub(super) const KERNELS: &[Entry] = &[entry::<Detokenize>(), entry::<Tokenize>()];

const MODEL: Input = Input::of("wp_model", BYTES);

/// The fields of the model.
mod field {
    pub const TRIE: usize = 0;
    pub const SUFFIX_ROOT: usize = 3;
    pub const MAX_WORD_BYTES: usize = 4;
    pub const SUFFIX_INDICATOR: usize = 5;
    pub const UNKNOWN_TOKEN: usize = 6;
    pub const UNKNOWN_ID: usize = 7;
    pub const TOKENS_OF_INDICATOR: usize = 8;
    pub const SPLITS_WORDS: usize = 10;
    pub const DETOKENIZES: usize = 11;
    pub const VOCABULARY: usize = 12;
    pub const IS_SUFFIX: usize = 13;
}

/// A token as the model packs it.
#[derive(Clone, Copy)]
struct Packed(u32);

impl Packed {
    fn is_suffix(self) -> bool {
        self.0 >> 30 & 1 == 1
    }

    fn id(self) -> i32 {
        (self.0 >> 8 & 0x3F_FFFF) as i32
    }

    /// The number of bytes, without the suffix indicator.
    fn len(self) -> usize {
        (self.0 & 0xFF) as usize + 1
    }
}

struct Model<'a> {
    trie: Trie<'a>,
    suffix_root: u32,
    max_word_bytes: usize,
    indicator: &'a [u8],
    unknown: ByteString,
    unknown_id: i32,
    tokens_of_indicator: &'a [[u8; 4]],
    splits_words: bool,
}

impl<'a> Model<'a> {
    fn of(model: &'a Tensor) -> KernelResult<Self> {
        let table = Table::of(model.values())?;
        Ok(Self {
            trie: Trie(table.words(field::TRIE)?),
            suffix_root: table.number(field::SUFFIX_ROOT)?,
            max_word_bytes: table.number(field::MAX_WORD_BYTES)? as usize,
            indicator: table.bytes(field::SUFFIX_INDICATOR)?,
            unknown: string(table.bytes(field::UNKNOWN_TOKEN)?)?,
            unknown_id: table.number(field::UNKNOWN_ID)? as i32,
            tokens_of_indicator: table.words(field::TOKENS_OF_INDICATOR)?,
            splits_words: table.flag(field::SPLITS_WORDS)?,
        })
    }

    fn tokenize(&self, text: &[u8], tokens: &mut Vec<Token>) -> KernelResult<()> {
        let mut start = 0;
        for (span, character) in characters(text).take_while(|_| self.splits_words) {
            let Some(character) = character.filter(|&it| it.is_whitespace() || is_word_by_itself(it)) else { continue };
            self.add_word(text, start..span.start, tokens)?;
            start = span.end;
            if !character.is_whitespace() {
                self.add_word(text, span, tokens)?;
            }
        }
        self.add_word(text, start..text.len(), tokens)
    }

    fn add_word(&self, text: &[u8], word: Range<usize>, tokens: &mut Vec<Token>) -> KernelResult<()> {
        let first = tokens.len();
        let mut of_indicator = self.tokens_of_indicator.iter().map(|&bytes| Packed(u32::from_le_bytes(bytes)));
        let mut start = word.start;
        while start < word.end {
            let is_first = start == word.start;
            let found = if text[word.clone()] == *self.indicator {
                let packed = of_indicator.next();
                packed.map(|it| (it.len() + if is_first && it.is_suffix() { self.indicator.len() } else { 0 }, it))
            } else {
                let root = if is_first { Trie::ROOT } else { self.suffix_root };
                self.trie.longest(root, &text[start..word.end]).map(|(len, value)| (len, Packed(value)))
            };
            // A model has the unknown id for the punctuation that its vocabulary lacks.
            let is_usable =
                |&(len, packed): &(usize, Packed)| len <= word.end - start && packed.id() != self.unknown_id;
            let Some((len, packed)) = found.filter(|found| word.len() <= self.max_word_bytes && is_usable(found))
            else {
                tokens.truncate(first);
                tokens.push(Token { text: self.unknown.clone(), id: self.unknown_id, span: word });
                return Ok(());
            };
            let span = start..start + len;
            start = span.end;
            tokens.push(match is_first {
                true => Token::new(&text[span.clone()], packed.id(), span)?,
                false => {
                    let mut piece = SmallVec::<[u8; 32]>::from_slice(self.indicator);
                    piece.extend_from_slice(&text[span.clone()]);
                    Token::new(&piece, packed.id(), span)?
                }
            });
        }
        Ok(())
    }
}

struct Tokenize;

impl Kernel for Tokenize {
    const DEF: KernelDef = KernelDef::pure(
        "tf.FastWordpieceTokenizeWithOffsets",
        "Splits words, or whole texts, into the pieces of a model.",
    )
    .inputs(&[STRINGS, MODEL])
    .attributes(&[])
    .outputs(&[
        Output::one("output_subwords"),
        Output::one("output_ids"),
        Output::one("output_row_splits"),
        Output::one("start_values"),
        Output::one("end_values"),
    ]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank::<1>()?;
        let [ids, starts, ends] = [DType::I64; 3].map(vector);
        Ok([vector(DType::String), ids, splits_for(args[0], DType::I64), starts, ends].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let model = Model::of(&args[1])?;
        let mut tokens = Tokens::of(cx, &args[0], |text, tokens| model.tokenize(text, tokens))?;
        let dtype = DType::I64;
        Ok([
            tokens.texts(cx)?,
            tokens.ids(cx, dtype)?,
            tokens.splits(cx, dtype)?,
            tokens.starts(cx, dtype)?,
            tokens.ends(cx, dtype)?,
        ]
        .into())
    }
}

struct Detokenize;

impl Kernel for Detokenize {
    const DEF: KernelDef = KernelDef::pure("tf.TFText>FastWordpieceDetokenize", "Joins the pieces of each row of ids.")
        .inputs(&[Input::of("input_values", I32), Input::of("input_row_splits", DTypes::INDICES), MODEL])
        .attributes(&[]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank::<1>()?;
        Ok(TensorType::new(DType::String, [row_count(args[1])?]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let table = Table::of(args[2].values())?;
        ensure!(table.flag(field::DETOKENIZES)?, "the model was built without `support_detokenization`");
        let (indicator, is_suffix) = (table.bytes(field::SUFFIX_INDICATOR)?, table.bytes(field::IS_SUFFIX)?);
        let rows = rows_of(cx, &args[1], args[0].len())?;
        let joined = generate(cx, &[rows.len()], WRITE, &|row, buffer| {
            for (position, &id) in args[0].values::<i32>()[rows[row].clone()].iter().enumerate() {
                let entry =
                    usize::try_from(id).ok().and_then(|id| table.string(field::VOCABULARY, id).zip(is_suffix.get(id)));
                let Some((piece, &is_suffix)) = entry else { bail!("the id {id} is not in the vocabulary") };
                buffer.try_extend(match (position, is_suffix != 0) {
                    (0, true) => indicator,
                    (1.., false) => b" ",
                    _ => b"",
                })?;
                buffer.try_extend(piece)?;
            }
            string(buffer)
        });
        Ok(joined?.into())
    }
}
