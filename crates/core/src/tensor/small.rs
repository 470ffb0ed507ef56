//! The memory of tensors that are too large to be inline, and too small to be worth an allocator.
//!
//! Each thread keeps the buffers that it has freed, so making and dropping such a tensor takes no lock, no atomic
//! write and no heap.

use triomphe::Arc;

use crate::free_list;
use crate::memory::free_list::FreeList;

/// A tensor of up to this many bytes can have a [`SmallBuffer`]: 64 elements of the widest real dtype.
pub const SMALL_BYTES: usize = 512;

/// The most buffers of one size that a thread keeps.
const MAX_KEPT: usize = 1024;

const OF_128_BYTES: FreeList<Arc<[u64]>> = free_list!(Arc<[u64]>, MAX_KEPT);
const OF_256_BYTES: FreeList<Arc<[u64]>> = free_list!(Arc<[u64]>, MAX_KEPT);
const OF_512_BYTES: FreeList<Arc<[u64]>> = free_list!(Arc<[u64]>, MAX_KEPT);

/// Shared bytes, which the last owner gives to its thread's free list. Only `drop` takes the `Arc` out.
#[derive(Clone)]
pub struct SmallBuffer(Option<Arc<[u64]>>);

impl SmallBuffer {
    /// A buffer of at least `bytes` arbitrary bytes, which is at most [`SMALL_BYTES`].
    #[inline]
    pub(super) fn new(bytes: usize) -> Self {
        let (spare, size) = match bytes {
            ..=128 => (OF_128_BYTES.take(), 128),
            129..=256 => (OF_256_BYTES.take(), 256),
            _ => (OF_512_BYTES.take(), SMALL_BYTES),
        };
        Self(Some(spare.unwrap_or_else(|| Arc::from(&[0; SMALL_BYTES / 8][..size / 8]))))
    }

    #[inline]
    pub(super) fn is_unique(&self) -> bool {
        self.0.as_ref().is_some_and(Arc::is_unique)
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self.0.as_deref().unwrap_or_default())
    }

    /// `None` if the buffer is shared.
    #[inline]
    pub(super) fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        Arc::get_mut(self.0.as_mut()?).map(bytemuck::cast_slice_mut)
    }
}

impl Drop for SmallBuffer {
    fn drop(&mut self) {
        let Some(words) = self.0.take().filter(Arc::is_unique) else { return };
        match size_of_val(&*words) {
            128 => OF_128_BYTES.keep(words),
            256 => OF_256_BYTES.keep(words),
            _ => OF_512_BYTES.keep(words),
        }
    }
}
