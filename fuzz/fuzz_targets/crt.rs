//! The `.crt` reader. The header's length and checksum are put right, so that mutations reach the decoder.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let mut file = file.to_vec();
    let len = file.len() as u64;
    if let Some((header, rest)) = file.split_at_mut_checked(32) {
        let metadata_len = u64::from_le_bytes(header[16..24].try_into().unwrap()).min(rest.len() as u64);
        header[..12].copy_from_slice(b"\x89CRT\r\n\x1a\n\x01\0\0\0");
        header[16..].copy_from_slice(&[metadata_len.to_le_bytes(), len.to_le_bytes()].concat());
        let checksum = crc32fast::hash(&[&header[..12], &header[16..], &rest[..metadata_len as usize]].concat());
        header[12..16].copy_from_slice(&checksum.to_le_bytes());
    }
    match chainrt_fuzz::parse(&file) {
        Ok(module) => chainrt_fuzz::exercise(module),
        Err(error) => drop(error.to_string()),
    }
});
