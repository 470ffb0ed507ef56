//! Device memory and page-locked host memory. The driver is slow to allocate and waits for the GPU when it frees, so
//! blocks are kept for reuse.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::ptr::{self, NonNull};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::CU_MEMHOSTALLOC_PORTABLE;

use super::error::driver;
use super::stream::Stream;
use super::{Error, Gpu};

/// Set this to give each allocation a block of its exact size, freed on drop, so that a memory checker sees overruns.
const EXACT_VARIABLE: &str = "CHAINRT_CUDA_EXACT_MEMORY";
const MIN_BLOCK: usize = 512;
/// Page-locked memory is taken from the whole machine, so little of it may lie idle.
const MAX_IDLE_PINNED: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Device,
    Pinned,
}

pub(super) struct Cache {
    stream: &'static Stream,
    kind: Kind,
    exact: bool,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    by_size: HashMap<usize, Vec<u64>>,
    bytes: usize,
}

/// A block on loan from a cache. An empty one has no address.
struct Block {
    cache: &'static Cache,
    address: u64,
    size: usize,
}

/// Rounds up to one of eight sizes between neighbouring powers of two, so that at most an eighth is wasted.
fn size_class(bytes: usize) -> Option<usize> {
    bytes.checked_next_multiple_of(((1 << bytes.ilog2()) / 8).max(MIN_BLOCK))
}

impl Cache {
    pub fn leaked(stream: &'static Stream, kind: Kind) -> &'static Self {
        let exact = std::env::var_os(EXACT_VARIABLE).is_some_and(|value| !value.is_empty() && value != "0");
        Box::leak(Box::new(Self { stream, kind, exact, idle: Mutex::default() }))
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lend(&'static self, bytes: usize) -> Result<Block, Error> {
        if bytes == 0 {
            return Ok(Block { cache: self, address: 0, size: 0 });
        }
        let memory = if self.kind == Kind::Device { "GPU memory" } else { "page-locked memory" };
        let exhausted = || Error::OutOfMemory { memory, bytes };
        let size = if self.exact { bytes } else { size_class(bytes).ok_or_else(exhausted)? };
        if let Some(address) = self.reuse(size) {
            return Ok(Block { cache: self, address, size });
        }
        match self.with_room(|| self.allocate(size)) {
            Ok(address) => Ok(Block { cache: self, address, size }),
            Err(error) if error.is_out_of_memory() => Err(exhausted()),
            Err(error) => Err(error),
        }
    }

    fn reuse(&self, size: usize) -> Option<u64> {
        let mut idle = self.idle();
        let address = idle.by_size.get_mut(&size)?.pop()?;
        idle.bytes -= size;
        Some(address)
    }

    /// Calls `attempt`, and if memory runs out, frees the idle blocks and calls it once more.
    pub fn with_room<T>(&self, attempt: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
        match attempt() {
            Err(error) if error.is_out_of_memory() => {
                let idle = std::mem::take(&mut *self.idle());
                self.free(idle.by_size.into_values().flatten())?;
                attempt()
            }
            result => result,
        }
    }

    fn allocate(&self, size: usize) -> Result<u64, Error> {
        self.stream.bind()?;
        let (mut device, mut host) = (0, ptr::null_mut());
        // SAFETY: each call writes one address.
        unsafe {
            match self.kind {
                Kind::Device => driver!(cuMemAlloc_v2(&mut device, size)).map(|()| device),
                Kind::Pinned => driver!(cuMemHostAlloc(&mut host, size, CU_MEMHOSTALLOC_PORTABLE))
                    .map(|()| host.expose_provenance() as u64),
            }
        }
    }

    fn free(&self, addresses: impl IntoIterator<Item = u64>) -> Result<(), Error> {
        self.stream.synchronize()?;
        // SAFETY: nobody holds these blocks, and the work that used them has finished.
        addresses.into_iter().try_for_each(|address| unsafe {
            match self.kind {
                Kind::Device => driver!(cuMemFree_v2(address)),
                Kind::Pinned => driver!(cuMemFreeHost(ptr::with_exposed_provenance_mut(address as usize))),
            }
        })
    }
}

impl Drop for Block {
    /// Queued work may still use a device block, but its next holder can only queue behind that work.
    fn drop(&mut self) {
        let Self { cache, address, size } = *self;
        if size == 0 {
            return;
        }
        let mut idle = cache.idle();
        if cache.exact || (cache.kind == Kind::Pinned && idle.bytes + size > MAX_IDLE_PINNED) {
            drop(idle);
            // This fails only after a fault, which every later call reports too.
            let _ = cache.free([address]);
        } else {
            idle.by_size.entry(size).or_default().push(address);
            idle.bytes += size;
        }
    }
}

/// Device memory, aligned to 256 bytes. It may be dropped while work that uses it is still queued.
pub struct Allocation {
    block: Block,
    len: usize,
}

impl Allocation {
    pub fn span(&self) -> Span<'_> {
        let ordinal = self.block.cache.stream.ordinal;
        Span { address: self.block.address, len: self.len, ordinal, allocation: PhantomData }
    }
}

/// Bytes of an [`Allocation`]. The host cannot read them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<'a> {
    address: u64,
    len: usize,
    ordinal: usize,
    allocation: PhantomData<&'a Allocation>,
}

