//! Laying out the values of an arena.

use std::ops::Range;

/// A first-fit allocator of ranges of bytes.
pub struct FirstFit {
    alignment: usize,
    /// The ranges in use, in order.
    alive: Vec<Range<usize>>,
    peak: usize,
}

impl FirstFit {
    /// Every range starts at a multiple of `alignment`.
    pub fn new(alignment: usize) -> Self {
        Self { alignment, alive: Vec::new(), peak: 0 }
    }

    /// The number of ranges in use. An allocation takes time in proportion to it.
    pub fn count(&self) -> usize {
        self.alive.len()
    }

    /// The end of the last range that has ever been in use.
    pub fn peak(&self) -> usize {
        self.peak
    }

    pub fn allocate(&mut self, len: usize) -> Range<usize> {
        let mut index = 0;
        let mut start = 0_usize;
        while let Some(next) = self.alive.get(index).filter(|next| start.saturating_add(len) > next.start) {
            index += 1;
            start = next.end.next_multiple_of(self.alignment);
        }
        // An arena that is too large fails to be allocated later, and must not overflow here.
        let range = start..start.saturating_add(len).min(isize::MAX as usize);
        self.peak = self.peak.max(range.end);
        self.alive.insert(index, range.clone());
        range
    }

    pub fn free(&mut self, range: &Range<usize>) {
        self.alive.retain(|other| other != range);
    }
}
