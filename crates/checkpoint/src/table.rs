//! The sorted string table that holds a checkpoint's keys: blocks of entries, a block that lists those, and a footer.

use std::collections::BTreeMap;
use std::io::{self, Write};

use prost::bytes::Bytes;
use prost::encoding::{decode_varint, encode_varint};

use super::checksum::{masked, matches};

pub(crate) const MAGIC: [u8; 8] = 0xDB47_7524_8B80_FB57_u64.to_le_bytes();
const FOOTER_LEN: usize = 48;
/// A key is written whole at least this often, so a block's keys take at most so many times its size.
const RESTART_INTERVAL: usize = 16;
/// A block is ended once it has this many bytes.
const BLOCK_LEN: usize = 1 << 18;
/// Snappy's longest copy is 64 bytes, and takes 3.
const MAX_SNAPPY_RATIO: usize = 22;

#[derive(Debug, thiserror::Error)]
pub(crate) enum TableError {
    #[error("the file is truncated, or is not the index of a checkpoint")]
    Footer,
    #[error("the index is damaged in the block at byte {0}")]
    Block(usize),
    #[error("the block at byte {0} has a wrong checksum, so the index is damaged")]
    Checksum(usize),
    #[error("the block at byte {0} is compressed by the unknown method {1}")]
    Compression(usize, u8),
}

pub(crate) type Entries = Vec<(Vec<u8>, Bytes)>;

/// Where a block lies. A byte for the compression and a checksum follow it.
#[derive(Clone, Copy)]
pub(crate) struct Handle {
    pub offset: usize,
    pub len: usize,
}

impl Handle {
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self { offset: take_size(bytes)?, len: take_size(bytes)? })
    }

    fn encoded(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        [self.offset, self.len].into_iter().for_each(|size| encode_varint(size as u64, &mut bytes));
        bytes
    }
}

pub(crate) fn take_size(bytes: &mut &[u8]) -> Option<usize> {
    decode_varint(bytes).ok()?.try_into().ok()
}

/// Every key with its value.
pub(crate) fn read(file: &Bytes) -> Result<Entries, TableError> {
    let mut entries = Vec::new();
    for handle in data_blocks(file)? {
        entries.extend(block(file, handle)?);
    }
    Ok(entries)
}

pub(crate) fn data_blocks(file: &Bytes) -> Result<Vec<Handle>, TableError> {
    let footer = file.last_chunk::<FOOTER_LEN>().and_then(|footer| footer.strip_suffix(&MAGIC));
    // The first handle is that of a block which TensorFlow leaves empty.
    let listing = footer.and_then(|mut footer| Handle::take(&mut footer).and(Handle::take(&mut footer)));
    let listing = listing.ok_or(TableError::Footer)?;
    let mut end = 0;
    let next = |(_, value): &(Vec<u8>, Bytes)| {
        // Blocks that overlapped could make a small file as large as it liked.
        let handle = Handle::take(&mut &value[..]).filter(|handle| handle.offset >= end)?;
        end = handle.offset.checked_add(handle.len)?;
        Some(handle)
    };
    block(file, listing)?.iter().map(next).collect::<Option<_>>().ok_or(TableError::Block(listing.offset))
}

fn block(file: &Bytes, Handle { offset, len }: Handle) -> Result<Entries, TableError> {
    let parts = file.get(offset..).and_then(|rest| rest.split_at_checked(len.checked_add(1)?));
    let (checked, rest) = parts.ok_or(TableError::Block(offset))?;
    let stated = u32::from_le_bytes(*rest.first_chunk().ok_or(TableError::Block(offset))?);
    if !matches(crc32c::crc32c(checked), stated) {
        return Err(TableError::Checksum(offset));
    }
    let content = match checked[len] {
        0 => Some(file.slice_ref(&checked[..len])),
        1 => decompress(&checked[..len]),
        method => return Err(TableError::Compression(offset, method)),
    };
    content.as_ref().and_then(entries).ok_or(TableError::Block(offset))
}

fn decompress(compressed: &[u8]) -> Option<Bytes> {
    snap::raw::decompress_len(compressed).ok().filter(|len| len / MAX_SNAPPY_RATIO <= compressed.len())?;
    snap::raw::Decoder::new().decompress_vec(compressed).ok().map(Bytes::from)
}

/// Each key is written as what it adds to a prefix of the last. The block ends with offsets for searching it.
fn entries(block: &Bytes) -> Option<Entries> {
    let (rest, &restarts) = block.split_last_chunk()?;
    let mut rest = &rest[..rest.len().checked_sub((u32::from_le_bytes(restarts) as usize).checked_mul(4)?)?];
    let mut entries = Vec::new();
    let mut key = Vec::new();
    let mut budget = block.len().saturating_mul(RESTART_INTERVAL);
    while !rest.is_empty() {
        let shared = take_size(&mut rest)?;
        let added = take_size(&mut rest)?;
        let value_len = take_size(&mut rest)?;
        key.get(..shared)?;
        key.truncate(shared);
        key.extend(rest.split_off(..added)?);
        budget = budget.checked_sub(key.len())?;
        entries.push((key.clone(), block.slice_ref(rest.split_off(..value_len)?)));
    }
    Some(entries)
}

/// Writes a table, without compression.
pub(crate) fn write(entries: &BTreeMap<Vec<u8>, Vec<u8>>, out: &mut dyn Write) -> io::Result<()> {
    let mut offset = 0;
    let mut listing = BlockWriter::default();
    let mut block = BlockWriter::default();
    for (index, (key, value)) in entries.iter().enumerate() {
        block.add(key, value)?;
        if block.bytes.len() >= BLOCK_LEN || index + 1 == entries.len() {
            listing.add(key, &std::mem::take(&mut block).finish(&mut offset, out)?.encoded())?;
        }
    }
    let mut footer = BlockWriter::default().finish(&mut offset, out)?.encoded();
    footer.extend(listing.finish(&mut offset, out)?.encoded());
    footer.resize(FOOTER_LEN - MAGIC.len(), 0);
    out.write_all(&[&footer[..], &MAGIC].concat())
}

/// A block in which every key is written whole, and so is a point from which a reader can search.
#[derive(Default)]
struct BlockWriter {
    bytes: Vec<u8>,
    restarts: Vec<u32>,
}

impl BlockWriter {
    fn add(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        let too_large = |_| io::Error::other("an entry has more than 4 GiB");
        self.restarts.push(self.bytes.len().try_into().map_err(too_large)?);
        for size in [0, key.len(), value.len()] {
            encode_varint(u32::try_from(size).map_err(too_large)?.into(), &mut self.bytes);
        }
        self.bytes.extend(key);
        self.bytes.extend(value);
        Ok(())
    }

    /// Writes the block at `offset`, and moves that past it.
    fn finish(mut self, offset: &mut usize, out: &mut dyn Write) -> io::Result<Handle> {
        if self.restarts.is_empty() {
            self.restarts.push(0);
        }
        let count = self.restarts.len() as u32;
        self.bytes.extend(self.restarts.iter().chain([&count]).flat_map(|number| number.to_le_bytes()));
        let handle = Handle { offset: *offset, len: self.bytes.len() };
        const UNCOMPRESSED: u8 = 0;
        self.bytes.push(UNCOMPRESSED);
        self.bytes.extend(masked(crc32c::crc32c(&self.bytes)).to_le_bytes());
        *offset += self.bytes.len();
        out.write_all(&self.bytes).map(|()| handle)
    }
}
