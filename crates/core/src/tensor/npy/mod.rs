//! NumPy's `.npy` and `.npz` files.
//!
//! Dtypes map one to one. Strings are `|S<n>`, and `<U<n>` is read as UTF-8; `bf16` is `|V2`. Fortran order,
//! big-endian data and compressed archives are read. Object arrays, which are pickles, are not.
//!
//! `|S<n>` cannot tell a string's trailing zero bytes from its padding. So if any string ends in one, a second array
//! with the lengths, as `<u8`, follows the first in the same `.npy`. NumPy reads the first as it would without it.

mod array;
mod header;
mod spool;
mod write;

use std::io::{self, BufReader, Cursor, Read, Seek};
use std::path::Path;

use zip::ZipArchive;

use super::{AllocationError, Tensor};
use crate::error::{Error, Result};
use crate::files;
#[doc(hidden)]
pub use spool::Spool;
use write::Array;

pub use write::Archive;

/// Why an array could not be read.
#[derive(Debug, thiserror::Error)]
enum ArrayError {
    #[error("{0}")]
    Format(String),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Allocation(#[from] AllocationError),
    #[error("the archive is damaged: {0}")]
    Archive(#[from] zip::result::ZipError),
}

/// What a NumPy file holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    /// The array of an `.npy` file.
    Array(Tensor),
    /// The arrays of an `.npz` file, by key, in the order of the archive.
    Archive(Vec<(String, Tensor)>),
}

/// Reads an `.npy` or `.npz` file, telling them apart by content.
pub fn read(path: impl AsRef<Path>) -> Result<Contents> {
    let path = path.as_ref();
    files::read_unchanged(path, |mut file| {
        if file.metadata().map_err(Error::reading(path))?.is_file() {
            return contents(BufReader::new(file)).map_err(format_error(path));
        }
        // A pipe cannot seek.
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(Error::reading(path))?;
        from_bytes(path, &bytes)
    })
}

/// As [`read`], from memory. Errors call the data `name`.
pub fn from_bytes(name: impl AsRef<Path>, bytes: &[u8]) -> Result<Contents> {
    contents(Cursor::new(bytes)).map_err(format_error(name.as_ref()))
}

/// Writes an `.npy` file. It appears whole or not at all.
pub fn write_array(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    let array = Array::new(tensor).map_err(format_error(path.as_ref()))?;
    files::write_file(path.as_ref(), |out| array.write(out))
}

/// Writes an uncompressed `.npz` file. It appears whole or not at all.
pub fn write_archive<'a>(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (&'a str, &'a Tensor)>,
) -> Result<()> {
    let archive = Archive::new(arrays).map_err(format_error(path.as_ref()))?;
    files::write_file(path.as_ref(), |out| {
        if out.get_ref().metadata()?.is_file() { archive.write_seeking(out) } else { archive.write(out) }
    })
}

/// The bytes of an uncompressed `.npz` file.
pub fn to_archive_bytes<'a>(arrays: impl IntoIterator<Item = (&'a str, &'a Tensor)>) -> Result<Vec<u8>> {
    let mut bytes = Cursor::new(Vec::new());
    Archive::new(arrays)?.write_seeking(&mut bytes).map_err(|error| Error::Invalid(error.to_string()))?;
    Ok(bytes.into_inner())
}

fn format_error<E: ToString>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::Format { path: path.to_owned(), message: error.to_string() }
}

fn contents(mut file: impl Read + Seek) -> Result<Contents, ArrayError> {
    let size = file.seek(io::SeekFrom::End(0))?;
    file.rewind()?;
    let mut magic = Vec::new();
    file.by_ref().take(2).read_to_end(&mut magic)?;
    file.rewind()?;
    if magic != b"PK" {
        return array::decode(&mut file, size).map(Contents::Array);
    }
    let mut archive = ZipArchive::new(file)?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let (name, size) = (entry.name()?.into_owned(), entry.size());
        // Reading to the end is what makes the archive compare its checksum.
        let tensor = array::decode(&mut entry, size).and_then(|tensor| Ok(entry.read(&mut [0]).map(|_| tensor)?));
        let tensor = tensor.map_err(|error| ArrayError::Format(format!("in {name:?}: {error}")))?;
        arrays.push((name.strip_suffix(".npy").unwrap_or(&name).to_owned(), tensor));
    }
    Ok(Contents::Archive(arrays))
}
