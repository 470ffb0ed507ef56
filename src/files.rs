//! Writing files so that a failure loses nothing.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::error::{Error, Result};

/// Writes a file that appears whole or not at all: an earlier file of that name stays until the new one is complete.
///
/// A link is followed, and an existing file keeps its permissions. A device or a pipe is written directly.
pub fn write_atomically(path: impl AsRef<Path>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let path = path.as_ref();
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
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // Made like any other file, so that it gets the usual permissions and not a temporary file's.
        let draft = tempfile::Builder::new().prefix(".chainrt-").make_in(folder, |path| File::create_new(path))?;
        if let Some(metadata) = existing {
            draft.as_file().set_permissions(metadata.permissions())?;
        }
        fill(draft.as_file())?;
        draft.as_file().sync_all()?;
        draft.persist(target).map(drop).map_err(|failure| failure.error)
    };
    replace().map_err(Error::writing(path))
}
