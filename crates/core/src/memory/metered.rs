//! An allocator as the runtime uses it: counted, limited, and held by every block that it gave.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use chainrt_kernels::cuda::{self, Allocation, Gpu};

use super::{Allocator, Block, Pool, System, machine};
use crate::error::{Code, KernelError};
use crate::tensor::{INLINE_BYTES, SMALL_BYTES};

/// An allocation that was refused.
#[derive(Clone, Debug, thiserror::Error)]
#[error("out of memory: allocator '{allocator}' cannot give {requested} bytes, with {in_use}{} in use", of(*capacity))]
pub struct OutOfMemory {
    allocator: String,
    requested: u128,
    in_use: usize,
    capacity: Option<usize>,
}

impl OutOfMemory {
    #[cold]
    pub(super) fn of_heap(requested: usize) -> Self {
        Self { allocator: "heap".to_owned(), requested: requested as u128, in_use: machine::in_use(), capacity: None }
    }
}

impl From<OutOfMemory> for KernelError {
    fn from(error: OutOfMemory) -> Self {
        Self::new(error.to_string()).with_code(Code::ResourceExhausted)
    }
}

/// Why a GPU gave no memory.
#[derive(Debug, thiserror::Error)]
pub enum GpuError {
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
    #[error(transparent)]
    Failed(#[from] cuda::Error),
    #[error(transparent)]
    Absent(#[from] cuda::Unavailable),
}

fn of(capacity: Option<usize>) -> String {
    capacity.map_or(" bytes".to_owned(), |capacity| format!(" of its {capacity} bytes"))
}

/// What the allocators of one name have given since their session began.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// The allocator's name.
    pub name: String,
    /// The number of allocations.
    pub count: usize,
    /// The total size of the allocations.
    pub bytes: usize,
    /// The most bytes that were in use at once.
    pub peak: usize,
}

/// The counters behind a [`MemoryStats`].
#[derive(Debug, Default)]
pub struct Ledger {
    name: String,
    count: AtomicUsize,
    bytes: AtomicUsize,
    in_use: AtomicUsize,
    peak: AtomicUsize,
}

impl Ledger {
    pub fn new(name: &str) -> Arc<Self> {
        Arc::new(Self { name: name.to_owned(), ..Self::default() })
    }

    pub fn stats(&self) -> MemoryStats {
        MemoryStats {
            name: self.name.clone(),
            count: self.count.load(Relaxed),
            bytes: self.bytes.load(Relaxed),
            peak: self.peak.load(Relaxed),
        }
    }
}

pub struct Metered {
    backing: Arc<dyn Allocator>,
    ledger: Arc<Ledger>,
    /// The capacity, and the bytes in use against it.
    limit: Option<(usize, AtomicUsize)>,
    /// Whether a program or a caller asked for this one. If so, every result of an op that is given it comes from
    /// it, however small, and no other op takes over those bytes.
    pub is_explicit: bool,
    /// A tensor of up to this many bytes does not come from the allocator.
    max_bypassing_bytes: usize,
}

impl Metered {
    pub fn explicit(backing: Arc<dyn Allocator>, ledger: Arc<Ledger>, capacity: Option<usize>) -> Arc<Self> {
        let limit = capacity.map(|bytes| (bytes, AtomicUsize::new(0)));
        Arc::new(Self { backing, ledger, limit, is_explicit: true, max_bypassing_bytes: 0 })
    }

    /// The allocator of ops that are given none. Small tensors bypass it.
    pub fn implicit(backing: Arc<dyn Allocator>, ledger: Arc<Ledger>) -> Arc<Self> {
        Arc::new(Self { backing, ledger, limit: None, is_explicit: false, max_bypassing_bytes: SMALL_BYTES })
    }

    /// As [`Self::implicit`], but the allocator serves every tensor that is not inline, as a user's must.
    pub fn implicit_for_all_sizes(backing: Arc<dyn Allocator>, ledger: Arc<Ledger>) -> Arc<Self> {
        Arc::new(Self { backing, ledger, limit: None, is_explicit: false, max_bypassing_bytes: INLINE_BYTES })
    }

    #[inline]
    pub(crate) fn max_bypassing_bytes(&self) -> usize {
        self.max_bypassing_bytes
    }

    /// The same memory and the same counters, as an allocator that ops are given.
    pub fn made_explicit(&self) -> Arc<Self> {
        Self::explicit(Arc::clone(&self.backing), Arc::clone(&self.ledger), None)
    }

