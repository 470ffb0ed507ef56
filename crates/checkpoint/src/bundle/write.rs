//! Writing a bundle, and merging several into one.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry as Slot;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use chainrt_core::error::{Error, Result};
use chainrt_core::files::write_atomically;
use chainrt_core::tensor::{ByteString, Tensor};
use prost::Message;

use super::{Bundle, check_regular, index_path, shard_path};
use crate::checksum::{crc_of_lengths, masked};
use crate::folder::Folder;
use crate::proto::{self, Entry, Header, Version};
use crate::saved::Saved;
use crate::{slices, table};

type Index = BTreeMap<Vec<u8>, Entry>;

/// Writes a bundle of one shard.
pub(crate) fn write(folder: &Folder, prefix: &Path, saved: &Saved<'_>) -> Result<()> {
    let mut index = Index::new();
    let mut pieces = Vec::new();
    let mut offset = 0;
    for (&name, variable) in &saved.0 {
        let dtype = variable.dtype.number();
        if !variable.is_whole() {
            let slices = variable.parts.iter().map(|(slice, _)| slice.clone()).collect();
            index
                .insert(name.into(), Entry { dtype, shape: proto::shape(&variable.shape), slices, ..Entry::default() });
        }
        for (slice, tensor) in &variable.parts {
            let key = if variable.is_whole() { name.into() } else { slices::key(name, slice) };
            let (bytes, crc32c) = stored_form(tensor);
            let size = bytes.len() as u64;
            index.insert(
                key,
                Entry { dtype, shape: proto::shape(tensor.shape()), offset, size, crc32c, ..Entry::default() },
            );
            offset += size;
            pieces.push(bytes);
        }
    }
    let shard = folder.writable(shard_path(prefix, 0, 1))?;
    write_index(folder, prefix, &index, 1, || {
        write_atomically(&shard, |out| pieces.iter().try_for_each(|bytes| out.write_all(bytes)))
    })
}

/// A tensor's bytes in a shard, and their checksum.
fn stored_form(tensor: &Tensor) -> (Cow<'_, [u8]>, u32) {
    let Some(strings) = tensor.as_slice::<ByteString>() else {
        return (tensor.bytes().into(), masked(crc32c::crc32c(tensor.bytes())));
    };
    let mut bytes = Vec::new();
    strings.iter().for_each(|string| prost::encoding::encode_varint(string.len() as u64, &mut bytes));
    let after_lengths = bytes.len();
    let of_lengths = crc_of_lengths(strings.iter().map(|string| string.len()));
    bytes.extend(masked(of_lengths).to_le_bytes());
    strings.iter().for_each(|string| bytes.extend_from_slice(string));
    let checksum = masked(crc32c::crc32c_append(of_lengths, &bytes[after_lengths..]));
    (bytes.into(), checksum)
}

/// The index is written out before `place_shards` runs, and takes its place after that. So a full disk spoils no
/// earlier checkpoint of this prefix.
fn write_index(
    folder: &Folder,
    prefix: &Path,
    index: &Index,
    shard_count: i32,
    place_shards: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let header = Header { num_shards: shard_count, endianness: 0, version: Some(Version::CURRENT) };
    let mut entries: BTreeMap<_, _> = index.iter().map(|(key, entry)| (key.clone(), entry.encode_to_vec())).collect();
    entries.insert(Vec::new(), header.encode_to_vec());
    let mut placed = Ok(());
    let written = write_atomically(folder.writable(index_path(prefix))?, |out| {
        table::write(&entries, out)?;
        out.flush()?;
        placed = place_shards();
        if placed.is_ok() { Ok(()) } else { Err(io::ErrorKind::Other.into()) }
    });
    placed.and(written)
}

/// Makes one bundle of those at `sources`, whose shards are moved and whose indexes are removed.
pub(crate) fn merge(folder: &Folder, sources: &[PathBuf], prefix: &Path) -> Result<()> {
    let mut index = Index::new();
    let mut shards = Vec::new();
    for (position, source) in sources.iter().enumerate() {
        if sources[..position].contains(source) || (source == prefix && sources.len() > 1) {
            return Err(Error::Invalid(format!("the checkpoint {} is named twice", source.display())));
        }
        let bundle = Bundle::open(source)?;
        add_entries(&mut index, &bundle, shards.len() as i32)?;
        for shard in 0..bundle.shard_count {
            let path = shard_path(source, shard, bundle.shard_count);
            check_regular(&path)?;
            shards.push(folder.writable(path)?);
        }
    }
    let count = shards.len() as i32;
    let targets =
        (0..count).map(|shard| folder.writable(shard_path(prefix, shard, count))).collect::<Result<Vec<_>>>()?;
    write_index(folder, prefix, &index, count, || {
        shards.iter().zip(&targets).try_for_each(|(from, to)| fs::rename(from, to).map_err(Error::writing(to)))
    })?;
    for old in sources.iter().filter(|&source| source != prefix).map(|source| index_path(source)) {
        fs::remove_file(folder.writable(old.clone())?).map_err(Error::writing(&old))?;
    }
    Ok(())
}

/// Adds the entries of `bundle`, whose shards are numbered from `first_shard` on in the merged one.
fn add_entries(index: &mut Index, bundle: &Bundle, first_shard: i32) -> Result<()> {
    for (key, encoded) in &bundle.entries {
        let name = String::from_utf8_lossy(key);
        let entry = Entry::decode(encoded.clone()).ok();
        let entry = entry.filter(|entry| !entry.slices.is_empty() || (0..bundle.shard_count).contains(&entry.shard_id));
        let mut entry = entry.ok_or_else(|| bundle.bad_entry(&name, "has a damaged entry"))?;
        match index.entry(key.clone()) {
            Slot::Vacant(slot) => {
                entry.shard_id = if entry.slices.is_empty() { entry.shard_id + first_shard } else { 0 };
                slot.insert(entry);
            }
            Slot::Occupied(mut slot) => {
                let merged = slot.get_mut();
                let are_sliced = !merged.slices.is_empty() && !entry.slices.is_empty();
                if !are_sliced || merged.dtype != entry.dtype || merged.shape != entry.shape {
                    return Err(bundle.bad_entry(&name, "is also in another of the checkpoints that are merged"));
                }
                merged.slices.extend(entry.slices);
            }
        }
    }
    Ok(())
}
