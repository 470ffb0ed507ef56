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
pub const HUGE_PAGE: usize = 2 << 20;

/// The memory of one tensor. It dereferences to its bytes.
pub struct Block {
    start: NonNull<u8>,
    len: usize,
    owner: Owner,
}

enum Owner {
    Heap(NonNull<u8>, Layout),
    Pages(memmap2::MmapMut),
    Other(#[expect(dead_code, reason = "held for its lifetime")] Arc<dyn Any + Send + Sync>),
}

// SAFETY: a block is the only way to its bytes, like a `Box<[u8]>`.
unsafe impl Send for Block {}
// SAFETY: a shared block gives only shared access to its bytes, like a `Box<[u8]>`.
unsafe impl Sync for Block {}

impl Block {
    /// Zeroed memory from the system that starts on a cache line, or `None` if the machine does not have that much.
    pub fn zeroed(len: usize) -> Option<Self> {
        if len >= HUGE_PAGE {
            return Self::on_huge_pages(len);
        }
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

    /// Where the system has them, they make the first touch cheaper, and spare the processor most of its address
    /// translations.
    fn on_huge_pages(len: usize) -> Option<Self> {
        let padded = len.checked_add(HUGE_PAGE).filter(|_| machine::reserve(len))?;
        let Ok(mut pages) = memmap2::MmapMut::map_anon(padded) else {
            machine::release(len);
            return None;
        };
        let skipped = pages.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        #[cfg(target_os = "linux")]
        let _ = pages.advise_range(memmap2::Advice::HugePage, skipped, len - len % HUGE_PAGE);
        Some(Self { start: NonNull::from(&mut pages[skipped..]).cast(), len, owner: Owner::Pages(pages) })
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
        // SAFETY: the constructors establish that the bytes are valid, initialised and ours alone.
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
        match &self.owner {
            &Owner::Heap(base, layout) => {
                // SAFETY: `zeroed` allocated it with this layout.
                unsafe { alloc::dealloc(base.as_ptr(), layout) };
                machine::release(layout.size());
            }
            Owner::Pages(pages) => machine::release(pages.len() - HUGE_PAGE),
            Owner::Other(_) => {}
        }
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Block({} bytes)", self.len)
    }
}
