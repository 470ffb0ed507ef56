//! Files as memory.

use std::fs::File;
use std::io;
use std::ops::Range;

use chainrt_dialect::{Backing, Blob};

struct Mapping(memmap2::Mmap);

impl Backing for Mapping {
    fn bytes(&self) -> &[u8] {
        &self.0
    }

    #[cfg(unix)]
    fn release(&self, range: Range<usize>) {
        /// Less is not worth a system call.
        const SMALLEST: usize = 64 << 10;
        if range.len() >= SMALLEST {
            // SAFETY: the mapping is shared and read-only, so a page that is dropped is read again from the file.
            let _ =
                unsafe { self.0.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, range.start, range.len()) };
        }
    }
}

pub(crate) fn map(file: &File) -> io::Result<Blob> {
    // SAFETY: this holds unless something writes into the file while it is mapped. `Source::map` states that
    // condition, and chainrt itself only ever replaces a file by renaming another over it.
    Ok(Blob::backed_by(Mapping(unsafe { memmap2::Mmap::map(file) }?)))
}
