//! Unicode's normal forms, and BERT's normalisation from a table.

use caseless::Caseless;
use chainrt_ops::prelude::*;
use unicode_normalization::UnicodeNormalization;

use super::serialized::{Table, Trie, damaged};
use super::unicode::{IGNORABLE, characters};
use super::{BYTES, STRINGS, integers, splits_for, splits_of, vector};
use crate::strings::{Buffer, INPUT, SEARCH, map, reusing};

pub(super) const KERNELS: &[Entry] = &[entry::<CaseFoldUtf8>(), entry::<FastBertNormalize>(), entry::<NormalizeUtf8>()];

/// Normalises each valid stretch of each string by itself, and copies the bytes between them.
fn normalize(cx: &Context<'_>, input: &Tensor, form: impl Fn(&str) -> String + Sync) -> Tensors {
    map(cx, input, SEARCH, |text, buffer| {
        for chunk in text.utf8_chunks() {
            buffer.try_extend(form(chunk.valid()).as_bytes())?;
            buffer.try_extend(chunk.invalid())?;
        }
        reusing(text, buffer)
    })
}

struct NormalizeUtf8(fn(&str) -> String);

impl Kernel for NormalizeUtf8 {
    const DEF: KernelDef = KernelDef::pure("tf.NormalizeUTF8", "Unicode's normal form NFC, NFD, NFKC or NFKD.")
        .inputs(&[INPUT])
        .attributes(&["normalization_form"])
        .elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self(match &*attrs.get::<String>("normalization_form")?.to_uppercase() {
            "NFC" => |text| text.nfc().collect(),
            "NFD" => |text| text.nfd().collect(),
            "NFKC" => |text| text.nfkc().collect(),
            "NFKD" => |text| text.nfkd().collect(),
            form => bail!("normalization_form is {form:?}, but must be NFC, NFD, NFKC or NFKD"),
        }))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        normalize(cx, &args[0], |text| if text.is_ascii() { text.to_owned() } else { self.0(text) })
    }
}

/// Unicode's NFKC_Casefold. The steps are repeated for each character alone, since its neighbours would change them.
fn case_fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let step =
        |text: &String| -> String { text.nfkc().default_case_fold().nfkc().filter(|&it| !IGNORABLE.has(it)).collect() };
    let mut folded = String::new();
    for character in text.chars() {
        if character.is_ascii() {
            folded.push(character.to_ascii_lowercase());
        } else {
            let steps =
                std::iter::successors(Some(character.to_string()), |text| Some(step(text)).filter(|next| next != text));
            folded.extend(steps.last());
        }
    }
    folded.nfc().collect()
}

struct CaseFoldUtf8;

impl Kernel for CaseFoldUtf8 {
    const DEF: KernelDef = KernelDef::pure("tf.CaseFoldUTF8", "Folds the case, in the normal form NFKC.")
        .inputs(&[INPUT])
        .attributes(&[])
        .elementwise();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        normalize(cx, &args[0], case_fold)
    }
}

/// A table of what each character is replaced by.
struct Replacements<'a> {
    trie: Trie<'a>,
    /// The value for each character of ASCII, or 0. That for NUL is not from the trie, which cannot hold it.
    of_ascii: [u32; 128],
    pool: &'a [u8],
}

impl<'a> Replacements<'a> {
    fn of(model: &'a Tensor) -> KernelResult<Self> {
        let table = Table::of(model.values())?;
        let trie = Trie(table.words(1)?);
        let mut of_ascii =
            std::array::from_fn(|code| trie.longest(Trie::ROOT, &[code as u8]).map_or(0, |found| found.1));
        of_ascii[0] = table.number(2)?;
        Ok(Self { trie, of_ascii, pool: table.bytes(3)? })
    }

    #[inline]
    fn find(&self, character: &[u8]) -> KernelResult<Option<&'a [u8]>> {
        const IS_REPLACED: u32 = 1 << 30;
        let value = match character {
            &[code @ ..128] => Some(self.of_ascii[usize::from(code)]),
            _ => {
                self.trie.longest(Trie::ROOT, character).filter(|found| found.0 == character.len()).map(|found| found.1)
            }
        };
        let Some(value) = value.filter(|value| value & IS_REPLACED != 0) else { return Ok(None) };
        let start = (value >> 6 & 0xFF_FFFF) as usize;
        self.pool.get(start..start + (value & 0x3F) as usize).map(Some).ok_or_else(damaged)
    }

    /// Calls `note` with the offset in `text` that each byte of the result comes from.
    fn apply(&self, text: &ByteString, buffer: &mut Buffer, mut note: impl FnMut(usize)) -> KernelResult<ByteString> {
        // The text before this is in the buffer. What is not replaced is copied a run at a time.
        let mut copied = 0;
        for (span, character) in characters(text) {
            if let Some(replacement) = character.map_or(Ok(None), |_| self.find(&text[span.clone()]))? {
                buffer.try_extend(&text[copied..span.start])?;
                buffer.try_extend(replacement)?;
                copied = span.end;
                replacement.iter().for_each(|_| note(span.start));
            } else {
                span.for_each(&mut note);
            }
        }
        buffer.try_extend(&text[copied..])?;
        reusing(text, buffer)
    }
}

struct FastBertNormalize {
    gives_offsets: bool,
}

impl Kernel for FastBertNormalize {
    const DEF: KernelDef = KernelDef::pure(
        "tf.FastBertNormalize",
        "Replaces characters as a model says, and can tell where each byte came from.",
    )
    .inputs(&[STRINGS, Input::of("fast_bert_normalizer_model", BYTES)])
    .attributes(&["get_offsets"])
    .outputs(&[Output::one("output_values"), Output::one("output_offsets"), Output::one("output_row_splits")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { gives_offsets: attrs.get_or("get_offsets", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok([args[0].shaped(args[0].of_rank::<1>()?), vector(DType::I64), splits_for(args[0], DType::I64)].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let replacements = Replacements::of(&args[1])?;
        let strings = args[0].values::<ByteString>();
        let mut offsets = Vec::new();
        let mut lengths = vec![0; strings.len()];
        let normalized = if self.gives_offsets {
            let mut out = cx.output(0)?;
            for ((text, slot), length) in strings.iter().zip(out.values_mut::<ByteString>()).zip(&mut lengths) {
                *slot = replacements.apply(text, &mut Buffer::default(), |offset| offsets.push(offset as i64))?;
                offsets.push(text.len() as i64);
                *length = slot.len() + 1;
            }
            out
        } else {
            map(cx, &args[0], SEARCH, |text, buffer| replacements.apply(text, buffer, drop))?.0.remove(0)
        };
        let offsets = integers(cx, DType::I64, offsets.iter().copied())?;
        Ok([normalized, offsets, splits_of(cx, DType::I64, lengths.iter().copied())?].into())
    }
}
