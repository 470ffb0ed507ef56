//! The first format of checkpoints: one table for each shard, which holds slices of tensors as protobuf messages.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use chainrt_core::error::{Error, Result};
use chainrt_core::files;
use chainrt_core::tensor::proto::TensorProto;
use chainrt_core::tensor::{DType, Tensor};
use chainrt_dialect::suggest;
use foldhash::HashMap;
use prost::Message;
use prost::bytes::Bytes;

use crate::bundle::check_regular;
use crate::folder::Folder;
use crate::pieces::{self, Elements, Piece};
use crate::proto::{self, Contents, Listing, Record, Slice, SliceData, Version};
use crate::saved::Saved;
use crate::slices::{self, Window};
use crate::table;

/// The files of one checkpoint, which are open for reading.
pub(crate) struct SliceFiles {
    /// The name or the pattern that the files were found by.
    pattern: PathBuf,
    shards: Vec<Shard>,
}

struct Shard {
    path: PathBuf,
    listings: Vec<Listing>,
    records: HashMap<Vec<u8>, Bytes>,
}

impl SliceFiles {
    /// Opens the file `pattern`, or else all those that its last part matches as a shell's pattern.
    pub fn open(pattern: &Path) -> Result<Self> {
        let shards = matching_files(pattern)?.into_iter().map(Shard::open).collect::<Result<_>>()?;
        Ok(Self { pattern: pattern.to_owned(), shards })
    }

    /// What `RestoreSlice` gives.
    pub fn tensor(&self, name: &str, slice_spec: &str) -> Result<Tensor> {
        let bad =
            |fault: &dyn std::fmt::Display| Error::format(&self.pattern, format!("the variable {name:?} {fault}"));
        let all = || self.shards.iter().flat_map(|shard| shard.listings.iter().map(move |listing| (shard, listing)));
        let listings: Vec<_> = all().filter(|(_, listing)| listing.name == name).collect();
        let Some(&(_, first)) = listings.first() else {
            let hint = suggest::hint(name, all().map(|(_, listing)| &*listing.name));
            return Err(Error::format(&self.pattern, format!("the checkpoint has no variable {name:?}{hint}")));
        };
        let dtype = DType::from_number(first.dtype).ok_or_else(|| bad(&"has a dtype that is not supported"))?;
        let shape = proto::sizes(first.shape.as_ref()).ok_or_else(|| bad(&"has an impossible shape"))?;
        let wanted = Window::wanted(name, &shape, slice_spec, &self.pattern)?;
        let mut pieces = Vec::<Piece>::new();
        for (shard, listing) in listings {
            if listing.dtype != first.dtype || listing.shape != first.shape {
                return Err(bad(&"differs in its dtype or shape from one file to another"));
            }
            for slice in &listing.slices {
                let window = Window::of(slice, &shape).ok_or_else(|| bad(&"has a slice that does not fit it"))?;
                if pieces.iter().any(|piece| piece.window == window) {
                    return Err(bad(&"lists a slice twice"));
                }
                if window.intersection(&wanted).len() > 0 {
                    pieces.push(Piece { elements: shard.elements(name, slice, dtype, &window.shape())?, window });
                }
            }
        }
        pieces::assemble(dtype, &wanted, &pieces).map_err(|error| bad(&error))
    }
}

impl Shard {
    fn open(path: PathBuf) -> Result<Self> {
        check_regular(&path)?;
        let entries = table::read(&files::read(&path)?.into()).map_err(|error| Error::format(&path, error))?;
        let records: HashMap<_, _> = entries.into_iter().collect();
        let contents = records.get(&[][..]).and_then(|record| Record::decode(record.clone()).ok()?.contents);
        let contents = contents
            .ok_or_else(|| Error::format(&path, "the file lists no tensors; a bundle is named without .index"))?;
        Ok(Self { path, listings: contents.tensors, records })
    }

    fn elements(&self, name: &str, slice: &Slice, dtype: DType, shape: &[usize]) -> Result<Elements> {
        let read = || {
            let record = Record::decode(self.records.get(&slices::key(name, slice))?.clone()).ok()?;
            TensorProto::try_decode(record.slice?.elements).ok()?.listed_tensor(dtype, shape)
        };
        let tensor =
            read().ok_or_else(|| Error::format(&self.path, format!("a slice of the variable {name:?} is damaged")))?;
        Ok(match dtype.size() {
            Some(size) => Elements::Plain(tensor.to_blob(), size),
            None => Elements::Strings(tensor),
        })
    }
}

fn matching_files(pattern: &Path) -> Result<Vec<PathBuf>> {
    let absent = || Error::reading(pattern)(io::Error::new(io::ErrorKind::NotFound, "there is no such checkpoint"));
    if pattern.exists() {
        return Ok(vec![pattern.to_owned()]);
    }
    let (parent, name) = pattern.parent().zip(pattern.file_name()).ok_or_else(absent)?;
    let name = glob::Pattern::new(&name.to_string_lossy()).map_err(|_| absent())?;
    let entries = parent.read_dir().map_err(|_| absent())?.flatten();
    let mut paths: Vec<_> =
        entries.filter(|entry| name.matches_path(entry.file_name().as_ref())).map(|it| it.path()).collect();
    paths.sort();
    if paths.is_empty() { Err(absent()) } else { Ok(paths) }
}

/// Writes one file. The program chooses all of its name, so it may replace only another checkpoint.
pub(crate) fn write(folder: &Folder, path: PathBuf, saved: &Saved<'_>) -> Result<()> {
    let path = folder.writable(path)?;
    if path.exists() && !is_table(&path).unwrap_or(false) {
        return Err(Error::Invalid(format!("{} exists, and is no checkpoint, so it is not replaced", path.display())));
    }
    let mut entries = BTreeMap::new();
    let mut tensors = Vec::new();
    for (&name, variable) in &saved.0 {
        for (slice, tensor) in &variable.parts {
            let elements = TensorProto::with_lists(tensor).expect("a saved tensor holds numbers or strings");
            let data = SliceData {
                name: name.to_owned(),
                slice: Some(slice.clone()),
                elements: elements.encode_to_vec().into(),
            };
            entries.insert(slices::key(name, slice), Record { contents: None, slice: Some(data) }.encode_to_vec());
        }
        tensors.push(Listing {
            name: name.to_owned(),
            shape: proto::shape(&variable.shape),
            dtype: variable.dtype.number(),
            slices: variable.parts.iter().map(|(slice, _)| slice.clone()).collect(),
        });
    }
    let contents = Some(Contents { tensors, version: Some(Version::CURRENT) });
    entries.insert(Vec::new(), Record { contents, slice: None }.encode_to_vec());
    files::write_atomically(path, |out| table::write(&entries, out))
}

fn is_table(path: &Path) -> io::Result<bool> {
    let mut file = File::open(path)?;
    let mut end = [0; table::MAGIC.len()];
    file.seek(io::SeekFrom::End(-(end.len() as i64)))?;
    file.read_exact(&mut end)?;
    Ok(end == table::MAGIC)
}
