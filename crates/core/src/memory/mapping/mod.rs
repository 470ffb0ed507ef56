//! Files as memory.
//!
//! A file is mapped only where the system promises that its bytes cannot change under the reader. Any other is read.

#[cfg(target_os = "linux")]
mod leased;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use chainrt_dialect::Blob;

use crate::tensor::{AllocationError, DType, Tensor};

#[cfg(target_os = "linux")]
pub use leased::{check_all, map};

#[cfg(not(target_os = "linux"))]
pub fn map(_: &std::path::Path) -> Option<Blob> {
    None
}

#[cfg(not(target_os = "linux"))]
pub fn check_all() {}

/// A copy of `len` bytes of a file, aligned so that a tensor can use them where they lie.
pub fn copy_part(mut file: &File, offset: u64, len: usize) -> io::Result<Blob> {
    file.seek(SeekFrom::Start(offset))?;
    let mut outcome = Ok(());
    let bytes = Tensor::from_bytes(DType::U8, &[len], |bytes| {
        outcome = file.read_exact(bytes);
        Ok::<_, AllocationError>(())
    });
    let bytes = bytes.map_err(|error| io::Error::new(io::ErrorKind::OutOfMemory, error.to_string()))?;
    outcome.map(|()| bytes.to_blob())
}
