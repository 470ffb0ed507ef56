//! What prost lacks: a [`schema`] for the text format, and a look at the fields of an encoded message.
//!
//! Two bytes can decode to a hundred, so a server looks at the fields to learn what decoding a request would take.

pub mod schema;
pub mod signature_def;

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

pub struct Field<'a> {
    pub tag: u32,
    /// The encoded value, without its length.
    pub value: &'a [u8],
}

/// The fields at the top of `message`. They end where it is malformed, as decoding would.
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Field<'_>> {
    std::iter::from_fn(move || {
        if message.is_empty() {
            return None;
        }
        let (tag, wire_type) = decode_key(&mut message).ok()?;
        let start = message;
        skip_field(wire_type, tag, &mut message, DecodeContext::default()).ok()?;
        let mut value = &start[..start.len() - message.len()];
        if wire_type == WireType::LengthDelimited {
            decode_varint(&mut value).ok()?;
        }
        Some(Field { tag, value })
    })
    .fuse()
}

impl Field<'_> {
    /// How many numbers the field holds, if they are varints.
    pub fn varint_count(&self) -> usize {
        self.value.iter().filter(|&&byte| byte < 0x80).count()
    }
}
