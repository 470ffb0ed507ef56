//! Between strings and rows of code points.

use chainrt_ops::prelude::*;

use super::rows::{Splits, row_count, splits_dtype, values_type};
use super::{Buffer, INPUT, WRITE, generate, map, string};

pub(super) const KERNELS: &[Entry] = &[
    entry::<UnicodeTranscode>(),
    entry::<UnicodeDecode>(),
    entry::<UnicodeDecodeWithOffsets>(),
    entry::<UnicodeEncode>(),
];

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Ascii,
    Latin1,
    Utf8,
    Utf16(ByteOrder),
    Utf32(ByteOrder),
}

#[derive(Clone, Copy)]
pub(super) enum ByteOrder {
    Big,
    Little,
}

impl ByteOrder {
    fn read(self, bytes: &[u8]) -> u32 {
        let append = |word: u32, &byte: &u8| word << 8 | u32::from(byte);
        match self {
            Self::Big => bytes.iter().fold(0, append),
            Self::Little => bytes.iter().rfold(0, append),
        }
    }
}

impl Encoding {
    /// The encoding of this name. As in ICU, case and punctuation do not matter.
    fn named(name: &str) -> KernelResult<Self> {
        Ok(match name.replace(['-', '_', ' '], "").to_ascii_lowercase().as_str() {
            "ascii" | "usascii" => Self::Ascii,
            "latin1" | "iso88591" => Self::Latin1,
            "utf8" => Self::Utf8,
            "utf16be" => Self::Utf16(ByteOrder::Big),
            "utf16le" => Self::Utf16(ByteOrder::Little),
            "utf32be" => Self::Utf32(ByteOrder::Big),
            "utf32le" => Self::Utf32(ByteOrder::Little),
            _ => bail!(
                "the encoding {name:?} is not one of UTF-8, UTF-16-BE, UTF-16-LE, UTF-32-BE, UTF-32-LE, US-ASCII and \
                 ISO-8859-1"
            ),
        })
    }

    /// The first character of `bytes`, which are not empty, or `None` if it is malformed; and the bytes that it takes.
    #[inline]
    pub(super) fn first(self, bytes: &[u8]) -> (Option<char>, usize) {
        let head = &bytes[..bytes.len().min(4)];
        match self {
            Self::Ascii | Self::Utf8 if head[0].is_ascii() => (Some(head[0].into()), 1),
            Self::Ascii => (None, 1),
            Self::Latin1 => (Some(head[0].into()), 1),
            Self::Utf8 => head.utf8_chunks().next().map_or((None, 1), |chunk| {
                let character = chunk.valid().chars().next();
                (character, character.map_or(chunk.invalid().len(), char::len_utf8))
            }),
            Self::Utf16(order) => {
                match char::decode_utf16(head.chunks_exact(2).map(|unit| order.read(unit) as u16)).next() {
                    Some(Ok(character)) => (Some(character), 2 * character.len_utf16()),
                    Some(Err(error)) if head.len() == 4 || error.unpaired_surrogate() >= 0xDC00 => (None, 2),
                    _ => (None, head.len()),
                }
            }
            Self::Utf32(order) => (char::from_u32(order.read(head)).filter(|_| head.len() == 4), head.len()),
        }
    }
}

/// What becomes of a malformed character.
#[derive(Clone, Copy)]
struct Repair {
    is_strict: bool,
    /// The code point that replaces malformed input, or `None` to leave that input out.
    replacement: Option<u32>,
}

impl Repair {
    fn read(attrs: &Attrs) -> KernelResult<Self> {
        let code = attrs.get_or("replacement_char", i64::from(u32::from(char::REPLACEMENT_CHARACTER)))?;
        ensure!((0..=u32::from(char::MAX).into()).contains(&code), "replacement_char {code} is not a code point");
        let replacement = Some(code as u32);
        let choices = [
            ("replace", Self { is_strict: false, replacement }),
            ("strict", Self { is_strict: true, replacement }),
            ("ignore", Self { is_strict: false, replacement: None }),
        ];
        attrs.choice("errors", &choices, true)
    }
}

type UnicodeDecode = Decode<false>;
type UnicodeDecodeWithOffsets = Decode<true>;

struct Decode<const WITH_OFFSETS: bool>(Decoder);

struct Decoder {
    encoding: Encoding,
    repair: Repair,
    replaces_controls: bool,
    splits_dtype: DType,
}

impl Decoder {
    fn read(attrs: &Attrs, splits_dtype: DType) -> KernelResult<Self> {
        Ok(Self {
            encoding: Encoding::named(&attrs.get::<String>("input_encoding")?)?,
            repair: Repair::read(attrs)?,
            replaces_controls: attrs.get_or("replace_control_characters", false)?,
            splits_dtype,
        })
    }

