//! Telling TensorFlow's text from a program of the runtime's dialects, without parsing it.

use chainrt_dialect::ops;
use chainrt_syntax::{quoted_length, trivia_length};

/// Whether the text is MLIR that uses TensorFlow's dialects and none of the runtime's. Comments and strings, other
/// than the names of ops, do not count.
pub fn is_tf_dialect(text: &[u8]) -> bool {
    let mut rest = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    rest = &rest[trivia_length(rest)..];
    if !["module", "func", "\"builtin.", "\"func.", "#", "!"].iter().any(|start| rest.starts_with(start.as_bytes())) {
        return false;
    }
    let mut is_tensorflow = false;
    while let Some(&first) = rest.first() {
        let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'%' | b'@');
        let length = if first == b'"' { quoted_length(rest) } else { rest.iter().take_while(is_in_name).count() };
        let (token, after) = rest.split_at(length.max(1));
        rest = &after[trivia_length(after)..];
        let name = match token {
            [b'"', name @ ..] if rest.starts_with(b"(") && !rest.starts_with(b"(#") && !rest.starts_with(b"(\"") => {
                name
            }
            [b'"', ..] => continue,
            name => name,
        };
        let dialect = memchr::memchr(b'.', name).and_then(|dot| str::from_utf8(&name[..dot]).ok());
        match dialect.unwrap_or_default() {
            "tf_device" | "tf_executor" | "tf_saved_model" => is_tensorflow = true,
            "tf" => is_tensorflow |= first == b'"' || name == b"tf.versions",
            "builtin" | "func" => {}
            dialect if ops::is_known_dialect(dialect) => return false,
            _ => {}
        }
    }
    is_tensorflow
}
