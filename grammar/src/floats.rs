//! Float literals, read and printed as MLIR does, in every format that it has.

use std::fmt::Write as _;

use chainrt_dialect::FloatKind;
use rustc_apfloat::ieee::{Double, Quad, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

/// The bits of a literal: a decimal with a point, or the bits themselves in hexadecimal.
pub(super) fn parse(kind: FloatKind, literal: &str) -> Result<u128, &'static str> {
    if literal.starts_with("-0x") {
        return Err("hexadecimal float literal should not have a leading minus");
    }
    if let Some(digits) = literal.strip_prefix("0x") {
        let bits = u128::from_str_radix(digits, 16).ok().filter(|bits| bits.unbounded_shr(kind.width()) == 0);
        return bits.ok_or("hexadecimal float constant out of range for type");
    }
    let unsigned = literal.strip_prefix('-').unwrap_or(literal);
    let value = literal.parse().ok().filter(|_| unsigned.starts_with(|c: char| c.is_ascii_digit()));
    match value {
        Some(value) if literal.contains('.') => Ok(encode(kind, value)),
        Some(_) => Err("unexpected decimal integer literal for a floating point value; add a trailing dot"),
        None => Err("expected a floating point literal"),
    }
}

/// MLIR reads every literal as a double first, and so rounds twice.
fn encode(kind: FloatKind, value: f64) -> u128 {
    let double = Double::from_bits(value.to_bits().into());
    match kind {
        FloatKind::F32 => (value as f32).to_bits().into(),
        FloatKind::F64 => value.to_bits().into(),
        FloatKind::F80 => FloatConvert::<X87DoubleExtended>::convert(double, &mut false).value.to_bits(),
        FloatKind::F128 => FloatConvert::<Quad>::convert(double, &mut false).value.to_bits(),
        _ => Narrow::of(kind).encode(value).into(),
    }
}

/// Appends a float, and says whether it had to be in hexadecimal, which needs its type beside it.
pub(super) fn push(out: &mut String, kind: FloatKind, bits: u128) -> bool {
    let reads_back = |text: &str| text.parse().is_ok_and(|value| encode(kind, value) == bits);
    let decimal = match kind {
        FloatKind::F64 => decimal(Double::from_bits(bits), Double::PRECISION, reads_back),
        // What is no double would change when read back. MLIR lets it; here it is printed in hexadecimal.
        FloatKind::F80 => wide_decimal::<X87DoubleExtended>(bits).filter(|text| reads_back(text)),
        FloatKind::F128 => wide_decimal::<Quad>(bits).filter(|text| reads_back(text)),
        _ => {
            let format = Narrow::of(kind);
            let double = Double::from_bits(format.decode(bits as u32).to_bits().into());
            decimal(double, format.mantissa as usize + 1, reads_back)
        }
    };
    let _ = match &decimal {
        Some(text) => out.write_str(text),
        None => write!(out, "0x{bits:X}"),
    };
    decimal.is_none()
}

fn wide_decimal<F: Float>(bits: u128) -> Option<String> {
    decimal(F::from_bits(bits), F::PRECISION, |text| text.parse::<F>().is_ok_and(|value| value.to_bits() == bits))
}

/// Six digits if they read back; otherwise all that `precision` bits can need, provided that they hold a point.
fn decimal<F: Float>(value: F, precision: usize, reads_back: impl Fn(&str) -> bool) -> Option<String> {
    if !value.is_finite() {
        return None;
    }
    let short = format!("{value:#width$.6}", width = 0);
    if reads_back(&short) {
        return Some(short);
    }
    Some(format!("{value:.digits$}", digits = 2 + precision * 59 / 196)).filter(|text| text.contains('.'))
}

/// How a format spends the encodings that are not ordinary numbers.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The top exponent holds the infinities and NaNs.
    Ieee,
    /// All ones is NaN.
    TopNan,
    /// Negative zero is NaN.
    ZeroNan,
    None,
}

