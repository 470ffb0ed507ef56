//! Numbers, bools, dtypes and strings.

use std::ops::RangeInclusive;

use chainrt_core::protobuf::schema::{Field, Kind};
use chainrt_core::tensor::DType;
use prost::encoding::{double, float, sint64, uint64};

/// The values of `DataType` that no tensor here can have. A graph may still hold them where nothing reaches.
const OTHER_DTYPES: [(&str, i32); 10] = [
    ("INVALID", 0),
    ("FLOAT8_E5M2", 24),
    ("FLOAT8_E4M3FN", 25),
    ("FLOAT8_E4M3FNUZ", 26),
    ("FLOAT8_E4M3B11FNUZ", 27),
    ("FLOAT8_E5M2FNUZ", 28),
    ("INT4", 29),
    ("UINT4", 30),
    ("INT2", 31),
    ("UINT2", 32),
];

/// What an error says was expected for a field of this kind.
pub(super) fn describe(kind: Kind) -> &'static str {
    match kind {
        Kind::Int32 => "an integer of 32 bits",
        Kind::Int64 | Kind::SInt64 => "an integer of 64 bits",
        Kind::UInt32 => "an unsigned integer of 32 bits",
        Kind::UInt64 => "an unsigned integer of 64 bits",
        Kind::Bool => "true or false",
        Kind::Float | Kind::Double => "a number",
        Kind::DataType => "a dtype such as DT_FLOAT",
        Kind::Enum(_) => "one of its enumeration's names",
        Kind::Text => "a string of UTF-8",
        Kind::Bytes => "a string",
        Kind::Message(_) => "'{'",
    }
}

/// Appends the field with `word` as its value, if it can have that value.
pub(super) fn encode_word(field: &Field, word: &str, out: &mut Vec<u8>) -> Option<()> {
    // Space, and even comments, may follow a minus.
    let is_negative = word.starts_with('-');
    let magnitude = if is_negative { word[1..].rsplit(char::is_whitespace).next()? } else { word };
    let within = |range: RangeInclusive<i128>| {
        let value = i128::from(unsigned(magnitude)?);
        Some(if is_negative { -value } else { value }).filter(|value| range.contains(value))
    };
    let int32 = || within(i32::MIN.into()..=i32::MAX.into());
    let real = || real(magnitude).map(|value| if is_negative { -value } else { value });
    let integer = match field.kind {
        Kind::Int32 => int32()?,
        Kind::Int64 => within(i64::MIN.into()..=i64::MAX.into())?,
        Kind::UInt32 => within(0..=u32::MAX.into())?,
        Kind::UInt64 => within(0..=u64::MAX.into())?,
        Kind::Bool if matches!(word, "true" | "True" | "t") => 1,
        Kind::Bool if matches!(word, "false" | "False" | "f") => 0,
        Kind::Bool => within(0..=1)?,
        Kind::DataType => data_type(word).map(i128::from).or_else(int32)?,
        Kind::Enum(names) => {
            names.iter().find(|(name, _)| *name == word).map(|&(_, number)| number.into()).or_else(int32)?
        }
        Kind::SInt64 => {
            return within(i64::MIN.into()..=i64::MAX.into())
                .map(|value| sint64::encode(field.tag, &(value as i64), out));
        }
        Kind::Float => return real().map(|value| float::encode(field.tag, &(value as f32), out)),
        Kind::Double => return real().map(|value| double::encode(field.tag, &value, out)),
        Kind::Text | Kind::Bytes | Kind::Message(_) => return None,
    };
    uint64::encode(field.tag, &(integer as u64), out);
    Some(())
}

fn unsigned(digits: &str) -> Option<u64> {
    match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16).ok(),
        [b'0', _, ..] => u64::from_str_radix(digits, 8).ok(),
        _ => digits.parse().ok(),
    }
}

fn real(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| text.strip_suffix(['f', 'F'])?.parse().ok())
}

/// The name of a value of `DataType`, such as `DT_FLOAT`.
pub fn data_type_name(number: i32) -> Option<String> {
    let (plain, suffix) = if number > 100 { (number - 100, "_REF") } else { (number, "") };
    let other = || OTHER_DTYPES.iter().find(|other| other.1 == plain).map(|other| other.0);
    let name = DType::from_number(plain).map(DType::tensorflow_name).or_else(other)?;
    Some(format!("DT_{}{suffix}", name.to_uppercase()))
}

fn data_type(word: &str) -> Option<i32> {
    let name = word.strip_prefix("DT_")?;
    let (name, offset) = name.strip_suffix("_REF").map_or((name, 0), |name| (name, 100));
    let is_named = |&number: &i32| {
        DType::from_number(number).is_some_and(|dtype| dtype.tensorflow_name().eq_ignore_ascii_case(name))
    };
    let other = || OTHER_DTYPES.iter().find(|other| other.0 == name).map(|other| other.1);
    Some((1..100).find(is_named).or_else(other)? + offset)
}

/// Appends the bytes of the literal whose opening quote starts `text`, and gives its length. An error has its offset.
pub(super) fn unquote(text: &[u8], out: &mut Vec<u8>) -> Result<usize, (usize, &'static str)> {
    let quote = text[0];
    let mut rest = &text[1..];
    loop {
        let offset = text.len() - rest.len();
        match rest.split_off_first() {
            Some(&byte) if byte == quote => return Ok(offset + 1),
            None | Some(b'\n') => return Err((0, "the string is not closed on its line")),
            Some(b'\\') => unescape(&mut rest, out).ok_or((offset, "the escape is not valid"))?,
            Some(&byte) => out.push(byte),
        }
    }
}

/// `rest` starts after the backslash.
fn unescape(rest: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    if let Some(byte) = digits(rest, 8, 1..=3) {
        out.push(byte.try_into().ok()?);
        return Some(());
    }
    let byte = match *rest.split_off_first()? {
        b'a' => 7,
        b'b' => 8,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 11,
        b'f' => 12,
        b'r' => b'\r',
        byte @ (b'\\' | b'\'' | b'"' | b'?') => byte,
        b'x' | b'X' => digits(rest, 16, 1..=2)? as u8,
        letter @ (b'u' | b'U') => {
            let mut code = digits(rest, 16, if letter == b'u' { 4..=4 } else { 8..=8 })?;
            if (0xD800..0xDC00).contains(&code) {
                *rest = rest.strip_prefix(b"\\u")?;
                code = char::decode_utf16([code as u16, digits(rest, 16, 4..=4)? as u16]).next()?.ok()?.into();
            }
            out.extend(char::from_u32(code)?.encode_utf8(&mut [0; 4]).bytes());
            return Some(());
        }
        _ => return None,
    };
    out.push(byte);
    Some(())
}

/// Takes as many as there are, within `count`.
fn digits(rest: &mut &[u8], radix: u32, count: RangeInclusive<usize>) -> Option<u32> {
    let values = rest.iter().take(*count.end()).map_while(|&byte| char::from(byte).to_digit(radix));
    let (taken, number) = values.fold((0, 0), |(taken, number), digit| (taken + 1, number * radix + digit));
    *rest = &rest[taken..];
    count.contains(&taken).then_some(number)
}
