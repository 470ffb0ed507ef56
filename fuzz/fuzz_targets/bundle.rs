//! The checkpoint reader, which ignores checksums under a fuzzer. The input is an index and then its only shard.
#![no_main]

/// The last bytes of an index.
const MAGIC: [u8; 8] = 0xDB47_7524_8B80_FB57_u64.to_le_bytes();

libfuzzer_sys::fuzz_target!(|files: &[u8]| {
    let magic = files.windows(MAGIC.len()).position(|window| window == MAGIC);
    let (index, shard) = files.split_at(magic.map_or(files.len(), |start| start + MAGIC.len()));
    chainrt::read_bundle(index, shard);
});
