//! Matching and replacing regular expressions, which are given as attributes or as operands.

use std::sync::Arc;

use chainrt_core::memory::Reservation;
use chainrt_ops::prelude::*;
use parking_lot::Mutex;
use regex::bytes::Regex;

use super::re2::{Extent, compile};
use super::unicode::Encoding;
use super::{Buffer, INPUT, SEARCH, map, only, string};

pub(super) const KERNELS: &[Entry] = &[
    entry::<RegexFullMatch>(),
    entry::<RegexReplace>(),
    entry::<StaticRegexFullMatch>(),
    entry::<StaticRegexReplace>(),
];

const PATTERN: Input = Input::of("pattern", DTypes::STRING);

/// An operand is nearly always the same pattern at every call, and compiling costs far more than matching.
#[derive(Default)]
struct LastPattern(Mutex<Option<(ByteString, Arc<Regex>)>>);

impl LastPattern {
    fn compile(&self, pattern: &ByteString, extent: Extent) -> KernelResult<Arc<Regex>> {
        if let Some((_, regex)) = self.0.lock().as_ref().filter(|last| last.0 == *pattern) {
            return Ok(Arc::clone(regex));
        }
        /// The parser's tree takes up to so many bytes for each byte of a pattern.
        const TREE_BYTES: usize = 512;
        let _room = Reservation::new(pattern.len().saturating_mul(TREE_BYTES))?;
        let regex = Arc::new(compile(pattern, extent)?);
        *self.0.lock() = Some((pattern.clone(), Arc::clone(&regex)));
        Ok(regex)
    }
}

fn match_each(cx: &Context<'_>, input: &Tensor, regex: &Regex) -> Tensors {
    map(cx, input, SEARCH, |text, _| Ok(regex.is_match(text)))
}

struct StaticRegexFullMatch(Regex);

impl Kernel for StaticRegexFullMatch {
    const DEF: KernelDef =
        KernelDef::pure("tf.StaticRegexFullMatch", "Whether all of each string matches a fixed RE2 pattern.")
            .inputs(&[INPUT])
            .elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        compile(&attrs.get("pattern")?, Extent::Whole).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().with_dtype(DType::Bool).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        match_each(cx, &args[0], &self.0)
    }
}

struct RegexFullMatch(LastPattern);

impl Kernel for RegexFullMatch {
    const DEF: KernelDef = KernelDef::pure("tf.RegexFullMatch", "Whether all of each string matches an RE2 pattern.")
        .inputs(&[INPUT, PATTERN])
        .keeps_leading_axes(0, 0);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self(LastPattern::default()))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].of_rank::<0>()?;
        Ok(args[0].to_type().with_dtype(DType::Bool).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        match_each(cx, &args[0], &*self.0.compile(only(&args[1]), Extent::Whole)?)
    }
}

enum Piece {
    Byte(u8),
    Group(usize),
}

/// What a match is replaced with: bytes, in which `\0` to `\9` are groups and `\\` is a backslash.
struct Rewrite {
    /// The pieces of the replacement, which stop short at any other escape.
    pieces: Vec<Piece>,
    is_complete: bool,
    highest_group: usize,
    is_global: bool,
}

impl Rewrite {
    fn parse(text: &[u8], is_global: bool) -> Self {
        let mut rewrite = Self { pieces: Vec::new(), is_complete: true, highest_group: 0, is_global };
        let mut bytes = text.iter().copied();
        while let Some(byte) = bytes.next() {
            let piece = match (byte == b'\\').then(|| bytes.next()) {
                None | Some(Some(b'\\')) => Piece::Byte(byte),
                Some(Some(digit @ b'0'..=b'9')) => Piece::Group(usize::from(digit - b'0')),
                Some(_) => {
                    rewrite.is_complete = false;
                    continue;
                }
            };
            if let Piece::Group(group) = piece {
                rewrite.highest_group = rewrite.highest_group.max(group);
            }
            rewrite.pieces.extend(rewrite.is_complete.then_some(piece));
        }
        rewrite
    }

    fn apply_to_each(&self, cx: &Context<'_>, input: &Tensor, regex: &Regex) -> Tensors {
        // RE2 declines such a rewrite, and TensorFlow takes that for a lack of matches.
        if self.highest_group >= regex.captures_len() || !(self.is_complete || self.is_global) {
            return Ok(input.clone().into());
        }
        map(cx, input, SEARCH, |text, buffer| self.apply(cx, text, regex, buffer))
    }

    /// The crate's own loop would not do: after an empty match it steps by a byte, and so splits characters.
    fn apply(&self, cx: &Context<'_>, text: &ByteString, regex: &Regex, out: &mut Buffer) -> KernelResult<ByteString> {
        let mut groups = None;
        let mut from = 0;
        let mut last_end = None;
        while let Some(found) = regex.find_at(text, from) {
            // Each search may read all the rest of the text, so together they can take quadratic time.
            cx.cpu.check_interrupt();
            if found.is_empty() && last_end == Some(found.start()) {
                if from == text.len() {
                    break;
                }
                let (character, len) = Encoding::Utf8.first(&text[from..]);
                from += if character.is_some() { len } else { 1 };
                continue;
            }
            out.try_extend(&text[last_end.unwrap_or(0)..found.start()])?;
            if self.highest_group > 0 {
                regex.captures_read_at(groups.get_or_insert_with(|| regex.capture_locations()), text, found.start());
            }
            for piece in &self.pieces {
                match *piece {
                    Piece::Byte(byte) => out.try_extend(&[byte])?,
                    Piece::Group(0) => out.try_extend(found.as_bytes())?,
                    Piece::Group(group) => {
                        let (start, end) = groups.as_ref().and_then(|groups| groups.get(group)).unwrap_or_default();
                        out.try_extend(&text[start..end])?;
                    }
                }
            }
            from = found.end();
            last_end = Some(from);
            if !self.is_global {
                break;
            }
        }
        let Some(last_end) = last_end else { return Ok(text.clone()) };
        out.try_extend(&text[last_end..])?;
        string(out)
    }
}

struct StaticRegexReplace {
    regex: Regex,
    rewrite: Rewrite,
}

impl Kernel for StaticRegexReplace {
    const DEF: KernelDef = KernelDef::pure("tf.StaticRegexReplace", "Replaces the matches of a fixed RE2 pattern.")
        .inputs(&[INPUT])
        .elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self {
            regex: compile(&attrs.get("pattern")?, Extent::Part)?,
            rewrite: Rewrite::parse(&attrs.get::<ByteString>("rewrite")?, attrs.get_or("replace_global", true)?),
        })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        self.rewrite.apply_to_each(cx, &args[0], &self.regex)
    }
}

struct RegexReplace {
    last_pattern: LastPattern,
    is_global: bool,
}

impl Kernel for RegexReplace {
    const DEF: KernelDef = KernelDef::pure("tf.RegexReplace", "Replaces the matches of an RE2 pattern.")
        .inputs(&[INPUT, PATTERN, Input::of("rewrite", DTypes::STRING)])
        .keeps_leading_axes(0, 0);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { last_pattern: LastPattern::default(), is_global: attrs.get_or("replace_global", true)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[1].of_rank::<0>()?;
        args[2].of_rank::<0>()?;
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let regex = self.last_pattern.compile(only(&args[1]), Extent::Part)?;
        let rewrite = only(&args[2]);
        let _room = Reservation::new(2 * rewrite.len() * size_of::<Piece>())?;
        Rewrite::parse(rewrite, self.is_global).apply_to_each(cx, &args[0], &regex)
    }
}
