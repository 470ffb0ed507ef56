//! Shared, aligned bytes: the payload of large constants.

use std::collections::TryReserveError;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

const ALIGNMENT: usize = 64;

/// Owned bytes that start on a cache line, so that a tensor can use them where they lie.
pub struct AlignedBytes {
    // Over-allocating words, where a vector of aligned lines would do, keeps the storage plain `Pod`.
    words: Vec<u64>,
    range: Range<usize>,
}

impl AlignedBytes {
    pub fn zeroed(len: usize) -> Result<Self, TryReserveError> {
        let count = len.saturating_add(ALIGNMENT).div_ceil(8);
        let mut words = Vec::<u64>::new();
        words.try_reserve_exact(count)?;
        words.resize(count, 0);
        let start = words.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        Ok(Self { words, range: start..start + len })
    }

    pub fn copy_of(bytes: &[u8]) -> Result<Self, TryReserveError> {
        let mut copy = Self::zeroed(bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(copy)
    }
}

impl Deref for AlignedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[self.range.clone()]
    }
}

impl DerefMut for AlignedBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[self.range.clone()]
    }
}

impl AsRef<[u8]> for AlignedBytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Immutable bytes that attributes and tensors share without copying.
#[derive(Clone)]
pub struct Blob {
    owner: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
}

impl Blob {
    pub fn new(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        let range = 0..owner.as_ref().len();
        Self { owner: Arc::new(owner), range }
    }

    /// A part of this blob that shares its storage, or `None` if `range` reaches outside it.
    pub fn part(&self, range: Range<usize>) -> Option<Self> {
        self.get(range.clone())?;
        let range = self.range.start + range.start..self.range.start + range.end;
        Some(Self { owner: Arc::clone(&self.owner), range })
    }
}

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.owner).as_ref()[self.range.clone()]
    }
}

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq::<[u8]>(&**self, &**other) || **self == **other
    }
}

impl Eq for Blob {}

impl Hash for Blob {
    /// Samples a large blob, so that interning a weight does not read all of it.
    fn hash<H: Hasher>(&self, state: &mut H) {
        const SAMPLE: usize = 1024;
        self.len().hash(state);
        self[..self.len().min(SAMPLE)].hash(state);
        self[self.len().saturating_sub(SAMPLE)..].hash(state);
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Blob({} bytes)", self.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_start_on_a_cache_line() {
        for len in [0, 1, 63, 64, 1000] {
            let bytes = AlignedBytes::zeroed(len).unwrap();
            assert_eq!((bytes.len(), bytes.as_ptr().addr() % ALIGNMENT), (len, 0));
        }
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        assert!(AlignedBytes::zeroed(usize::MAX - 3).is_err());
    }

    #[test]
    fn a_part_stays_inside_its_blob() {
        let middle = Blob::new(*b"abcdef").part(1..5).unwrap();
        assert_eq!(&*middle.part(1..3).unwrap(), b"cd");
        assert!(middle.part(2..5).is_none());
    }
}
