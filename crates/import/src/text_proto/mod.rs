//! `.pbtxt` files: from the text format of protocol buffers to the wire format, which is then read as a `.pb` is.
//!
//! The names of fields come from the same declarations as the prost structs, through [`chainrt_core::messages`].
//! `prost-reflect` would not do in place of this reader. It refuses unknown fields, so it needs all of TensorFlow's
//! messages and refuses the files of a later TensorFlow; and it recurses without a limit on nesting.

mod reader;
mod scalars;
mod settings;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use chainrt_core::error::{Diagnostic, Error};
use chainrt_core::protobuf::schema::HasSchema;
use chainrt_core::tensor::proto::TensorProto;
use chainrt_dialect::Position;
use chainrt_dialect::diagnostic::Excerpt;
use chainrt_syntax::encoding;
use prost::bytes::Bytes;

use super::error::Imported;
use reader::Fault;
pub use scalars::data_type_name;
pub use settings::SettingsFile;

/// Encodes a file that holds a `T`, without the fields that `T` does not declare. `name` is the file's, for diagnostics.
pub(super) fn to_binary<T: HasSchema>(name: &str, text: &[u8]) -> Imported<Bytes> {
    let text = text_of(name, text)?;
    Ok(reader::read(&text, T::schema(), None).map(Bytes::from).map_err(|fault| located(name, &text, fault))?)
}

fn text_of<'a>(name: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Error> {
    if let Some(message) = encoding::foreign_format(bytes) {
        return Err(located(name, "", Fault { offset: 0, message: message.to_owned() }));
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    Ok(str::from_utf8(bytes).map_or_else(|_| Cow::Owned(encoding::escape_invalid(bytes, "\\x")), Cow::Borrowed))
}

/// Encodes a `TensorProto` that is not a file of its own.
pub(super) fn tensor_to_binary(text: &[u8]) -> Option<Vec<u8>> {
    reader::read(str::from_utf8(text).ok()?, TensorProto::schema(), None).ok()
}

fn located(name: &str, text: &str, Fault { offset, message }: Fault) -> Error {
    let before = &text.as_bytes()[..offset];
    let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
    let from_one = |count: usize| u32::try_from(count + 1).unwrap_or(u32::MAX);
    let position =
        Position { line: from_one(memchr::memchr_iter(b'\n', before).count()), column: from_one(offset - line_start) };
    let mut diagnostic = Diagnostic::error(name, position, message);
    diagnostic.set_excerpts(&|position| Excerpt::of(text[line_start..].lines().next()?, position.column));
    Error::Program(diagnostic.into())
}
