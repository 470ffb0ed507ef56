//! The sorted string table that is a bundle's index: blocks of entries, a block that lists those, and a footer.

use prost::bytes::Bytes;
use prost::encoding::decode_varint;

use super::checksum::matches;

const MAGIC: [u8; 8] = 0xDB47_7524_8B80_FB57_u64.to_le_bytes();
const FOOTER_LEN: usize = 48;
/// A key is written whole at least this often, so a block's keys take at most so many times its size.
const RESTART_INTERVAL: usize = 16;
/// Snappy's longest copy is 64 bytes, and takes 3.
const MAX_SNAPPY_RATIO: usize = 22;

#[derive(Debug, thiserror::Error)]
pub(super) enum TableError {
    #[error("the file is truncated, or is not the index of a checkpoint")]
    Footer,
    #[error("the index is damaged in the block at byte {0}")]
    Block(usize),
    #[error("the block at byte {0} has a wrong checksum, so the index is damaged")]
    Checksum(usize),
    #[error("the block at byte {0} is compressed by the unknown method {1}")]
    Compression(usize, u8),
}

pub(super) type Entries = Vec<(Vec<u8>, Bytes)>;

/// Where a block lies. A byte for the compression and a checksum follow it.
#[derive(Clone, Copy)]
pub(super) struct Handle {
    pub offset: usize,
    pub len: usize,
}

impl Handle {
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self { offset: take_size(bytes)?, len: take_size(bytes)? })
    }
}

pub(super) fn take_size(bytes: &mut &[u8]) -> Option<usize> {
    decode_varint(bytes).ok()?.try_into().ok()
}

/// Every key with its value.
pub(super) fn read(file: &Bytes) -> Result<Entries, TableError> {
    let mut entries = Vec::new();
    for handle in data_blocks(file)? {
        entries.extend(block(file, handle)?);
    }
    Ok(entries)
}

pub(super) fn data_blocks(file: &Bytes) -> Result<Vec<Handle>, TableError> {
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
