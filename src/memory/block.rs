//! An owned run of initialised bytes.

use std::alloc::{self, Layout};
use std::any::Any;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use super::machine;

/// A cache line, which is also the widest vector.
pub(super) const ALIGNMENT: usize = 64;

/// The memory of one tensor. It dereferences to its bytes.
pub struct Block {
    start: NonNull<u8>,
    len: usize,
    owner: Owner,
}

enum Owner {
    Heap(NonNull<u8>, Layout),
    Other(#[expect(dead_code, reason = "held for its lifetime")] Arc<dyn Any + Send + Sync>),
}

// SAFETY: a block is the only way to its bytes, like a `Box<[u8]>`.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    /// Zeroed memory from the system that starts on a cache line, or `None` if the machine does not have that much.
    pub fn zeroed(len: usize) -> Option<Self> {
        // With no more than the natural alignment this is a `calloc`, which leaves large blocks untouched.
        let layout = Layout::from_size_align(len.checked_add(ALIGNMENT)?, 8).ok()?;
        if !machine::reserve(layout.size()) {
            return None;
        }
        // SAFETY: the size is not zero.
        let Some(base) = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }) else {
            machine::release(layout.size());
            return None;
        };
        // SAFETY: the offset is less than the `ALIGNMENT` extra bytes.
        let start = unsafe { base.add(base.addr().get().wrapping_neg() % ALIGNMENT) };
        Some(Self { start, len, owner: Owner::Heap(base, layout) })
    }

    /// A block over memory that is managed elsewhere, and that `owner` keeps alive. It should start on a multiple of
    /// 8 bytes, and is fastest on a multiple of 64.
    ///
    /// # Safety
    /// The `len` bytes from `start` are initialised and stay valid as long as `owner` lives, and nothing else reads
    /// or writes them while the block exists.
    pub unsafe fn from_raw(start: NonNull<u8>, len: usize, owner: Arc<dyn Any + Send + Sync>) -> Self {
        Self { start, len, owner: Owner::Other(owner) }
    }

    pub(super) fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Deref for Block {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: both constructors establish that the bytes are valid, initialised and ours alone.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Block {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Owner::Heap(base, layout) = self.owner {
            // SAFETY: `zeroed` allocated it with this layout.
            unsafe { alloc::dealloc(base.as_ptr(), layout) };
            machine::release(layout.size());
        }
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Block({} bytes)", self.len)
    }
}
