//! Blocks of memory that are kept for reuse, since the driver is slow to allocate and waits for the GPU when it frees.

use std::collections::HashMap;
use std::ptr;
use std::sync::Mutex;

use cudarc::driver::result;
use cudarc::driver::sys::CU_MEMHOSTALLOC_PORTABLE;

use super::error::DriverResult;
use super::stream::{Stream, StreamSet, Streams, lock};
use super::{Error, scope};

/// Set this to give each allocation a block of its exact size, freed on drop, so that a memory checker sees overruns.
const EXACT_VARIABLE: &str = "CHAINRT_CUDA_EXACT_MEMORY";
const MIN_BLOCK: usize = 512;
/// Page-locked memory is taken from the whole machine, so little of it may lie idle.
const MAX_IDLE_PINNED: usize = 1 << 30;
/// One part in this many of a GPU's memory may always lie idle.
const IDLE_SHARE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Device { capacity: usize },
    Pinned,
}

pub(super) struct Cache {
    pub streams: &'static Streams,
    kind: Kind,
    is_exact: bool,
    pool: Mutex<Pool>,
}

#[derive(Default)]
struct Pool {
    /// The idle blocks of each size, from the one that has been idle longest.
    idle: HashMap<usize, Vec<Idle>>,
    idle_bytes: usize,
    lent_bytes: usize,
    peak_lent_bytes: usize,
    /// The number of blocks that have come back.
    clock: u64,
}

struct Idle {
    address: u64,
    /// The streams whose queued work may still use the block.
    users: StreamSet,
    since: u64,
}

/// A block on loan from a cache. It may be dropped while work that uses it is still queued.
pub(super) struct Block {
    pub cache: &'static Cache,
    pub address: u64,
    size: usize,
    uses: Mutex<Uses>,
}

struct Uses {
    /// The stream that has written the block, or `None` if the next to use it will.
    writer: Option<StreamSet>,
    /// The streams that have used it since the last write, and made that write.
    users: StreamSet,
}

/// Rounds up to one of eight sizes between neighbouring powers of two, so that at most an eighth is wasted.
fn size_class(bytes: usize) -> Option<usize> {
    bytes.checked_next_multiple_of(((1 << bytes.ilog2()) / 8).max(MIN_BLOCK))
}

impl Pool {
    fn take(&mut self, size: usize, is_free: impl Fn(&Idle) -> bool) -> Option<Idle> {
        let blocks = self.idle.get_mut(&size)?;
        let block = blocks.remove(blocks.iter().rposition(is_free)?);
        self.idle_bytes -= size;
        Some(block)
    }

    /// Takes the blocks that have been idle longest, until no more than `limit` bytes are left.
    fn trim(&mut self, limit: usize) -> Vec<Idle> {
        let mut taken = Vec::new();
        while self.idle_bytes > limit {
            let kept = self.idle.iter_mut().filter(|(_, blocks)| !blocks.is_empty());
            let (size, blocks) = kept.min_by_key(|(_, blocks)| blocks[0].since).expect("some bytes are idle");
            self.idle_bytes -= size;
            taken.push(blocks.remove(0));
        }
        taken
    }
}

