//! The `.crt` file: verified IR, with its weights laid out to be mapped. `docs/crt-format.md` is its specification.

mod read;
mod schema;
mod write;

pub use read::read;
pub use write::write;

/// As in PNG, the odd bytes show when a transfer has treated the file as text.
const MAGIC: [u8; 8] = *b"\x89CRT\r\n\x1a\n";
const VERSION: u32 = 1;
const HEADER_LEN: usize = 32;
/// Each blob starts on a multiple of this, counted from the start of the file.
const ALIGNMENT: usize = 64;

/// Whether a file that starts so is meant to be one, even if it is damaged.
pub fn is_compiled(start: &[u8]) -> bool {
    start.starts_with(&MAGIC[..4])
}

/// Covers the header's other fields, and the metadata.
fn checksum(header: &[u8], metadata: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    [&header[..12], &header[16..HEADER_LEN], metadata].iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}