    /// Gives `sink` each code point of `text`, and the byte at which it starts.
    fn decode(&self, text: &ByteString, mut sink: impl FnMut(u32, usize)) -> KernelResult<()> {
        let mut offset = 0;
        while offset < text.len() {
            let (character, len) = self.encoding.first(&text[offset..]);
            ensure!(character.is_some() || !self.repair.is_strict, "{} is malformed at byte {offset}", text.excerpt());
            let kept = character.filter(|&character| character >= ' ' || !self.replaces_controls);
            if let Some(code) = kept.map(u32::from).or(self.repair.replacement) {
                sink(code, offset);
            }
            offset += len;
        }
        Ok(())
    }

    fn decode_each(&self, cx: &Context<'_>, strings: &[ByteString], with_offsets: bool) -> Tensors {
        let splits = Splits::from_lengths(cx, strings.len(), &mut |row| {
            let mut count = 0;
            self.decode(&strings[row], |_, _| count += 1).map(|()| count)
        })?;
        let mut codes = cx.allocate(DType::I32, &[splits.total()])?;
        let mut offsets = with_offsets.then(|| cx.allocate(DType::I64, &[splits.total()])).transpose()?;
        let code_slots = codes.values_mut::<i32>();
        let mut offset_slots = offsets.as_mut().map(Tensor::values_mut::<i64>);
        let mut next = 0;
        for text in strings {
            cx.cpu.check_interrupt();
            self.decode(text, |code, offset| {
                code_slots[next] = code as i32;
                if let Some(slots) = &mut offset_slots {
                    slots[next] = offset as i64;
                }
                next += 1;
            })?;
        }
        Ok([splits.to_tensor(cx, self.splits_dtype)?, codes].into_iter().chain(offsets).collect())
    }
}

const DECODED: &[Output] = &[Output::one("row_splits"), Output::one("char_values"), Output::one("char_to_byte_starts")];

impl<const WITH_OFFSETS: bool> Kernel for Decode<WITH_OFFSETS> {
    const DEF: KernelDef = match WITH_OFFSETS {
        false => KernelDef::pure("tf.UnicodeDecode", "The code points of each string, as ragged rows."),
        true => KernelDef::pure("tf.UnicodeDecodeWithOffsets", "The code points of each string, and where they start."),
    }
    .inputs(&[INPUT])
    .outputs(DECODED.split_at(2 + WITH_OFFSETS as usize).0);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Decoder::read(attrs, splits_dtype(attrs, "Tsplits")?).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let splits = TensorType::new(self.0.splits_dtype, [args[0].dims().map_or(Dim::UNKNOWN, Dim::product) + 1]);
        Ok([splits, values_type(DType::I32)].into_iter().chain(WITH_OFFSETS.then(|| values_type(DType::I64))).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        self.0.decode_each(cx, args[0].values(), WITH_OFFSETS)
    }
}

type Encoder = fn(char, &mut Vec<u8>);

const ENCODERS: &[(&str, Encoder)] = &[
    ("UTF-8", |character, out| out.extend(character.encode_utf8(&mut [0; 4]).bytes())),
    ("UTF-16-BE", |character, out| {
        out.extend(character.encode_utf16(&mut [0; 2]).iter().flat_map(|unit| unit.to_be_bytes()))
    }),
    ("UTF-32-BE", |character, out| out.extend(u32::from(character).to_be_bytes())),
];

struct UnicodeEncode {
    encode: Encoder,
    repair: Repair,
}

impl Kernel for UnicodeEncode {
    const DEF: KernelDef = KernelDef::pure("tf.UnicodeEncode", "A string for each ragged row of code points.")
        .inputs(&[Input::of("input_values", DTypes::of(&[DType::I32])), Input::main("input_splits")])
        .dtypes(DTypes::INDICES)
        .dtype_attribute("Tsplits");

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { encode: attrs.choice("output_encoding", ENCODERS, false)?, repair: Repair::read(attrs)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args[0].of_rank::<1>()?;
        Ok(TensorType::new(DType::String, [row_count(args[1])?]).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let codes = args[0].values::<i32>();
        let splits = Splits::read(cx, args.fact(1), codes.len())?;
        let replacement =
            self.repair.replacement.map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
        let encode_row = |row: usize, buffer: &mut Buffer| {
            buffer.make_room(splits.row(row).len() * size_of::<char>())?;
            for &code in &codes[splits.row(row)] {
                let character = char::from_u32(code as u32);
                ensure!(character.is_some() || !self.repair.is_strict, "{code}, in row {row}, is not a character");
                if let Some(character) = character.or(replacement) {
                    (self.encode)(character, buffer);
                }
            }
            string(buffer)
        };
        Ok(generate(cx, &[splits.count()], WRITE, &encode_row)?.into())
    }
}

struct UnicodeTranscode(Decoder, Encoder);

impl Kernel for UnicodeTranscode {
    const DEF: KernelDef =
        KernelDef::pure("tf.UnicodeTranscode", "Each string in another encoding.").inputs(&[INPUT]).elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self(Decoder::read(attrs, DType::I64)?, attrs.choice("output_encoding", ENCODERS, false)?))
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        map(cx, &args[0], WRITE, |text, buffer| {
            buffer.make_room(4 * text.len())?;
            self.0
                .decode(text, |code, _| self.1(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), buffer))?;
            string(buffer)
        })
    }
}
