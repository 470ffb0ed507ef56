//! The second format of checkpoints: an index, `PREFIX.index`, of the tensors in the shards `PREFIX.data-00000-of-00002`.

#[cfg(any(test, fuzzing))]
pub mod fuzzing;
#[cfg(test)]
mod tests;
mod write;

use std::cell::RefCell;
use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use chainrt_core::error::{Error, Result};
use chainrt_core::files;
use chainrt_core::memory::mapping;
use chainrt_core::tensor::{DType, Tensor};
use chainrt_dialect::{Blob, suggest};
use foldhash::{HashMap, HashSet};
use prost::Message;
use prost::bytes::Bytes;

use crate::pieces::{self, Elements, Piece};
use crate::proto::{self, Entry, Header};
use crate::slices::{self, Window};
use crate::table;

pub(crate) use write::{merge, write};

const VERSION: i32 = 1;

/// A checkpoint that is open for reading.
pub struct Bundle {
    prefix: PathBuf,
    shard_count: i32,
    /// The encoded [`Entry`] of each key.
    entries: HashMap<Vec<u8>, Bytes>,
    /// Whether tensors may be views of the mapped shards.
    may_map: bool,
    /// The shards that have been asked for, with the bytes of those that are mapped.
    shards: RefCell<HashMap<i32, Option<Blob>>>,
    /// What has been read, by key: a tensor that is restored in many slices is checked once.
    checked: RefCell<HashMap<Vec<u8>, Elements>>,
}

/// An entry that makes sense.
struct Stored {
    key: Vec<u8>,
    dtype: DType,
    shape: Vec<usize>,
    entry: Entry,
}

impl Bundle {
    pub fn open(prefix: &Path) -> Result<Self> {
        let index = index_path(prefix);
        check_regular(&index)?;
        Self::with_index(prefix, &files::read(&index)?.into())
    }

    /// Lets tensors stay in the shards, where those can be mapped.
    pub fn may_map(self, may_map: bool) -> Self {
        Self { may_map, ..self }
    }

    fn with_index(prefix: &Path, index: &Bytes) -> Result<Self> {
        let refusal = |message: &dyn Display| Error::format(index_path(prefix), message);
        let mut entries: HashMap<_, _> = table::read(index).map_err(|error| refusal(&error))?.into_iter().collect();
        let header = entries.remove(&[][..]).and_then(|header| Header::decode(header).ok());
        let header = header.ok_or_else(|| refusal(&"the index has no header"))?;
        if header.endianness != 0 {
            return Err(refusal(&"the checkpoint is big-endian; save it again on a little-endian machine"));
        }
        if let Some(needed) = header.version.map(|version| version.min_consumer).filter(|&needed| needed > VERSION) {
            return Err(refusal(&format!("the checkpoint needs version {needed} of its format; {VERSION} is known")));
        }
        Ok(Self {
            prefix: prefix.to_owned(),
            shard_count: header.num_shards,
            entries,
            may_map: false,
            shards: Default::default(),
            checked: Default::default(),
        })
    }

    pub fn contains(&self, key: &str) -> bool {
        self.entries.contains_key(key.as_bytes())
    }

