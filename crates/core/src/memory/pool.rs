//! An allocator that keeps released blocks for the next request.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use chainrt_kernels::cuda::Gpu;
use parking_lot::Mutex;

use super::machine::COUNTED_FROM;
use super::{Allocator, Block};

/// So much may lie idle even if no more was ever in use.
const ALWAYS_KEPT: usize = 16 << 20;

/// The pools that have given a block large enough to count against the budget of the process.
static LARGE_POOLS: Mutex<Vec<Weak<Mutex<State>>>> = Mutex::new(Vec::new());

/// Frees what lies idle in every pool, so that one large call does not use up the budget for good.
pub(super) fn free_all_idle() {
    let pools: Vec<_> = LARGE_POOLS.lock().iter().filter_map(Weak::upgrade).collect();
    // A pool that is locked may be the one that asks, and then frees its own.
    pools.iter().filter_map(|pool| pool.try_lock()).for_each(|mut state| state.free_idle());
}

/// Reuses released blocks, the most recent first, so that a tensor's pages are mapped and often still in the cache.
/// It is a session's default. When a request finds no block and more lies idle than was ever in use, that is freed.
#[derive(Debug, Default)]
pub struct Pool {
    state: Arc<Mutex<State>>,
    is_pinned: bool,
}

impl Pool {
    /// A pool of page-locked memory, which a GPU copies to and from fastest. Without a GPU it is ordinary memory.
    pub fn pinned() -> Self {
        Self { is_pinned: true, ..Self::default() }
    }

    fn new_block(&self, bytes: usize) -> Option<Block> {
        let Some(gpu) = self.is_pinned.then(|| Gpu::get(0).ok()).flatten() else { return Block::zeroed(bytes) };
        let pinned = gpu.pinned(bytes).ok()?;
        // SAFETY: the bytes are zeroed, live as long as `pinned`, and are known to nothing else.
        Some(unsafe { Block::from_raw(pinned.as_ptr(), bytes, Arc::new(pinned)) })
    }
}

#[derive(Debug, Default)]
struct State {
    idle: BTreeMap<usize, Vec<Block>>,
    idle_bytes: usize,
    used_bytes: usize,
    most_used: usize,
    /// Whether the pool is among the [`LARGE_POOLS`].
    is_listed: bool,
}

impl State {
    /// The smallest idle block that fits, unless it would waste more than half of itself.
    fn reuse(&mut self, bytes: usize) -> Option<Block> {
        let block = self.idle.range_mut(bytes..=bytes.saturating_mul(2)).find_map(|(_, blocks)| blocks.pop())?;
        self.idle_bytes -= block.len();
        Some(block)
    }

    fn free_idle(&mut self) {
        self.idle.clear();
        self.idle_bytes = 0;
    }
}

impl Allocator for Pool {
    fn name(&self) -> &str {
        if self.is_pinned { "pinned" } else { "pool" }
    }

    fn allocate(&self, bytes: usize) -> Option<Block> {
        // Eight sizes to each power of two, so that tensors of varying length share blocks.
        let bytes = bytes.checked_next_multiple_of((bytes.checked_next_power_of_two()? / 16).max(64))?;
        let mut state = self.state.lock();
        let block = state.reuse(bytes).or_else(|| {
            if state.idle_bytes > state.most_used.max(ALWAYS_KEPT) {
                state.free_idle();
            }
            self.new_block(bytes).or_else(|| {
                state.free_idle();
                self.new_block(bytes)
            })
        })?;
        if block.len() >= COUNTED_FROM && !std::mem::replace(&mut state.is_listed, true) {
            let mut pools = LARGE_POOLS.lock();
            pools.retain(|pool| pool.strong_count() > 0);
            pools.push(Arc::downgrade(&self.state));
        }
        state.used_bytes += block.len();
        state.most_used = state.most_used.max(state.used_bytes);
        Some(block)
    }

    fn release(&self, block: Block) {
        let mut state = self.state.lock();
        state.used_bytes = state.used_bytes.saturating_sub(block.len());
        state.idle_bytes += block.len();
        state.idle.entry(block.len()).or_default().push(block);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_block_serves_a_similar_request_but_not_a_much_smaller_one() {
        let pool = Pool::default();
        let block = pool.allocate(10_000).unwrap();
        let address = block.as_ptr();
        pool.release(block);
        assert_ne!(pool.allocate(1000).unwrap().as_ptr(), address);
        assert_eq!(pool.allocate(9000).unwrap().as_ptr(), address);
    }

    #[test]
    fn an_impossible_request_is_refused() {
        assert!(Pool::default().allocate(1 << 60).is_none() && Pool::default().allocate(usize::MAX).is_none());
    }
}
