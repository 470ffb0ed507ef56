//! Where tensors get their memory: the [`Allocator`] trait, the built-in allocators, and the budget of the process.

mod arena;
mod block;
mod devices;
pub mod free_list;
mod heap;
pub mod machine;
pub mod mapping;
mod metered;
mod pool;

pub use arena::Arena;
pub use block::Block;
pub use block::HUGE_PAGE;
pub use devices::Allocators;
pub use heap::{CountedVec, Reservation, STRING_OVERHEAD, check_room, check_room_for_string, count_string_bytes};
pub use metered::{GpuError, GpuLease, Lease, Ledger, Metered};
pub use metered::{MemoryStats, OutOfMemory};
pub use pool::Pool;

/// A source of memory for tensors. A tensor keeps its allocator alive.
pub trait Allocator: Send + Sync {
    /// The name in errors and in [`MemoryStats`].
    fn name(&self) -> &str;

    /// A block of at least `bytes` bytes, or `None`, which fails the op that asked. It need not be cleared.
    fn allocate(&self, bytes: usize) -> Option<Block>;

    /// Takes back a block that [`Self::allocate`] gave. The default drops it.
    fn release(&self, block: Block) {
        drop(block);
    }
}

/// Asks the system for every block, and gives each straight back.
#[derive(Clone, Copy, Debug, Default)]
pub struct System;

impl Allocator for System {
    fn name(&self) -> &str {
        "system"
    }

    fn allocate(&self, bytes: usize) -> Option<Block> {
        Block::zeroed(bytes)
    }
}