    /// The keys of whole tensors. Those of slices start with a zero.
    fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().filter(|key| !key.starts_with(&[0])).filter_map(|key| str::from_utf8(key).ok())
    }

    /// What `RestoreV2` gives for one of its `tensor_names` and `shape_and_slices`.
    pub fn tensor(&self, key: &str, slice_spec: &str) -> Result<Tensor> {
        if !self.contains(key) {
            let message = format!("the checkpoint has no variable {key:?}{}", suggest::hint(key, self.names()));
            return Err(Error::format(index_path(&self.prefix), message));
        }
        let whole = self.stored(key, key.into())?;
        let dtype = whole.dtype;
        let wanted = Window::wanted(key, &whole.shape, slice_spec, &index_path(&self.prefix))?;
        let mut parts = self.parts(key, whole)?;
        parts.retain(|(window, _)| window.intersection(&wanted).len() > 0);
        self.check_apart(key, &parts)?;
        let piece = |(window, stored)| Ok(Piece { window, elements: self.elements(key, stored)? });
        let pieces = parts.into_iter().map(piece).collect::<Result<Vec<_>>>()?;
        let tensor = pieces::assemble(dtype, &wanted, &pieces).map_err(|error| self.bad_entry(key, error))?;
        tensor.mark_as_weight();
        Ok(tensor)
    }

    fn bad_entry(&self, name: &str, fault: impl Display) -> Error {
        Error::format(index_path(&self.prefix), format!("the variable {name:?} {fault}"))
    }

    /// The entry of the variable `name`, or of a slice of it.
    fn stored(&self, name: &str, key: Vec<u8>) -> Result<Stored> {
        let bytes = self.entries.get(&key).ok_or_else(|| self.bad_entry(name, "lacks one of its slices"))?;
        let entry = Entry::decode(bytes.clone()).map_err(|_| self.bad_entry(name, "has a damaged entry"))?;
        let dtype = match DType::from_number(entry.dtype) {
            Some(dtype) if dtype.size().is_some() || dtype == DType::String => dtype,
            Some(dtype) => return Err(self.bad_entry(name, format!("is a {dtype}, which cannot be restored"))),
            None => return Err(self.bad_entry(name, format!("has the unsupported dtype {}", entry.dtype))),
        };
        let shape = proto::sizes(entry.shape.as_ref());
        Ok(Stored { key, dtype, shape: shape.ok_or_else(|| self.bad_entry(name, "has an impossible shape"))?, entry })
    }

    /// The entries that hold a variable's data, each with its place in the whole.
    fn parts(&self, name: &str, whole: Stored) -> Result<Vec<(Window, Stored)>> {
        if whole.entry.slices.is_empty() {
            return Ok(vec![(Window::whole(&whole.shape), whole)]);
        }
        let mut keys = HashSet::default();
        let part = |slice| {
            let stored = self.stored(name, slices::key(name, slice))?;
            if !keys.insert(stored.key.clone()) {
                return Err(self.bad_entry(name, "lists a slice twice"));
            }
            match Window::of(slice, &whole.shape) {
                Some(window) if window.shape() == stored.shape && stored.dtype == whole.dtype => Ok((window, stored)),
                _ => Err(self.bad_entry(name, "has a slice that does not fit it")),
            }
        };
        whole.entry.slices.iter().map(part).collect()
    }

    /// Slices that shared their data could make a small file as large as it liked.
    fn check_apart(&self, name: &str, parts: &[(Window, Stored)]) -> Result<()> {
        let mut places: Vec<_> =
            parts.iter().map(|(_, Stored { entry, .. })| (entry.shard_id, entry.offset, entry.size)).collect();
        places.sort_unstable();
        if places.is_sorted_by(|a, b| a.0 != b.0 || a.2 <= b.1 - a.1) {
            return Ok(());
        }
        Err(self.bad_entry(name, "has slices that share their data"))
    }

    fn elements(&self, name: &str, Stored { key, dtype, shape, entry }: Stored) -> Result<Elements> {
        if let Some(elements) = self.checked.borrow().get(&key) {
            return Ok(elements.clone());
        }
        if !(0..self.shard_count).contains(&entry.shard_id) {
            return Err(self.bad_entry(name, format!("is in shard {} of {}", entry.shard_id, self.shard_count)));
        }
        let path = shard_path(&self.prefix, entry.shard_id, self.shard_count);
        let data = self.data(name, &entry, &path)?;
        let elements = Elements::check(dtype, shape.iter().product(), data, entry.crc32c)
            .map_err(|error| Error::format(path, format!("the variable {name:?} {error}")))?;
        self.checked.borrow_mut().insert(key, elements.clone());
        Ok(elements)
    }

    /// The bytes of an entry, which later writes to its shard do not change.
    fn data(&self, name: &str, entry: &Entry, path: &Path) -> Result<Blob> {
        let end = entry.offset.saturating_add(entry.size);
        let truncated = |len: u64| {
            let message = format!("the file is truncated: it has {len} bytes, but the variable {name:?} ends at {end}");
            Error::format(path.to_owned(), message)
        };
        let map = || if self.may_map { mapping::map(path) } else { None };
        if let Some(shard) = self.shards.borrow_mut().entry(entry.shard_id).or_insert_with(map) {
            let part = usize::try_from(end).ok().and_then(|end| shard.part(entry.offset as usize..end));
            return part.ok_or_else(|| truncated(shard.len() as u64));
        }
        let len = check_regular(path)?.len();
        let size = usize::try_from(entry.size).ok().filter(|_| end <= len).ok_or_else(|| truncated(len))?;
        let copy = File::open(path).and_then(|file| mapping::copy_part(&file, entry.offset, size));
        copy.map_err(Error::reading(path))
    }
}

fn suffixed(prefix: &Path, suffix: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

fn shard_path(prefix: &Path, shard: i32, count: i32) -> PathBuf {
    suffixed(prefix, &format!(".data-{shard:05}-of-{count:05}"))
}

pub(crate) fn index_path(prefix: &Path) -> PathBuf {
    suffixed(prefix, ".index")
}

/// Opening a pipe would wait for a writer.
pub(crate) fn check_regular(path: &Path) -> Result<fs::Metadata> {
    let metadata = fs::metadata(path).map_err(Error::reading(path))?;
    if !metadata.is_file() {
        return Err(Error::reading(path)(io::Error::other("it is not a regular file")));
    }
    Ok(metadata)
}
