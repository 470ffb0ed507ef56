//! The memory in which graphs compute.
//!
//! The graphs of one stream run in turn, and nothing in an arena outlives a launch, so they all share one.

use std::sync::MutexGuard;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::stream::{Stream, lock};
use super::{Allocation, Error, Gpu, Span};

/// What a stream keeps between launches.
pub(super) struct Reserved {
    memory: Allocation,
    /// No two arenas have the same number, even if they have the same address.
    id: u64,
}

/// The current stream's arena, which no other thread can use while this lives.
pub struct Arena {
    pub(super) gpu: &'static Gpu,
    reserved: MutexGuard<'static, Option<Reserved>>,
}

impl Gpu {
    pub fn arena(&'static self) -> Arena {
        Arena { gpu: self, reserved: lock(&self.streams.current().arena) }
    }
}

impl Arena {
    /// Makes room for so many bytes. An arena that has to grow is a new one, in which no earlier graph can run.
    pub(super) fn reserve(&mut self, bytes: usize) -> Result<(), Error> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let old = self.span().len();
        if self.reserved.is_none() || old < bytes {
            *self.reserved = None;
            // Growing by half keeps shapes that rise little by little from renewing every graph each time.
            let memory = self.gpu.allocate(bytes.max(old + old / 2)).or_else(|_| self.gpu.allocate(bytes))?;
            *self.reserved = Some(Reserved { memory, id: COUNT.fetch_add(1, Relaxed) });
        }
        Ok(())
    }

    pub(super) fn id(&self) -> Option<u64> {
        self.reserved.as_ref().map(|reserved| reserved.id)
    }

    pub(super) fn span(&self) -> Span<'_> {
        self.reserved.as_ref().map_or(Span::EMPTY, |reserved| reserved.memory.span())
    }
}

impl Stream {
    /// Returns the arena to the cache, unless it is in use.
    pub fn give_up_arena(&self) {
        if let Ok(mut reserved) = self.arena.try_lock() {
            *reserved = None;
        }
    }
}
