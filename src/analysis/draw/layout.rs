//! Where the boxes and the lines go: a layered layout.
//!
//! Boxes stand in the even rows. A line has a waypoint in every row that it passes, shared by all its users, and the
//! first of them holds its label.

use chainrt_core::error::{Error, Result};

use super::figure::Figure;

const MAX_SPOTS: usize = 200_000;
const GAP: f64 = 14.0;
const ROW_GAP: f64 = 13.0;
const SWEEPS: usize = 12;

/// A box, or a waypoint.
#[derive(Default)]
pub(super) struct Spot {
    /// The middle.
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
    /// That of the tallest spot beside it.
    pub row_height: f64,
    pub row: usize,
    /// Those in the row above, and in the row below.
    neighbours: [Vec<usize>; 2],
}

pub(super) struct Layout {
    /// The nodes come first.
    pub spots: Vec<Spot>,
    /// For each line, its waypoints.
    pub lanes: Vec<std::ops::Range<usize>>,
    pub width: f64,
    pub height: f64,
}

impl Layout {
    /// The sizes are those of the nodes, and of the lines' labels.
    pub fn of(figure: &Figure, nodes: &[[f64; 2]], labels: &[[f64; 2]]) -> Result<Self> {
        let spot = |[width, height]: [f64; 2], row| Spot { width, height, row, ..Spot::default() };
        let spots = nodes.iter().zip(ranks(figure)).map(|(&size, rank)| spot(size, 2 * rank)).collect();
        let mut layout = Self { spots, lanes: Vec::new(), width: 0.0, height: 0.0 };
        for (line, &label) in figure.lines.iter().zip(labels) {
            let (top, start) = (layout.spots[line.from].row + 1, layout.spots.len());
            let bottom = line.to.iter().map(|&to| layout.spots[to].row).max().unwrap_or(top);
            if start + bottom - top > MAX_SPOTS {
                return Err(Error::Invalid(
                    "the picture is too large to lay out; fold more of it, or write DOT".into(),
                ));
            }
            for row in top..bottom {
                layout.spots.push(spot(if row == top { label } else { [0.0; 2] }, row));
                layout.join(if row == top { line.from } else { layout.spots.len() - 2 }, layout.spots.len() - 1);
            }
            line.to.iter().for_each(|&to| layout.join(start + layout.spots[to].row - 1 - top, to));
            layout.lanes.push(start..layout.spots.len());
        }
        layout.place();
        Ok(layout)
    }

    fn join(&mut self, upper: usize, lower: usize) {
        self.spots[upper].neighbours[1].push(lower);
        self.spots[lower].neighbours[0].push(upper);
    }

    fn place(&mut self) {
        let mut rows = vec![Vec::new(); self.spots.iter().map(|spot| spot.row + 1).max().unwrap_or(0)];
        self.spots.iter().enumerate().for_each(|(index, spot)| rows[spot.row].push(index));
        for sweep in 0..=SWEEPS {
            let side = sweep % 2;
            for step in 0..rows.len() {
                let row = if side == 0 { step } else { rows.len() - 1 - step };
                self.arrange(&mut rows[row], side, sweep <= SWEEPS / 2);
            }
        }
        let left = self.spots.iter().map(|spot| spot.x - spot.width / 2.0).fold(f64::INFINITY, f64::min);
        for row in &rows {
            let height = row.iter().map(|&index| self.spots[index].height).fold(0.0, f64::max);
            for &index in row {
                let spot = &mut self.spots[index];
                (spot.x, spot.y, spot.row_height) = (spot.x - left, self.height + height / 2.0, height);
                self.width = self.width.max(spot.x + spot.width / 2.0);
            }
            self.height += height + ROW_GAP;
        }
    }

    /// Puts each spot of a row as near to the mean of its neighbours on one side as the others allow.
    fn arrange(&mut self, row: &mut [usize], side: usize, may_reorder: bool) {
        for &index in row.iter() {
            let spot = &self.spots[index];
            let near = &spot.neighbours[if spot.neighbours[side].is_empty() { 1 - side } else { side }];
            if !near.is_empty() {
                self.spots[index].x = near.iter().map(|&other| self.spots[other].x).sum::<f64>() / near.len() as f64;
            }
        }
        if may_reorder {
            row.sort_by(|&a, &b| self.spots[a].x.total_cmp(&self.spots[b].x));
        }
        // Spots that would overlap are pooled, and move as one: the sum of their wishes, and their number.
        let (mut pools, mut offsets, mut end) = (Vec::<(f64, usize)>::new(), Vec::new(), 0.0);
        for spot in row.iter().map(|&index| &self.spots[index]) {
            offsets.push(end + spot.width / 2.0);
            let mut pool = (spot.x - end - spot.width / 2.0, 1);
            end += spot.width + GAP;
            while let Some(last) = pools.pop_if(|last| last.0 / last.1 as f64 > pool.0 / pool.1 as f64) {
                pool = (pool.0 + last.0, pool.1 + last.1);
            }
            pools.push(pool);
        }
        let shifts = pools.iter().flat_map(|&(sum, count)| std::iter::repeat_n(sum / count as f64, count));
        for ((&index, offset), shift) in row.iter().zip(offsets).zip(shifts) {
            self.spots[index].x = offset + shift;
        }
    }
}

/// Each node is below all that it takes. One that takes nothing sinks to just above its first user.
fn ranks(figure: &Figure) -> Vec<usize> {
    let mut edges: Vec<_> = figure.lines.iter().flat_map(|line| line.to.iter().map(|&to| (line.from, to))).collect();
    edges.sort_unstable();
    let (mut ranks, mut first_users) = (vec![0; figure.nodes.len()], vec![usize::MAX; figure.nodes.len()]);
    for &(from, to) in &edges {
        ranks[to] = ranks[to].max(ranks[from] + 1);
    }
    for &(from, to) in edges.iter().filter(|edge| ranks[edge.0] == 0) {
        first_users[from] = first_users[from].min(ranks[to]);
    }
    ranks.into_iter().zip(first_users).map(|(rank, user)| if user == usize::MAX { rank } else { user - 1 }).collect()
}
