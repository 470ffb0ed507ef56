//! Cutting a matrix product into tiles and its depth into parts, so that every multiprocessor has work.

use super::launch::Divisor;
use super::status::MAX_COUNTERS;
use super::{Cuda, Error};

/// The depth passes through shared memory in slices of at most this.
const SLICE: usize = 16;
/// The depth is not cut into shorter parts than this, nor into more.
const MIN_PART_DEPTH: usize = 2 * SLICE;
const MAX_PARTS: usize = 32;
/// Parts are not made for more blocks than this on each multiprocessor, which bounds the memory of their sums.
const MAX_BLOCKS_EACH: usize = 4;
/// The estimated cycles in which the parts of a tile meet, and the bytes that the last of them then reads in each cycle.
const JOIN_CYCLES: usize = 1500;
const JOIN_BYTES_PER_CYCLE: usize = 64;

/// A size of tile. The cycles are estimates, from the share of multiply-adds in the kernel's inner loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tile {
    /// How the names of its kernels begin.
    pub name: &'static str,
    pub side: usize,
    cycles_per_depth: usize,
    fixed_cycles: usize,
}

pub(super) const SMALL: Tile = Tile { name: "small", side: 64, cycles_per_depth: 64, fixed_cycles: 600 };
pub(super) const LARGE: Tile = Tile { name: "large", side: 128, cycles_per_depth: 192, fixed_cycles: 1500 };

/// Several products of one size, none of which is empty.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub products: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub tile: Tile,
    tiles: usize,
    parts: usize,
    part_depth: usize,
}

#[repr(C)]
pub(super) struct Parts {
    sums: u64,
    arrivals: u64,
    count: Divisor,
    depth: u32,
}

impl Tiling {
    /// The tiling that is estimated to end soonest. Large tiles reuse more of what they load, and parts make more blocks.
    pub fn choose(sizes: Sizes, tiles: &[Tile], multiprocessors: usize) -> Self {
        let all = tiles.iter().flat_map(|&tile| (1..=MAX_PARTS).map(move |parts| Self::new(sizes, tile, parts)));
        let can_be_cut = |tiling: &Self| {
            tiling.part_depth >= MIN_PART_DEPTH
                && tiling.tiles <= MAX_COUNTERS
                && tiling.blocks() <= MAX_BLOCKS_EACH * multiprocessors
        };
        let possible = all.filter(|tiling| tiling.parts == 1 || can_be_cut(tiling));
        possible.min_by_key(|tiling| tiling.cycles(multiprocessors)).expect("an uncut depth is always possible")
    }

    fn new(sizes: Sizes, tile: Tile, parts: usize) -> Self {
        let part_depth = sizes.depth.div_ceil(parts).next_multiple_of(SLICE);
        let tiles = sizes.products * sizes.rows.div_ceil(tile.side) * sizes.columns.div_ceil(tile.side);
        Self { tile, tiles, parts: sizes.depth.div_ceil(part_depth), part_depth }
    }

    pub fn blocks(self) -> usize {
        self.tiles * self.parts
    }

    fn tile_bytes(self) -> usize {
        self.tile.side * self.tile.side * size_of::<f32>()
    }

    fn cycles(self, multiprocessors: usize) -> usize {
        let block = self.tile.fixed_cycles + self.part_depth * self.tile.cycles_per_depth;
        let join = JOIN_CYCLES + self.parts * self.tile_bytes() / JOIN_BYTES_PER_CYCLE;
        self.blocks().div_ceil(multiprocessors).saturating_mul(block).saturating_add(usize::from(self.parts > 1) * join)
    }
}

impl Cuda<'_> {
    /// Calls `launch` with the memory in which the parts of a tiling meet.
    pub(super) fn with_parts_of(
        self,
        tiling: Tiling,
        launch: impl FnOnce(Parts) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let count = Divisor::new(tiling.parts)?;
        let depth = super::launch::narrow(tiling.part_depth, "the depth of a product")?;
        if tiling.parts == 1 {
            return launch(Parts { sums: 0, arrivals: 0, count, depth });
        }
        self.with_temporary(tiling.blocks() * tiling.tile_bytes(), |sums| {
            self.with_counters(tiling.tiles, |arrivals| {
                launch(Parts { sums: self.address(sums), arrivals, count, depth })
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The 3x3 layers of ResNet-50, on an A100 and an H100.
    #[test]
    fn nearly_every_multiprocessor_has_work_to_the_end() {
        for (multiprocessors, batch) in [(108, 1), (108, 32), (132, 1), (132, 32)] {
            for (side, channels) in [(56, 64), (28, 128), (14, 256), (7, 512)] {
                let sizes = Sizes { products: 1, rows: batch * side * side, depth: 9 * channels, columns: channels };
                let tiling = Tiling::choose(sizes, &[SMALL, LARGE], multiprocessors);
                let share = tiling.blocks() as f32 / tiling.blocks().next_multiple_of(multiprocessors) as f32;
                assert!(share > 0.7, "{tiling:?} at batch {batch} on {multiprocessors}");
                assert!(batch == 1 || channels == 64 || tiling.tile == LARGE, "{tiling:?} on {multiprocessors}");
            }
        }
    }
}
