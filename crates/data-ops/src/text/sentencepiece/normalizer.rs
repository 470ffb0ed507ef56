//! SentencePiece's normalisation, which replaces characters and tidies spaces.

use chainrt_ops::prelude::*;

use super::model::{NormalizerSpec, Prefixes};
use crate::text::serialized::Trie;

/// What stands for a space in a piece.
pub(super) const SPACE_MARK: &[u8] = "\u{2581}".as_bytes();

pub(super) struct Normalizer {
    trie: Vec<[u8; 4]>,
    /// The replacements, each of which ends in a NUL.
    pool: Vec<u8>,
    pub adds_dummy_space: bool,
    pub removes_extra_spaces: bool,
    space: &'static [u8],
    dummy_is_suffix: bool,
}

#[derive(Default)]
pub(super) struct Normalized {
    pub text: Vec<u8>,
    /// Where in the input each byte comes from, and then where the text ends.
    pub offsets: Vec<usize>,
}

impl Normalized {
    fn push(&mut self, bytes: &[u8], offset: usize) {
        self.text.extend(bytes);
        self.offsets.resize(self.text.len(), offset);
    }
}

/// The length of the character that starts a text, if that is valid.
fn valid_length(text: &[u8]) -> Option<usize> {
    Some(text[..text.len().min(4)].utf8_chunks().next()?.valid().chars().next()?.len_utf8())
}

impl Normalizer {
    pub fn new(spec: NormalizerSpec, dummy_is_suffix: bool) -> KernelResult<Self> {
        let parts = match spec.character_map.split_first_chunk() {
            Some((&size, rest)) => rest.split_at_checked(u32::from_le_bytes(size) as usize),
            None => spec.character_map.is_empty().then(Default::default),
        };
        let Some((trie, pool)) = parts else { bail!("its character map is cut short") };
        Ok(Self {
            trie: trie.as_chunks().0.to_vec(),
            pool: pool.to_vec(),
            adds_dummy_space: spec.adds_dummy_space.unwrap_or(true),
            removes_extra_spaces: spec.removes_extra_spaces.unwrap_or(true),
            space: if spec.escapes_spaces.unwrap_or(true) { SPACE_MARK } else { b" " },
            dummy_is_suffix,
        })
    }

    /// How many bytes the next step takes from a text that is not empty, and what it gives for them.
    fn step<'a>(&'a self, text: &'a [u8], protected: &Prefixes) -> (usize, &'a [u8]) {
        let own = |len: usize| (len, &text[..len]);
        let replaced = || {
            let (len, start) = Trie(&self.trie).longest(Trie::ROOT, text)?;
            Some((len, self.pool.get(start as usize..)?.split(|&byte| byte == 0).next()?))
        };
        let kept = protected.of(text).last().map(|found| own(found.0));
        kept.or_else(replaced).or_else(|| valid_length(text).map(own)).unwrap_or((1, "\u{FFFD}".as_bytes()))
    }

    /// The `protected` pieces stay as they are.
    pub fn normalize(&self, text: &[u8], protected: &Prefixes) -> Normalized {
        let mut out = Normalized::default();
        let mut offset = 0;
        while self.removes_extra_spaces
            && offset < text.len()
            && let (len, b" ") = self.step(&text[offset..], protected)
        {
            offset += len;
        }
        if offset == text.len() {
            return out;
        }
        if self.adds_dummy_space && !self.dummy_is_suffix {
            out.push(self.space, offset);
        }
        let mut drops_spaces = self.removes_extra_spaces;
        while offset < text.len() {
            let (len, mut replacement) = self.step(&text[offset..], protected);
            while drops_spaces && let [b' ', rest @ ..] = replacement {
                replacement = rest;
            }
            for byte in replacement {
                out.push(if *byte == b' ' { self.space } else { std::slice::from_ref(byte) }, offset);
                drops_spaces = self.removes_extra_spaces && *byte == b' ';
            }
            offset += len;
        }
        while self.removes_extra_spaces && out.text.ends_with(self.space) {
            let len = out.text.len() - self.space.len();
            offset = out.offsets[len];
            out.text.truncate(len);
            out.offsets.truncate(len);
        }
        if self.adds_dummy_space && self.dummy_is_suffix {
            out.push(self.space, offset);
        }
        out.offsets.push(offset);
        out
    }
}
