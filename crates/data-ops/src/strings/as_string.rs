//! Writing numbers as C's `printf` does.

use std::iter::repeat_n;

use chainrt_core::tensor::summary::{exponential, fixed, general};
use chainrt_ops::prelude::*;
use num_complex::Complex;

use super::{Buffer, WRITE, check_room_for_strings, generate, map, string};

pub(super) const KERNELS: &[Entry] = &[entry::<AsString>()];

/// More digits than any `f64` has, and fewer than `std::fmt` can write.
const MAX_PRECISION: usize = 1 << 15;
const DEFAULT_PRECISION: usize = 6;

#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Fixed,
    Scientific,
    Shortest,
}

/// The attribute `fill` is not a character to pad with, but one of `printf`'s flags.
#[derive(Clone, Copy, PartialEq)]
enum Flag {
    None,
    PadWithZeros,
    AlignLeft,
    SpaceForPlus,
    ShowPlus,
    ShowPoint,
}

const FLAGS: &[(&str, Flag)] = &[
    ("", Flag::None),
    ("0", Flag::PadWithZeros),
    ("-", Flag::AlignLeft),
    (" ", Flag::SpaceForPlus),
    ("+", Flag::ShowPlus),
    ("#", Flag::ShowPoint),
];

struct AsString {
    notation: Notation,
    precision: Option<usize>,
    width: usize,
    flag: Flag,
}

impl AsString {
    fn sign(&self, is_negative: bool) -> &'static str {
        match self.flag {
            _ if is_negative => "-",
            Flag::SpaceForPlus => " ",
            Flag::ShowPlus => "+",
            _ => "",
        }
    }

    /// Appends the sign and the body, padded to the width. Only digits are ever padded with zeros.
    fn push_field(&self, out: &mut Vec<u8>, sign: &str, body: &[u8], has_digits: bool) {
        let padding = self.width.saturating_sub(sign.len() + body.len());
        let [before, zeros, after] = match self.flag {
            Flag::AlignLeft => [0, 0, padding],
            Flag::PadWithZeros if has_digits => [0, padding, 0],
            _ => [padding, 0, 0],
        };
        out.extend(repeat_n(b' ', before).chain(sign.bytes()).chain(repeat_n(b'0', zeros)));
        out.extend_from_slice(body);
        out.extend(repeat_n(b' ', after));
    }

    fn push_integer(&self, out: &mut Vec<u8>, sign: &str, magnitude: u64) {
        self.push_field(out, sign, itoa::Buffer::new().format(magnitude).as_bytes(), true);
    }

    fn push_float(&self, out: &mut Vec<u8>, value: f64) {
        let magnitude = value.abs();
        let precision = self.precision.unwrap_or(DEFAULT_PRECISION);
        let shows_point = self.flag == Flag::ShowPoint && value.is_finite();
        let mut body = match self.notation {
            Notation::Fixed => fixed(magnitude, precision),
            Notation::Scientific => exponential(magnitude, precision),
            Notation::Shortest if shows_point => general_with_zeros(magnitude, precision.max(1)),
            Notation::Shortest => general(magnitude, precision),
        };
        if shows_point && !body.contains('.') {
            body.insert(body.find('e').unwrap_or(body.len()), '.');
        }
        self.push_field(out, self.sign(value.is_sign_negative()), body.as_bytes(), value.is_finite());
    }
}

/// Formats a number as [`general`] does, but keeps its trailing zeros.
fn general_with_zeros(value: f64, digits: usize) -> String {
    let scientific = exponential(value, digits - 1);
    match scientific.split_once('e').and_then(|(_, power)| power.parse::<i64>().ok()) {
        Some(power) if (-4..digits as i64).contains(&power) => fixed(value, (digits as i64 - 1 - power) as usize),
        _ => scientific,
    }
}

/// What `push` writes for each element, read as a `T`.
fn write_each<T: Element>(cx: &Context<'_>, input: &Tensor, push: impl Fn(&mut Vec<u8>, &T) + Sync) -> Tensors {
    let widened = cx.cast(input, T::DTYPE)?;
    let values = widened.values::<T>();
    let write = |index: usize, buffer: &mut Buffer| {
        push(buffer, &values[index]);
        string(buffer)
    };
    Ok(generate(cx, input.shape(), WRITE, &write)?.into())
}

impl Kernel for AsString {
    const DEF: KernelDef = KernelDef::pure("tf.AsString", "Writes each element as text, as `printf` does.")
        .inputs(&[Input::main("input")])
        .dtypes(DTypes::NUMBERS.or(DTypes::BOOL).or(DTypes::STRING))
        .elementwise();

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let notation = match (attrs.get_or("scientific", false)?, attrs.get_or("shortest", false)?) {
            (false, false) => Notation::Fixed,
            (true, false) => Notation::Scientific,
            (false, true) => Notation::Shortest,
            (true, true) => bail!("scientific and shortest cannot both be true"),
        };
        let unless_negative = |name| attrs.get_or(name, -1_i64).map(|value| usize::try_from(value).ok());
        let precision = unless_negative("precision")?;
        let width = unless_negative("width")?.unwrap_or(0);
        if let Some(precision) = precision {
            ensure!(precision <= MAX_PRECISION, "precision is {precision}, but must be at most {MAX_PRECISION}");
        }
        Ok(Self { notation, precision, width, flag: attrs.choice("fill", FLAGS, true)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let is_whole = DTypes::INTEGERS.or(DTypes::BOOL).contains(args[0].dtype());
        ensure!(
            !is_whole || (self.notation == Notation::Fixed && self.precision.is_none()),
            "precision, scientific and shortest are for floats, not for {}",
            args[0]
        );
        Ok(args[0].to_type().with_dtype(DType::String).into())
    }

    fn cpu(&self, cx: &Context<'_>, mut args: Args<'_>) -> Tensors {
        let input = &args[0];
        check_room_for_strings(input.len(), input.len().saturating_mul(self.width.max(self.precision.unwrap_or(0))))?;
        match input.dtype() {
            DType::String if self.width == 0 => Ok(args.take(0).into()),
            DType::String => map(cx, input, WRITE, |text, buffer| {
                self.push_field(buffer, "", text, false);
                string(buffer)
            }),
            DType::Bool => {
                write_each(cx, input, |out, &value: &bool| out.extend(if value { "true" } else { "false" }.bytes()))
            }
            dtype if DTypes::SIGNED.contains(dtype) => write_each(cx, input, |out, &value: &i64| {
                self.push_integer(out, self.sign(value < 0), value.unsigned_abs())
            }),
            dtype if DTypes::INTEGERS.contains(dtype) => {
                write_each(cx, input, |out, &value| self.push_integer(out, "", value))
            }
            dtype if DTypes::FLOATS.contains(dtype) => write_each(cx, input, |out, &value| self.push_float(out, value)),
            _ => write_each(cx, input, |out, value: &Complex<f64>| {
                out.push(b'(');
                self.push_float(out, value.re);
                out.push(b',');
                self.push_float(out, value.im);
                out.push(b')');
            }),
        }
    }
}
