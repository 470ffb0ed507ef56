//! An allocator that carves one fixed block.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::block::ALIGNMENT;
use super::{Allocator, Block};

/// Serves every request from one block of a fixed capacity, at the first place where it fits. Released space is
/// used again. A part starts on a multiple of 64 bytes, or of its own size rounded up to a power of two if smaller.
#[derive(Debug)]
pub struct Arena {
    /// Never dereferenced: its bytes belong to the parts.
    memory: Arc<Block>,
    /// The start and the end of each part that is in use.
    parts: Mutex<BTreeMap<usize, usize>>,
    capacity: usize,
}

impl Arena {
    /// `None` if the machine does not have `capacity` bytes.
    pub fn new(capacity: usize) -> Option<Self> {
        Some(Self { memory: Arc::new(Block::zeroed(capacity)?), parts: Mutex::default(), capacity })
    }
}

impl Allocator for Arena {
    fn name(&self) -> &str {
        "arena"
    }

    fn allocate(&self, bytes: usize) -> Option<Block> {
        let bytes = bytes.max(1);
        let alignment = bytes.min(ALIGNMENT).next_power_of_two();
        let mut parts = self.parts.lock();
        let gap_starts = std::iter::once(0).chain(parts.values().map(|end| end.next_multiple_of(alignment)));
        let gap_ends = parts.keys().copied().chain([self.capacity]);
        let (start, _) = gap_starts.zip(gap_ends).find(|&(start, end)| end.saturating_sub(start) >= bytes)?;
        parts.insert(start, start + bytes);
        // SAFETY: the part lies inside `memory`, which it keeps alive, and overlaps no other that is in use.
        Some(unsafe { Block::from_raw(self.memory.start().add(start), bytes, self.memory.clone()) })
    }

    fn release(&self, block: Block) {
        // A block from elsewhere has no part at its address.
        let start = block.start().addr().get().wrapping_sub(self.memory.start().addr().get());
        drop(block);
        self.parts.lock().remove(&start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_capacity_can_be_used_and_no_more() {
        let arena = Arena::new(140).unwrap();
        let parts = [64, 64, 4, 4, 4].map(|bytes| arena.allocate(bytes).unwrap());
        assert!(arena.allocate(1).is_none());
        let [first, second, ..] = parts;
        arena.release(first);
        assert!(arena.allocate(128).is_none());
        arena.release(second);
        assert_eq!(arena.allocate(128).unwrap().len(), 128);
    }

    #[test]
    fn a_part_outlives_its_arena() {
        let mut part = Arena::new(64).unwrap().allocate(8).unwrap();
        part.fill(7);
        assert_eq!(*part, [7; 8]);
    }
}
