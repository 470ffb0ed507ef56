//! Files as memory.

use std::fs::File;
use std::io;

use chainrt_dialect::Blob;

pub(crate) fn map(file: &File) -> io::Result<Blob> {
    // SAFETY: this holds unless something writes into the file while it is mapped. `Source::map` states that
    // condition, and chainrt itself only ever replaces a file by renaming another over it.
    Ok(Blob::new(unsafe { memmap2::Mmap::map(file) }?))
}
