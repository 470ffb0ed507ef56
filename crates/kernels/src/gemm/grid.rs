//! The tasks of a product, which form a grid of bands of rows by groups of panels.

use std::ops::Range;

use super::pack::panel_width;
use super::tile::MAX_ROWS;
use crate::Cpu;
use crate::cpu::share;

/// The number of rows for each thread that repays its reading all the weights, up to [`MAX_SHARED_BYTES`] of them.
const OWN_ROWS: usize = 48;
const MAX_SHARED_BYTES: usize = 4 << 20;

/// The sizes of a product that bear on its tasks.
pub(crate) struct Extent {
    pub rows: usize,
    pub columns: usize,
    pub weight_bytes: usize,
}

pub(crate) struct TaskGrid {
    pub tiles: usize,
    panels: usize,
    bands: usize,
    groups: usize,
    /// Whether neighbouring tasks, which go to one thread, share their panels and not their rows.
    shares_panels: bool,
    is_serial: bool,
}

impl TaskGrid {
    /// About `wanted` tasks, none of which has more than `most_tiles` tiles of rows.
    pub fn new(cpu: Cpu<'_>, Extent { rows, columns, weight_bytes }: Extent, most_tiles: usize, wanted: usize) -> Self {
        let threads = cpu.threads();
        let tiles = rows.div_ceil(MAX_ROWS);
        let panels = columns.div_ceil(panel_width(cpu.level()));
        // A thread that keeps its rows from one kernel to the next finds them in its own cache.
        let keeps_rows = rows >= OWN_ROWS * threads && weight_bytes <= MAX_SHARED_BYTES;
        let shares_panels = columns > rows && panels >= 2 * threads && !keeps_rows;
        let fewest_bands = tiles.div_ceil(most_tiles);
        if wanted == 1 {
            return Self { tiles, panels, bands: fewest_bands, groups: 1, shares_panels, is_serial: true };
        }
        // A band of few tiles would not repay bringing the weights into the cache.
        let bands = if shares_panels { fewest_bands } else { wanted.min(tiles / 8).max(fewest_bands) };
        let groups = wanted.div_ceil(bands).min(panels);
        let is_even = groups.is_multiple_of(threads) || bands * groups >= 4 * threads && shares_panels;
        let bands = if is_even { bands } else { bands.next_multiple_of(threads) };
        Self { tiles, panels, bands: bands.min(tiles), groups, shares_panels, is_serial: false }
    }

    /// A task's tiles of rows, and its panels.
    pub fn task(&self, index: usize) -> (Range<usize>, Range<usize>) {
        let (band, group) = if self.shares_panels {
            (index % self.bands, index / self.bands)
        } else {
            (index / self.groups, index % self.groups)
        };
        (share(self.tiles, self.bands, band), share(self.panels, self.groups, group))
    }

    /// The first panel of the next task, if there is one.
    pub fn first_panel_after(&self, index: usize) -> Option<usize> {
        (index + 1 < self.bands * self.groups).then(|| self.task(index + 1).1.start)
    }

    pub fn for_each(&self, cpu: Cpu<'_>, task: impl Fn(usize) + Sync) {
        let count = self.bands * self.groups;
        if self.is_serial { (0..count).for_each(task) } else { cpu.for_each(count, task) }
    }
}
