//! TFRecord files: each record is its length, a checksum of that, its bytes, and a checksum of those.

use std::io::{self, BufRead, Read};

use crate::checksum::matches;

/// The records of a file. They end after the first error.
pub fn records(mut file: impl BufRead) -> impl Iterator<Item = io::Result<Vec<u8>>> {
    let mut has_failed = false;
    std::iter::from_fn(move || {
        let next = if has_failed { None } else { next_record(&mut file).transpose() };
        has_failed |= matches!(next, Some(Err(_)));
        next
    })
}

fn next_record(file: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    if file.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let length = checked(file, size_of::<u64>() as u64)?;
    checked(file, u64::from_le_bytes(length.try_into().expect("so many bytes were read"))).map(Some)
}

/// Reads `len` bytes and their checksum. Memory grows with what is there, whatever `len` claims.
fn checked(file: &mut impl Read, len: u64) -> io::Result<Vec<u8>> {
    let damaged = |why| Err(io::Error::new(io::ErrorKind::InvalidData, why));
    let with_checksum = len.saturating_add(size_of::<u32>() as u64);
    let mut bytes = Vec::new();
    if file.take(with_checksum).read_to_end(&mut bytes)? as u64 != with_checksum {
        return damaged("the file ends within it");
    }
    let (data, &checksum) = bytes.split_last_chunk().expect("a checksum was read");
    if !matches(crc32c::crc32c(data), u32::from_le_bytes(checksum)) {
        return damaged("its checksum is wrong, so the file is damaged, compressed, or no TFRecord file");
    }
    bytes.truncate(data.len());
    Ok(bytes)
}
