//! Files that are not clean UTF-8.

use std::fmt::Write as _;

/// What to tell someone whose file is recognisably not UTF-8 text.
pub fn foreign_format(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, ..] => {
            Some("the file is UTF-16 text; save it as UTF-8")
        }
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Some("the file is a NumPy array, not a program"),
        [b'P', b'K', 3, 4, ..] => Some("the file is a zip or .npz archive, not a program"),
        [0x0B, 0xEF, ..] => Some(
            "the file is BEF, the binary format of TFRT's own executor; give chainrt the MLIR text that it was \
             translated from, which `tfrt_translate --bef-to-mlir` can recover",
        ),
        [0x1F, 0x8B, ..] => Some("the file is compressed with gzip; unpack it first"),
        _ => None,
    }
}

/// Writes each byte that is not UTF-8 in hexadecimal after `prefix`.
/// Inside a string the escape means the same byte, in a comment it is harmless, and elsewhere both are errors.
pub fn escape_invalid(bytes: &[u8], prefix: &str) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "{prefix}{byte:02X}");
        }
    }
    text
}