impl Cache {
    pub fn leaked(streams: &'static Streams, kind: Kind) -> &'static Self {
        let is_exact = std::env::var_os(EXACT_VARIABLE).is_some_and(|value| !value.is_empty() && value != "0");
        Box::leak(Box::new(Self { streams, kind, is_exact, pool: Mutex::default() }))
    }

    /// Lends at least one byte.
    pub fn lend(&'static self, bytes: usize) -> Result<Block, Error> {
        let memory = if self.kind == Kind::Pinned { "page-locked memory" } else { "GPU memory" };
        let exhausted = || Error::OutOfMemory { memory, bytes };
        let size = if self.is_exact { bytes } else { size_class(bytes).ok_or_else(exhausted)? };
        // A block that another stream may still use would make this one wait for another call's work.
        let own = self.streams.current().id;
        let reused = lock(&self.pool).take(size, |idle| self.streams.busy(idle.users.without(own)).next().is_none());
        let (address, users) = match reused {
            Some(idle) => (idle.address, idle.users),
            None => match self.with_room(|| self.allocate(size)) {
                Ok(address) => (address, StreamSet::default()),
                Err(error) if error.is_out_of_memory() => return Err(exhausted()),
                Err(error) => return Err(error),
            },
        };
        let mut pool = lock(&self.pool);
        pool.lent_bytes += size;
        pool.peak_lent_bytes = pool.peak_lent_bytes.max(pool.lent_bytes);
        Ok(Block { cache: self, address, size, uses: Mutex::new(Uses { writer: None, users }) })
    }

    /// Calls `attempt`, and if memory runs out, frees the idle blocks and arenas and calls it once more.
    pub fn with_room<T>(&self, attempt: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
        match attempt() {
            Err(error) if error.is_out_of_memory() && !scope::is_recording() => {
                if self.kind != Kind::Pinned {
                    self.streams.all.iter().for_each(Stream::give_up_arena);
                }
                let idle = lock(&self.pool).trim(0);
                self.free(idle)?;
                attempt()
            }
            result => result,
        }
    }

    /// The most bytes that may lie idle. A program that repeats itself needs about as many as it has had in use.
    fn limit(&self, pool: &Pool) -> usize {
        match self.kind {
            // Freeing would end a capture.
            _ if scope::is_recording() => usize::MAX,
            _ if self.is_exact => 0,
            Kind::Device { capacity } => pool.peak_lent_bytes.max(capacity / IDLE_SHARE),
            Kind::Pinned => MAX_IDLE_PINNED,
        }
    }

    fn allocate(&self, size: usize) -> Result<u64, Error> {
        self.streams.bind()?;
        // SAFETY: nothing is read from the new memory before it is written.
        unsafe {
            match self.kind {
                Kind::Device { .. } => result::malloc_sync(size).of("cuMemAlloc"),
                Kind::Pinned => result::malloc_host(size, CU_MEMHOSTALLOC_PORTABLE)
                    .of("cuMemHostAlloc")
                    .map(|host| host.expose_provenance() as u64),
            }
        }
    }

    fn free(&self, blocks: Vec<Idle>) -> Result<(), Error> {
        blocks.into_iter().try_for_each(|Idle { address, users, .. }| {
            self.streams.bind()?;
            self.streams.busy(users).try_for_each(Stream::synchronize)?;
            // SAFETY: nobody holds the block, and the work that used it has finished.
            unsafe {
                match self.kind {
                    Kind::Device { .. } => result::free_sync(address).of("cuMemFree"),
                    Kind::Pinned => {
                        result::free_host(ptr::with_exposed_provenance_mut(address as usize)).of("cuMemFreeHost")
                    }
                }
            }
        })
    }
}

impl Block {
    /// Orders a stream's next work after the block's last write, and a write after all its earlier uses too.
    pub fn use_on(&self, stream: &Stream) {
        let mut uses = lock(&self.uses);
        match uses.writer {
            None => {
                self.cache.streams.order(uses.users, stream);
                *uses = Uses { writer: Some(stream.id), users: stream.id };
            }
            Some(_) if uses.users.has(stream) => {}
            Some(writer) => {
                self.cache.streams.order(writer, stream);
                uses.users = uses.users.with(stream.id);
            }
        }
    }

    /// Says that the next use is a write. Until then nothing else may have the block.
    pub fn claim(&self) {
        lock(&self.uses).writer = None;
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut pool = lock(&self.cache.pool);
        pool.clock += 1;
        let idle = Idle { address: self.address, users: lock(&self.uses).users, since: pool.clock };
        pool.idle.entry(self.size).or_default().push(idle);
        pool.idle_bytes += self.size;
        pool.lent_bytes -= self.size;
        let limit = self.cache.limit(&pool);
        let surplus = pool.trim(limit);
        if !surplus.is_empty() {
            pool.idle.retain(|_, blocks| !blocks.is_empty());
        }
        drop(pool);
        // This fails only after a fault, which every later call reports too.
        let _ = self.cache.free(surplus);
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

    #[test]
    fn the_blocks_that_have_been_idle_longest_are_given_back_first() {
        let mut pool = Pool::default();
        for (since, size) in [1024, 512, 1024, 4096, 512].into_iter().enumerate() {
            let since = since as u64;
            pool.idle.entry(size).or_default().push(Idle { address: since, users: StreamSet::default(), since });
            pool.idle_bytes += size;
        }
        assert!(pool.trim(7168).is_empty());
        assert_eq!(pool.trim(5000).iter().map(|idle| idle.address).collect::<Vec<_>>(), [0, 1, 2]);
        assert_eq!(pool.idle_bytes, 4608);
    }
}
