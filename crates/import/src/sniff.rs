//! Telling a model's text from a program of the runtime's dialects, without parsing it.

use chainrt_dialect::ops;
use chainrt_syntax::{quoted_length, trivia_length};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ModelDialect {
    StableHlo,
    /// Such text may hold StableHLO too.
    TensorFlow,
}

/// Whether the text is MLIR that uses TensorFlow's dialects or StableHLO, and none of the runtime's.
pub fn is_model_text(text: &[u8]) -> bool {
    dialect_of(text).is_some()
}

/// Whether the text is StableHLO, with none of TensorFlow's dialects or the runtime's.
pub fn is_stablehlo_text(text: &[u8]) -> bool {
    dialect_of(text) == Some(ModelDialect::StableHlo)
}

/// Comments and strings, other than the names of ops, do not count.
pub(crate) fn dialect_of(text: &[u8]) -> Option<ModelDialect> {
    let mut rest = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    rest = &rest[trivia_length(rest)..];
    if !["module", "func", "\"builtin.", "\"func.", "#", "!"].iter().any(|start| rest.starts_with(start.as_bytes())) {
        return None;
    }
    let mut found = None;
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
            "tf_device" | "tf_executor" | "tf_saved_model" => found = Some(ModelDialect::TensorFlow),
            "tf" if first == b'"' || name == b"tf.versions" => found = Some(ModelDialect::TensorFlow),
            "stablehlo" | "chlo" | "vhlo" | "jax" => found = found.max(Some(ModelDialect::StableHlo)),
            "builtin" | "func" | "tf" => {}
            dialect if ops::is_known_dialect(dialect) => return None,
            _ => {}
        }
    }
    found
}
