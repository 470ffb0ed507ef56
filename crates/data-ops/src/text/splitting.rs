//! Splitting text at a pattern, at white space, or where its script changes.

use std::ops::Range;
use std::sync::Arc;

use chainrt_ops::prelude::*;
use parking_lot::Mutex;
use regex::bytes::Regex;
use unicode_script::{Script, UnicodeScript};

use super::tokens::{Token, Tokens};
use super::unicode::characters;
use super::{I32, STRINGS, integers, rows_of, splits_dtype, splits_for, splits_of, vector};
use crate::sparse::splits::row_count;
use crate::strings::re2::{Extent, compile};
use crate::strings::{INPUT, only};

pub(super) const KERNELS: &[Entry] = &[entry::<RegexSplit>(), entry::<ScriptTokenize>(), entry::<WhitespaceTokenize>()];

fn token(text: &[u8], span: Range<usize>) -> KernelResult<Token> {
    Token::new(&text[span.clone()], 0, span)
}

struct Patterns {
    sources: [ByteString; 2],
    delimiter: Regex,
    /// The delimiters that are tokens too.
    kept: Option<Regex>,
}

impl Patterns {
    /// As in TensorFlow, each search starts a new text, and a text ends at its first NUL.
    fn split(&self, text: &[u8], tokens: &mut Vec<Token>) -> KernelResult<()> {
        let text = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
        let mut groups = self.delimiter.capture_locations();
        let mut start = 0;
        while groups.len() > 1
            && let Some(whole) = self.delimiter.captures_read(&mut groups, &text[start..])
        {
            ensure!(whole.end() > 0, "the delimiter {} matches an empty string", self.sources[0].excerpt());
            let (from, to) = groups.get(1).unwrap_or((whole.start(), whole.start()));
            if from > 0 {
                tokens.push(token(text, start..start + from)?);
            }
            if self.kept.as_ref().is_some_and(|kept| kept.is_match(&text[start + from..start + to])) {
                tokens.push(token(text, start + from..start + to)?);
            }
            start += whole.end();
        }
        if start < text.len() {
            tokens.push(token(text, start..text.len())?);
        }
        Ok(())
    }
}

/// The patterns are operands, but seldom change, so the last ones are kept compiled.
struct RegexSplit(Mutex<Option<Arc<Patterns>>>);

impl Kernel for RegexSplit {
    const DEF: KernelDef = KernelDef::pure(
        "tf.RegexSplitWithOffsets",
        "Splits at the first group of a pattern, and keeps those that match another.",
    )
    .inputs(&[
        INPUT,
        Input::of("delim_regex_pattern", DTypes::STRING),
        Input::of("keep_delim_regex_pattern", DTypes::STRING),
    ])
    .attributes(&[])
    .outputs(&[
        Output::one("tokens"),
        Output::one("begin_offsets"),
        Output::one("end_offsets"),
        Output::one("row_splits"),
    ]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self(Mutex::default()))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].of_rank::<0>().and(args[2].of_rank::<0>())?;
        Ok([vector(DType::String), vector(DType::I64), vector(DType::I64), splits_for(args[0], DType::I64)].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let sources = [only(&args[1]).clone(), only(&args[2]).clone()];
        let known = self.0.lock().clone().filter(|known| known.sources == sources);
        let patterns = match known {
            Some(known) => known,
            None => {
                let kept = (!sources[1].is_empty()).then(|| compile(&sources[1], Extent::Whole)).transpose()?;
                let patterns = Patterns { delimiter: compile(&sources[0], Extent::Part)?, kept, sources };
                Arc::clone(self.0.lock().insert(Arc::new(patterns)))
            }
        };
        let mut tokens = Tokens::of(cx, &args[0], |text, tokens| patterns.split(text, tokens))?;
        Ok([
            tokens.texts(cx)?,
            tokens.starts(cx, DType::I64)?,
            tokens.ends(cx, DType::I64)?,
            tokens.splits(cx, DType::I64)?,
        ]
        .into())
    }
}

struct WhitespaceTokenize;