    /// The allocator of tensors that belong to no session.
    pub fn system() -> &'static Arc<Self> {
        // A small buffer has old contents, and callers rely on this memory being zeroed.
        static SYSTEM: LazyLock<Arc<Metered>> =
            LazyLock::new(|| Metered::implicit_for_all_sizes(Arc::new(System), Ledger::new("system")));
        &SYSTEM
    }

    /// A pool that no session counts.
    pub fn private_pool() -> Arc<Self> {
        Self::implicit(Arc::new(Pool::default()), Ledger::new("system"))
    }

    pub fn lease(self: &Arc<Self>, bytes: usize) -> Result<Lease, OutOfMemory> {
        // An allocator of the user's may give anything, and the elements are read in place.
        let alignment = bytes.clamp(1, 8).next_power_of_two();
        let is_usable = |block: &Block| block.len() >= bytes && block.as_ptr().addr().is_multiple_of(alignment);
        let (block, charge) = self.charge(bytes, || self.backing.allocate(bytes).filter(is_usable))?;
        Ok(Lease { block: Some(block), charge })
    }

    /// The memory comes from the GPU's own cache, and counts against this allocator.
    pub fn lease_on(self: &Arc<Self>, gpu: &'static Gpu, bytes: usize) -> Result<GpuLease, GpuError> {
        let take =
            || Some(gpu.allocate(bytes)).filter(|taken| !taken.as_ref().is_err_and(cuda::Error::is_out_of_memory));
        let (allocation, charge) = self.charge(bytes, take)?;
        Ok(GpuLease { gpu, allocation: allocation?, charge })
    }

    fn charge<T>(self: &Arc<Self>, bytes: usize, take: impl FnOnce() -> Option<T>) -> Result<(T, Charge), OutOfMemory> {
        if let Some((capacity, in_use)) = &self.limit {
            let grow = |in_use: usize| in_use.checked_add(bytes).filter(|total| total <= capacity);
            in_use.fetch_update(Relaxed, Relaxed, grow).map_err(|_| self.refusal(bytes as u128))?;
        }
        let Some(taken) = take() else {
            self.unreserve(bytes);
            return Err(self.refusal(bytes as u128));
        };
        let ledger = &self.ledger;
        ledger.count.fetch_add(1, Relaxed);
        ledger.bytes.fetch_add(bytes, Relaxed);
        let in_use = ledger.in_use.fetch_add(bytes, Relaxed) + bytes;
        if in_use > ledger.peak.load(Relaxed) {
            ledger.peak.fetch_max(in_use, Relaxed);
        }
        Ok((taken, Charge { bytes, allocator: Arc::clone(self) }))
    }

    pub fn refusal(&self, requested: u128) -> OutOfMemory {
        let in_use = self.limit.as_ref().map_or(&self.ledger.in_use, |limit| &limit.1).load(Relaxed);
        OutOfMemory {
            allocator: self.ledger.name.clone(),
            requested,
            in_use,
            capacity: self.limit.as_ref().map(|limit| limit.0),
        }
    }

    fn unreserve(&self, bytes: usize) {
        if let Some((_, in_use)) = &self.limit {
            in_use.fetch_sub(bytes, Relaxed);
        }
    }
}

/// Bytes that count against an allocator until this is dropped.
struct Charge {
    bytes: usize,
    allocator: Arc<Metered>,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.allocator.ledger.in_use.fetch_sub(self.bytes, Relaxed);
        self.allocator.unreserve(self.bytes);
    }
}

/// A block that goes back to its allocator when it is dropped.
pub struct Lease {
    /// Taken only by `drop`.
    block: Option<Block>,
    charge: Charge,
}

impl Lease {
    pub fn bytes(&self) -> &[u8] {
        self.block.as_deref().unwrap_or_default()
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.block.as_deref_mut().unwrap_or_default()
    }

    pub fn is_from_explicit_allocator(&self) -> bool {
        self.charge.allocator.is_explicit
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            self.charge.allocator.backing.release(block);
        }
    }
}

/// Memory on a GPU.
pub struct GpuLease {
    pub gpu: &'static Gpu,
    pub allocation: Allocation,
    charge: Charge,
}

impl GpuLease {
    pub fn is_from_explicit_allocator(&self) -> bool {
        self.charge.allocator.is_explicit
    }
}

impl AsRef<Allocation> for GpuLease {
    fn as_ref(&self) -> &Allocation {
        &self.allocation
    }
}