/// A format whose every value is exactly a double.
struct Narrow {
    exponent: u32,
    mantissa: u32,
    bias: i32,
    specials: Specials,
}

impl Narrow {
    fn of(kind: FloatKind) -> Self {
        use Specials::{Ieee, None, TopNan, ZeroNan};
        let (exponent, mantissa, bias, specials) = match kind {
            FloatKind::F16 => (5, 10, 15, Ieee),
            FloatKind::BF16 => (8, 7, 127, Ieee),
            FloatKind::TF32 => (8, 10, 127, Ieee),
            FloatKind::F4E2M1FN => (2, 1, 1, None),
            FloatKind::F6E2M3FN => (2, 3, 1, None),
            FloatKind::F6E3M2FN => (3, 2, 3, None),
            FloatKind::F8E3M4 => (3, 4, 3, Ieee),
            FloatKind::F8E4M3 => (4, 3, 7, Ieee),
            FloatKind::F8E4M3FN => (4, 3, 7, TopNan),
            FloatKind::F8E4M3FNUZ => (4, 3, 8, ZeroNan),
            FloatKind::F8E4M3B11FNUZ => (4, 3, 11, ZeroNan),
            FloatKind::F8E5M2 => (5, 2, 15, Ieee),
            FloatKind::F8E5M2FNUZ => (5, 2, 16, ZeroNan),
            FloatKind::F8E8M0FNU => (8, 0, 127, TopNan),
            FloatKind::F32 => (8, 23, 127, Ieee),
            FloatKind::F64 | FloatKind::F80 | FloatKind::F128 => unreachable!("the callers handle the wide formats"),
        };
        Self { exponent, mantissa, bias, specials }
    }

    fn sign_bit(&self) -> u32 {
        1 << (self.exponent + self.mantissa)
    }

    /// The encoding after that of the largest finite number.
    fn end(&self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign_bit() - (1 << self.mantissa),
            Specials::TopNan => self.sign_bit() - 1,
            Specials::ZeroNan | Specials::None => self.sign_bit(),
        }
    }

    /// The value that an encoding without a sign would have if none were special.
    fn magnitude(&self, bits: u32) -> f64 {
        let (exponent, fraction) = ((bits >> self.mantissa) as i32, f64::from(bits & ((1 << self.mantissa) - 1)));
        let fraction = fraction / f64::from(1_u32 << self.mantissa);
        // A format without a mantissa has no zero and no subnormals.
        let significand = if exponent == 0 && self.mantissa > 0 { 2.0 * fraction } else { 1.0 + fraction };
        significand * 2_f64.powi(exponent - self.bias)
    }

    /// NaN for every encoding that is not finite.
    fn decode(&self, bits: u32) -> f64 {
        let unsigned = bits & (self.sign_bit() - 1);
        if unsigned >= self.end() || (self.specials == Specials::ZeroNan && bits == self.sign_bit()) {
            return f64::NAN;
        }
        if bits == unsigned { self.magnitude(unsigned) } else { -self.magnitude(unsigned) }
    }

    /// Rounds to the nearest, ties to even. Encodings grow with their magnitudes, so bisection finds it.
    fn encode(&self, value: f64) -> u32 {
        let (mut below, mut above) = (0, self.end());
        while above - below > 1 {
            let middle = below + (above - below) / 2;
            if self.magnitude(middle) <= value.abs() { below = middle } else { above = middle }
        }
        let midpoint = (self.magnitude(below) + self.magnitude(above)) / 2.0;
        let rounds_up = value.abs() > midpoint || (value.abs() == midpoint && (below % 2 == 1 || self.mantissa == 0));
        let nearest = if rounds_up { above } else { below };
        let sign = if value.is_sign_negative() && self.mantissa > 0 { self.sign_bit() } else { 0 };
        match self.specials {
            Specials::None => sign | nearest.min(self.end() - 1),
            Specials::ZeroNan if nearest == 0 => 0,
            _ => sign | nearest,
        }
    }
}
