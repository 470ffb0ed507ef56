//! The elements of string tensors, whose bytes count against the budget of the process.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::memory::{OutOfMemory, STRING_OVERHEAD, check_room_for_string, count_string_bytes};

/// The most bytes of a string that an error message shows.
const MAX_EXCERPT: usize = 200;

/// One element of a string tensor: any bytes, shared between the tensors that hold them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ByteString(Arc<Counted>);

/// Bytes that are counted until their last holder drops them.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
struct Counted([u8]);

impl Counted {
    /// All empty strings share one allocation, which is never freed.
    fn footprint(&self) -> isize {
        if self.0.is_empty() { 0 } else { (self.0.len() + STRING_OVERHEAD) as isize }
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        count_string_bytes(-self.footprint());
    }
}

#[doc(hidden)]
impl ByteString {
    fn counted(bytes: Arc<[u8]>) -> Self {
        // SAFETY: `Counted` is a transparent wrapper of `[u8]`, so the allocation has the layout of an `Arc<Counted>`.
        let counted = unsafe { Arc::from_raw(Arc::into_raw(bytes) as *const Counted) };
        count_string_bytes(counted.footprint());
        Self(counted)
    }

    /// A copy of `bytes`, unless the process is out of memory. Whatever makes strings from a request uses this.
    #[inline]
    pub fn try_new(bytes: &[u8]) -> Result<Self, OutOfMemory> {
        check_room_for_string(bytes.len()).map(|()| bytes.into())
    }

    /// The string as an error message shows it: quoted, and cut short if it is long.
    pub fn excerpt(&self) -> String {
        match self.get(..MAX_EXCERPT).filter(|start| start.len() < self.len()) {
            Some(start) => format!("{:?}... ({} bytes)", Self::from(start), self.len()),
            None => format!("{self:?}"),
        }
    }
}

impl Default for ByteString {
    fn default() -> Self {
        Self::counted(Arc::default())
    }
}

/// A map whose keys are such strings can be searched with plain bytes.
impl std::borrow::Borrow<[u8]> for ByteString {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Deref for ByteString {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0.0
    }
}

impl From<&[u8]> for ByteString {
    fn from(bytes: &[u8]) -> Self {
        if bytes.is_empty() { Self::default() } else { Self::counted(bytes.into()) }
    }
}

impl From<Vec<u8>> for ByteString {
    fn from(bytes: Vec<u8>) -> Self {
        bytes.as_slice().into()
    }
}

impl From<&str> for ByteString {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl fmt::Debug for ByteString {
    /// In quotes, with control characters and bytes that are not UTF-8 escaped.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\"")?;
        for chunk in self.utf8_chunks() {
            write!(f, "{}{}", chunk.valid().escape_debug(), chunk.invalid().escape_ascii())?;
        }
        f.write_str("\"")
    }
}
