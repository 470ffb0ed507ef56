//! Measuring, trimming and cutting strings, and changing their case.

use chainrt_ops::elementwise::broadcast_type;
use chainrt_ops::prelude::*;

use super::{Buffer, INPUT, READ, WRITE, generate, map, reusing, trim};

pub(super) const KERNELS: &[Entry] = &[
    entry::<StringLength>(),
    entry::<StringLower>(),
    entry::<StringStrip>(),
    entry::<StringUpper>(),
    entry::<Substr>(),
];

/// What positions and lengths count.
#[derive(Clone, Copy)]
enum Unit {
    Byte,
    Character,
}

fn starts_character(byte: u8) -> bool {
    byte & 0xC0 != 0x80
}

impl Unit {
    fn read(attrs: &Attrs) -> KernelResult<Self> {
        attrs.choice("unit", &[("BYTE", Self::Byte), ("UTF8_CHAR", Self::Character)], true)
    }

    fn count(self, text: &[u8]) -> usize {
        match self {
            Self::Byte => text.len(),
            Self::Character => text.iter().filter(|&&byte| starts_character(byte)).count(),
        }
    }

    /// The byte at `position`, which counts from the end if it is negative. The end itself is a position.
    fn offset(self, text: &[u8], position: i64) -> Option<usize> {
        let steps = usize::try_from(position.unsigned_abs()).ok()?;
        let mut boundaries = (0..=text.len()).filter(|&at| at == 0 || at == text.len() || starts_character(text[at]));
        match (self, position < 0) {
            (Self::Byte, false) => (steps <= text.len()).then_some(steps),
            (Self::Byte, true) => text.len().checked_sub(steps),
            (Self::Character, false) => boundaries.nth(steps),
            (Self::Character, true) => boundaries.nth_back(steps),
        }
    }
}

struct StringLength(Unit);

impl Kernel for StringLength {
    const DEF: KernelDef = KernelDef::pure("tf.StringLength", "Counts the bytes or the characters of each string.")
        .inputs(&[INPUT])
        .elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Unit::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().with_dtype(DType::I32).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        map(cx, &args[0], READ, |text, _| Ok(self.0.count(text) as i32))
    }
}

struct Substr(Unit);

/// The element of `operand` that broadcasting puts at `index` of a tensor of `shape`.
fn broadcast_element<'a, T: Element>(operand: &'a Tensor, shape: &[usize], mut index: usize) -> &'a T {
    let mut source = 0;
    let mut stride = 1;
    for (&own, &full) in operand.shape().iter().rev().zip(shape.iter().rev()) {
        source += if own == 1 { 0 } else { index % full * stride };
        index /= full;
        stride *= own;
    }
    &operand.values()[source]
}

impl Kernel for Substr {
    const DEF: KernelDef = KernelDef::pure("tf.Substr", "Takes up to `len` bytes or characters from `pos` on.")
        .inputs(&[INPUT, Input::main("pos"), Input::main("len")])
        .dtypes(DTypes::INDICES)
        .elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Unit::read(attrs).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        if let (Ok(positions), Ok(lengths)) = (args[1].dims(), args[2].dims()) {
            ensure!(Dim::merge_all(positions, lengths).is_some(), "{} and {} must have one shape", args[1], args[2]);
        }
        Ok(broadcast_type(DType::String, args)?.into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let input = &args[0];
        let shape = cx.output_shape(0)?;
        let positions = cx.cast(&args[1], DType::I64)?;
        let lengths = cx.cast(&args[2], DType::I64)?;
        let cut = |index, _: &mut Buffer| {
            let text: &ByteString = broadcast_element(input, shape, index);
            let [position, length] = [&positions, &lengths].map(|operand| *broadcast_element(operand, shape, index));
            let Some(start) = self.0.offset(text, position) else {
                bail!("pos {position} is out of range for {}, at index {index}", text.excerpt())
            };
            let rest = &text[start..];
            let end = if length < 0 { None } else { self.0.offset(rest, length) };
            reusing(text, &rest[..end.unwrap_or(rest.len())])
        };
        Ok(generate(cx, shape, WRITE, &cut)?.into())
    }
}

struct StringStrip;

impl Kernel for StringStrip {
    const DEF: KernelDef =
        KernelDef::pure("tf.StringStrip", "Removes ASCII white space from both ends.").inputs(&[INPUT]).elementwise();

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        map(cx, &args[0], WRITE, |text, _| reusing(text, trim(text)))
    }
}

type StringLower = ChangeCase<false>;
type StringUpper = ChangeCase<true>;

struct ChangeCase<const UPPER: bool> {
    /// Whether all of Unicode's letters change, and not only those of ASCII.
    is_unicode: bool,
}

impl<const UPPER: bool> Kernel for ChangeCase<UPPER> {
    const DEF: KernelDef = match UPPER {
        false => KernelDef::pure("tf.StringLower", "Converts to lower case."),
        true => KernelDef::pure("tf.StringUpper", "Converts to upper case."),
    }
    .inputs(&[INPUT])
    .elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { is_unicode: attrs.choice("encoding", &[("", false), ("utf-8", true)], true)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        Ok(args[0].to_type().into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        map(cx, &args[0], WRITE, |text, buffer| {
            if self.is_unicode && !text.is_ascii() {
                let decoded = String::from_utf8_lossy(text);
                return reusing(text, if UPPER { decoded.to_uppercase() } else { decoded.to_lowercase() }.as_bytes());
            }
            buffer.extend(text.iter().map(if UPPER { u8::to_ascii_uppercase } else { u8::to_ascii_lowercase }));
            reusing(text, buffer)
        })
    }
}
