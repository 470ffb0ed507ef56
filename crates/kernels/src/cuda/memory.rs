//! Device memory and page-locked host memory.

use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::cache::Block;
use super::graph::Placed;
use super::{Error, Gpu, scope};

/// Every allocation starts at a multiple of this many bytes.
pub const ALIGNMENT: usize = 256;

/// Device memory. It may be dropped while work that uses it is still queued.
pub struct Allocation {
    source: Source,
    len: usize,
}

enum Source {
    Empty,
    /// A graph that uses the block shares it.
    Cache(Arc<Block>),
    /// The memory was asked for while a graph was recorded, and is a part of that graph's arena.
    Arena(Placed),
}

impl Allocation {
    pub fn span(&self) -> Span<'_> {
        match &self.source {
            Source::Empty => Span::EMPTY,
            Source::Cache(block) => Span { address: block.address, len: self.len, block: Some(block) },
            Source::Arena(placed) => Span { address: placed.address, len: self.len, block: None },
        }
    }

    /// Whether a graph reads the memory, which must then stay as it is.
    pub fn is_in_a_graph(&self) -> bool {
        matches!(&self.source, Source::Cache(block) if Arc::strong_count(block) > 1)
    }

    /// Says that the memory is about to be written again, so that the write waits for other streams' reads.
    pub fn claim(&mut self) {
        if let Source::Cache(block) = &self.source {
            block.claim();
        }
    }
}

/// Bytes of an [`Allocation`]. The host cannot read them.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub(super) address: u64,
    len: usize,
    /// A span that is empty, or lies in the arena of a graph that is being recorded, has no block.
    pub(super) block: Option<&'a Arc<Block>>,
}

impl fmt::Debug for Span<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes at {:#x}", self.len, self.address)
    }
}

impl Span<'_> {
    /// No bytes, on any GPU.
    pub const EMPTY: Self = Self { address: 0, len: 0, block: None };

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
    block: Option<Block>,
    len: usize,
}

impl Pinned {
    /// The memory is aligned to [`ALIGNMENT`], even if it is empty.
    pub fn as_ptr(&self) -> NonNull<u8> {
        const DANGLING: NonNull<u8> = NonNull::new(ptr::without_provenance_mut(ALIGNMENT)).unwrap();
        let address = self.block.as_ref().map_or(0, |block| block.address as usize);
        NonNull::new(ptr::with_exposed_provenance_mut(address)).unwrap_or(DANGLING)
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
        let source = match scope::recording() {
            _ if bytes == 0 => Source::Empty,
            Some(recording) => Source::Arena(recording.place(bytes)?),
            None => Source::Cache(Arc::new(self.device_memory.lend(bytes)?)),
        };
        Ok(Allocation { source, len: bytes })
    }

    /// Page-locked host memory, holding zeros.
    pub fn pinned(&self, bytes: usize) -> Result<Pinned, Error> {
        let block = if bytes == 0 { None } else { Some(self.pinned_memory.lend(bytes)?) };
        let pinned = Pinned { block, len: bytes };
        // SAFETY: the block has at least this many bytes, and no copy outlasts the call that borrows its host memory.
        unsafe { pinned.as_ptr().write_bytes(0, bytes) };
        Ok(pinned)
    }

    /// The address of a span, which must be on this GPU, for work that is about to be queued.
    #[track_caller]
    pub(super) fn own(&self, span: Span<'_>) -> u64 {
        if let Some(block) = span.block.filter(|_| !span.is_empty()) {
            assert!(ptr::eq(block.cache, self.device_memory), "the span is on another GPU");
            match scope::recording() {
                Some(recording) => recording.keep(block),
                None => block.use_on(self.streams.current()),
            }
        }
        span.address
    }
}