impl Kernel for WhitespaceTokenize {
    const DEF: KernelDef = KernelDef::pure(
        "tf.TFText>WhitespaceTokenizeWithOffsetsV2",
        "Splits at the characters whose bits are set in a map.",
    )
    .inputs(&[STRINGS, Input::of("input_config", DTypes::STRING)])
    .attributes(&[])
    .outputs(&[
        Output::one("output_tokens"),
        Output::one("output_row_splits"),
        Output::one("output_start_offsets"),
        Output::one("output_end_offsets"),
    ]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].of_rank::<0>()?;
        Ok([vector(DType::String), splits_for(args[0], DType::I64), vector(DType::I32), vector(DType::I32)].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let map = only(&args[1]);
        let is_space = |code: usize| map.get(code / 8).is_some_and(|bits| bits >> (code % 8) & 1 == 1);
        let mut tokens = Tokens::of(cx, &args[0], |text, tokens| {
            let mut start = None;
            for (span, character) in characters(text) {
                if !character.is_some_and(|character| is_space(character as usize)) {
                    start.get_or_insert(span.start);
                } else if let Some(start) = start.take() {
                    // TensorFlow's token keeps all but the last byte of a longer space, and models are trained on that.
                    tokens.push(token(text, start..span.end - 1)?);
                }
            }
            tokens.extend(start.map(|start| token(text, start..text.len())).transpose()?);
            Ok(())
        })?;
        Ok([
            tokens.texts(cx)?,
            tokens.splits(cx, DType::I64)?,
            tokens.starts(cx, DType::I32)?,
            tokens.ends(cx, DType::I32)?,
        ]
        .into())
    }
}

struct ScriptTokenize {
    splits_dtype: DType,
    keeps_whitespace: bool,
}

/// A run of code points of one script.
struct Word {
    /// Its place in its row, which may hold white space that is dropped.
    span: Range<usize>,
    len: usize,
}

/// `None` for a number that is no code point.
pub(super) fn script_of(code: i32) -> Option<Script> {
    let code = u32::try_from(code).ok().filter(|&code| code <= char::MAX as u32)?;
    // The crate searches its table for every character, which would take most of a tokeniser's time.
    Some(match char::from_u32(code) {
        Some('A'..='Z' | 'a'..='z') => Script::Latin,
        Some('\0'..='\x7F') => Script::Common,
        Some(character) => character.script(),
        None => Script::Unknown,
    })
}

impl ScriptTokenize {
    /// Adds a row's words, and the code points that they keep.
    fn split(&self, codes: &[i32], kept: &mut Vec<i32>, words: &mut Vec<Word>) {
        let mut last_kind = None;
        let mut is_in_word = false;
        for (index, &code) in codes.iter().enumerate() {
            let is_space = char::from_u32(code as u32).is_some_and(char::is_whitespace);
            let kind = Some((script_of(code), is_space && self.keeps_whitespace));
            is_in_word &= std::mem::replace(&mut last_kind, kind) == kind;
            if is_space && !self.keeps_whitespace {
                continue;
            }
            kept.push(code);
            match words.last_mut().filter(|_| is_in_word) {
                Some(word) => *word = Word { span: word.span.start..index + 1, len: word.len + 1 },
                None => words.push(Word { span: index..index + 1, len: 1 }),
            }
            is_in_word = true;
        }
    }
}

impl Kernel for ScriptTokenize {
    const DEF: KernelDef =
        KernelDef::pure("tf.UnicodeScriptTokenizeWithOffsets", "Splits code points where their script changes.")
            .inputs(&[Input::of("input_values", I32), Input::of("input_splits", DTypes::INDICES)])
            .attributes(&["Tsplits", "keep_whitespace"])
            .outputs(&[
                Output::one("output_values"),
                Output::one("output_values_inner_splits"),
                Output::one("output_offset_starts"),
                Output::one("output_offset_limits"),
                Output::one("output_outer_splits"),
            ]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { splits_dtype: splits_dtype(attrs)?, keeps_whitespace: attrs.get_or("keep_whitespace", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank::<1>()?;
        let outer = TensorType::new(self.splits_dtype, [row_count(args[1])? + 1]);
        Ok([vector(DType::I32), vector(self.splits_dtype), vector(DType::I64), vector(DType::I64), outer].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (mut kept, mut words, mut counts) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows_of(cx, &args[1], args[0].len())? {
            let before = words.len();
            self.split(&args[0].values()[row], &mut kept, &mut words);
            counts.push(words.len() - before);
        }
        Ok([
            integers(cx, DType::I32, kept.iter().map(|&code| code.into()))?,
            splits_of(cx, self.splits_dtype, words.iter().map(|word| word.len))?,
            integers(cx, DType::I64, words.iter().map(|word| word.span.start as i64))?,
            integers(cx, DType::I64, words.iter().map(|word| word.span.end as i64))?,
            splits_of(cx, self.splits_dtype, counts.iter().copied())?,
        ]
        .into())
    }
}
