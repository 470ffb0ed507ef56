//! Reading and writing whole files, so that a failure loses nothing and mixes nothing.

mod draft;

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use crate::error::{Error, Result};
use crate::memory::mapping;
use draft::Draft;

pub use draft::discard_drafts;

/// Writes a file that appears whole or not at all: an earlier file of that name stays until the new one is complete.
///
/// A link is followed, and an existing file keeps its permissions. A device or a pipe is written directly.
pub fn write_atomically(path: impl AsRef<Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    write_file(path.as_ref(), |out| write(out))
}

/// As [`write_atomically`], for a writer that may want to seek.
pub(crate) fn write_file(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
    let fill = |file: &File| {
        let mut out = BufWriter::new(file);
        write(&mut out)?;
        out.flush()
    };
    let replace = || {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return fill(&File::create(path)?);
        }
        let draft = Draft::of(&fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()))?;
        if let Some(metadata) = existing {
            draft.file().set_permissions(metadata.permissions())?;
        }
        fill(draft.file())?;
        mapping::check_all();
        draft.commit()
    };
    replace().map_err(Error::writing(path))
}

/// The bytes of a file, which nothing has written while they were read.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    read_unchanged(path, |mut file| {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(Error::reading(path))?;
        Ok(bytes)
    })
}

/// Gives `read` the file, and fails if that is written meanwhile, since what was read could then mix two files.
pub(crate) fn read_unchanged<T>(path: &Path, read: impl FnOnce(&File) -> Result<T>) -> Result<T> {
    let file = File::open(path).map_err(Error::reading(path))?;
    let before = file.metadata().map_err(Error::reading(path))?;
    let outcome = read(&file);
    let after = file.metadata().map_err(Error::reading(path))?;
    if before.is_file() && (before.len() != after.len() || before.modified().ok() != after.modified().ok()) {
        return Err(Error::reading(path)(io::Error::other("it changed while it was being read")));
    }
    outcome
}

#[test]
fn a_file_that_is_written_while_it_is_read_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let overwrite = |_: &File| fs::write(file.path(), "other").map_err(Error::writing(file.path()));
    assert!(read_unchanged(file.path(), overwrite).unwrap_err().to_string().ends_with("while it was being read"));
    assert_eq!(read(file.path()).unwrap(), b"other");
}