impl Span<'_> {
    /// No bytes, on any GPU.
    pub const EMPTY: Self = Self { address: 0, len: 0, ordinal: 0, allocation: PhantomData };

    pub fn address(self) -> u64 {
        self.address
    }

    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Panics if the range does not lie inside the span.
    #[track_caller]
    pub fn part(self, bytes: impl RangeBounds<usize>) -> Self {
        let start = match bytes.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match bytes.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        assert!(start <= end && end <= self.len, "bytes {start}..{end} are outside a span of {}", self.len);
        Self { address: self.address + start as u64, len: end - start, ..self }
    }

    pub(super) fn overlaps(self, other: Span<'_>) -> bool {
        self.address.max(other.address) < (self.address + self.len as u64).min(other.address + other.len as u64)
    }
}

/// Page-locked host memory, which every GPU can copy at the full speed of its bus.
pub struct Pinned {
    block: Block,
    len: usize,
}

impl Pinned {
    /// Aligned to 256 bytes, even if there are none.
    pub fn as_ptr(&self) -> NonNull<u8> {
        const DANGLING: NonNull<u8> = NonNull::new(ptr::without_provenance_mut(256)).unwrap();
        NonNull::new(ptr::with_exposed_provenance_mut(self.block.address as usize)).unwrap_or(DANGLING)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl Gpu {
    /// Device memory, holding anything.
    pub fn allocate(&self, bytes: usize) -> Result<Allocation, Error> {
        Ok(Allocation { block: self.device_memory.lend(bytes)?, len: bytes })
    }

    /// Page-locked host memory, holding zeros.
    pub fn pinned(&self, bytes: usize) -> Result<Pinned, Error> {
        let pinned = Pinned { block: self.pinned_memory.lend(bytes)?, len: bytes };
        // SAFETY: the block has at least this many bytes, and no copy outlasts the call that borrows its host memory.
        unsafe { pinned.as_ptr().write_bytes(0, bytes) };
        Ok(pinned)
    }

    /// The address of a span, which must be on this GPU.
    #[track_caller]
    pub(super) fn own(&self, span: Span<'_>) -> u64 {
        assert!(span.is_empty() || span.ordinal == self.stream.ordinal, "the span is on another GPU");
        span.address
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_classes_waste_little() {
        assert_eq!([1, 512, 513, 1 << 20].map(size_class), [512, 512, 1024, 1 << 20].map(Some));
        assert_eq!(size_class((8 << 20) + 1), Some(9 << 20));
        assert_eq!(size_class(usize::MAX), None);
    }
}
