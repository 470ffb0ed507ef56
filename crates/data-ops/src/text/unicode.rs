//! The characters of a string that may not be valid UTF-8, and the properties that tokenisers ask of them.

use std::ops::Range;
use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicode, HirKind};

/// Each character with its bytes. An invalid sequence is one `None`.
pub(super) fn characters(bytes: &[u8]) -> impl Iterator<Item = (Range<usize>, Option<char>)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, first) = (end, *bytes.get(end)?);
        let (len, character) =
            if first.is_ascii() { (1, Some(char::from(first))) } else { first_character(&bytes[start..]) };
        end += len;
        Some((start..end, character))
    })
}

/// The length of the first character, or of the bytes that are none.
fn first_character(bytes: &[u8]) -> (usize, Option<char>) {
    let chunk = bytes[..bytes.len().min(size_of::<char>())].utf8_chunks().next().expect("there is a first byte");
    chunk.valid().chars().next().map_or((chunk.invalid().len(), None), |it| (it.len_utf8(), Some(it)))
}

/// A set of characters, from the tables that the `regex` crate has anyway.
pub(super) struct Set(LazyLock<ClassUnicode>);

fn class(pattern: &str) -> ClassUnicode {
    match regex_syntax::parse(pattern).map(|parsed| parsed.into_kind()) {
        Ok(HirKind::Class(Class::Unicode(class))) => class,
        _ => unreachable!("the pattern is a class"),
    }
}

impl Set {
    pub fn has(&self, character: char) -> bool {
        let ranges = self.0.ranges();
        ranges
            .get(ranges.partition_point(|range| range.end() < character))
            .is_some_and(|range| range.start() <= character)
    }
}

pub(super) static IGNORABLE: Set = Set(LazyLock::new(|| class(r"\p{Default_Ignorable_Code_Point}")));

/// What Unicode 13 lacks. TensorFlow itself has that release, and TensorFlow Text a later one.
pub(super) static AFTER_UNICODE_13: Set = Set(LazyLock::new(|| class(r"\P{Age=13.0}")));

/// What BERT makes a word by itself: punctuation, and Chinese characters.
static ISOLATED: Set = Set(LazyLock::new(|| {
    class(
        r"[\p{P}\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2CEAF}\x{2F800}-\x{2FA1F}]",
    )
}));

pub(super) fn is_word_by_itself(character: char) -> bool {
    if character.is_ascii() { character.is_ascii_punctuation() } else { ISOLATED.has(character) }
}
