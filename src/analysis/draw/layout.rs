//! Where the boxes and the lines go: a layered (Sugiyama) layout, ordered by the barycentre method.
//!
//! Boxes stand in the even rows. A line has a waypoint in every row that it passes, shared by all its users, and the
//! first of them holds its label. So has the arc of a race.

use std::iter::repeat_n;
use std::ops::Range;

use chainrt_core::error::{Error, Result};

use super::figure::Figure;

const MAX_SPOTS: usize = 200_000;
/// The space between two spots of a row, and between two rows.
const GAP: f64 = 14.0;
const ROW_GAP: f64 = 13.0;
/// The room beneath two boxes for the arc that joins them.
const ARC_HEIGHT: f64 = 44.0;
/// The rows are swept downwards and upwards in turn. Only the first sweeps may change the order within a row.
const SWEEPS: usize = 13;
const REORDERING_SWEEPS: usize = 7;

#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub width: f64,
    pub height: f64,
}

/// A box, or a waypoint of a line.
#[derive(Default)]
pub(super) struct Spot {
    /// The coordinates are those of the spot's centre.
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
    pub row: usize,
    /// The height of the tallest spot in the row.
    pub row_height: f64,
    /// The spots in the row above that this one is joined to.
    above: Vec<usize>,
    /// The spots in the row below that this one is joined to.
    below: Vec<usize>,
}

pub(super) struct Layout {
    /// A spot for each node of the figure, and then the waypoints.
    pub spots: Vec<Spot>,
    /// For each line, the indices of its waypoints, from the top down.
    pub waypoints: Vec<Range<usize>>,
    /// The same for each race. One between boxes of the same row has a single waypoint, beneath them.
    pub race_waypoints: Vec<Range<usize>>,
    pub width: f64,
    pub height: f64,
}

#[derive(Clone, Copy)]
enum Sweep {
    Down,
    Up,
}

impl Layout {
    pub fn of(figure: &Figure, node_sizes: &[Size], label_sizes: &[Size], race_sizes: &[Size]) -> Result<Self> {
        let mut layout =
            Self { spots: Vec::new(), waypoints: Vec::new(), race_waypoints: Vec::new(), width: 0.0, height: 0.0 };
        for (&size, rank) in node_sizes.iter().zip(ranks(figure)) {
            layout.add_spot(size, 2 * rank);
        }
        for (line, &label_size) in figure.lines.iter().zip(label_sizes) {
            let waypoints = layout.add_line(line.from, &Vec::from_iter(line.to.iter().copied()), label_size)?;
            layout.waypoints.push(waypoints);
        }
        for (race, &label_size) in figure.races.iter().zip(race_sizes) {
            let waypoints = layout.add_race(race.nodes, label_size)?;
            layout.race_waypoints.push(waypoints);
        }
        let mut rows = layout.rows();
        layout.arrange_rows(&mut rows);
        layout.stack_rows(&rows);
        Ok(layout)
    }

    fn add_spot(&mut self, size: Size, row: usize) -> usize {
        self.spots.push(Spot { width: size.width, height: size.height, row, ..Spot::default() });
        self.spots.len() - 1
    }

    /// Adds a waypoint in each row between the line's source and its lowest user.
    fn add_line(&mut self, source: usize, users: &[usize], label_size: Size) -> Result<Range<usize>> {
        let first_row = self.spots[source].row + 1;
        let end_row = users.iter().map(|&user| self.spots[user].row).max().unwrap_or(first_row);
        let first_waypoint = self.spots.len();
        if first_waypoint + end_row - first_row > MAX_SPOTS {
            return Err(Error::Invalid("the picture is too large to lay out; fold more of it, or write DOT".into()));
        }
        let mut previous = source;
        for row in first_row..end_row {
            let waypoint = self.add_spot(if row == first_row { label_size } else { Size::default() }, row);
            self.join(previous, waypoint);
            previous = waypoint;
        }
        for &user in users {
            let row_above = self.spots[user].row - 1;
            self.join(first_waypoint + row_above - first_row, user);
        }
        Ok(first_waypoint..self.spots.len())
    }

    fn add_race(&mut self, mut nodes: [usize; 2], label_size: Size) -> Result<Range<usize>> {
        nodes.sort_by_key(|&node| self.spots[node].row);
        let [upper, lower] = nodes;
        if self.spots[upper].row < self.spots[lower].row {
            return self.add_line(upper, &[lower], label_size);
        }
        let label = self.add_spot(Size { height: ARC_HEIGHT, ..label_size }, self.spots[upper].row + 1);
        nodes.into_iter().for_each(|node| self.join(node, label));
        Ok(label..label + 1)
    }

    fn join(&mut self, upper: usize, lower: usize) {
        self.spots[upper].below.push(lower);
        self.spots[lower].above.push(upper);
    }

    /// The indices of the spots in each row.
    fn rows(&self) -> Vec<Vec<usize>> {
        let row_count = self.spots.iter().map(|spot| spot.row + 1).max().unwrap_or(0);
        let mut rows = vec![Vec::new(); row_count];
        for (index, spot) in self.spots.iter().enumerate() {
            rows[spot.row].push(index);
        }
        rows
    }

    /// Chooses the `x` of each spot.
    fn arrange_rows(&mut self, rows: &mut [Vec<usize>]) {
        for sweep_index in 0..SWEEPS {
            let sweep = if sweep_index % 2 == 0 { Sweep::Down } else { Sweep::Up };
            for step in 0..rows.len() {
                let row_index = match sweep {
                    Sweep::Down => step,
                    Sweep::Up => rows.len() - 1 - step,
                };
                let row = &mut rows[row_index];
                self.move_to_barycentres(row, sweep);
                if sweep_index < REORDERING_SWEEPS {
                    row.sort_by(|&a, &b| self.spots[a].x.total_cmp(&self.spots[b].x));
                }
                self.remove_overlaps(row);
            }
        }
    }

    /// Moves each spot to the mean of its neighbours in the row that was swept last, or in the other if it has none.
    fn move_to_barycentres(&mut self, row: &[usize], sweep: Sweep) {
        for &index in row {
            let spot = &self.spots[index];
            let neighbours = match sweep {
                Sweep::Down if !spot.above.is_empty() => &spot.above,
                Sweep::Up if spot.below.is_empty() => &spot.above,
                _ => &spot.below,
            };
            if !neighbours.is_empty() {
                let sum: f64 = neighbours.iter().map(|&other| self.spots[other].x).sum();
                self.spots[index].x = sum / neighbours.len() as f64;
            }
        }
    }

    /// Moves the spots of a row as little as keeps them in order and apart, by pooling adjacent violators.
    ///
    /// Each spot's position is its place in a tightly packed row, plus a shift. Spots overlap just where the shift falls
    /// from one to the next, so those are pooled, and share the mean of their shifts.
    fn remove_overlaps(&mut self, row: &[usize]) {
        let mut packed_positions = Vec::new();
        let mut packed_width = 0.0;
        let mut pools = Vec::<Pool>::new();
        for spot in row.iter().map(|&index| &self.spots[index]) {
            packed_positions.push(packed_width + spot.width / 2.0);
            let mut pool = Pool { total_shift: spot.x - packed_width - spot.width / 2.0, len: 1 };
            packed_width += spot.width + GAP;
            while let Some(previous) = pools.pop_if(|previous| previous.shift() > pool.shift()) {
                pool = Pool { total_shift: pool.total_shift + previous.total_shift, len: pool.len + previous.len };
            }
            pools.push(pool);
        }
        let shifts = pools.iter().flat_map(|pool| repeat_n(pool.shift(), pool.len));
        for ((&index, packed_position), shift) in row.iter().zip(packed_positions).zip(shifts) {
            self.spots[index].x = packed_position + shift;
        }
    }

    /// Chooses the `y` of each spot, moves the picture's left edge to 0, and measures the picture.
    fn stack_rows(&mut self, rows: &[Vec<usize>]) {
        let left = self.spots.iter().map(|spot| spot.x - spot.width / 2.0).fold(f64::INFINITY, f64::min);
        for row in rows {
            let row_height = row.iter().map(|&index| self.spots[index].height).fold(0.0, f64::max);
            for &index in row {
                let spot = &mut self.spots[index];
                spot.x -= left;
                spot.y = self.height + row_height / 2.0;
                spot.row_height = row_height;
                self.width = self.width.max(spot.x + spot.width / 2.0);
            }
            self.height += row_height + ROW_GAP;
        }
    }
}

/// Neighbouring spots that move as one.
struct Pool {
    total_shift: f64,
    len: usize,
}

impl Pool {
    fn shift(&self) -> f64 {
        self.total_shift / self.len as f64
    }
}

/// The layer of each node, which is below all that it takes. One that takes nothing sinks to just above its first user.
fn ranks(figure: &Figure) -> Vec<usize> {
    let mut users = vec![Vec::<usize>::new(); figure.nodes.len()];
    for line in &figure.lines {
        users[line.from].extend(&line.to);
    }
    let mut ranks = vec![0; figure.nodes.len()];
    for (node, users) in users.iter().enumerate() {
        for &user in users {
            ranks[user] = ranks[user].max(ranks[node] + 1);
        }
    }
    for (node, users) in users.iter().enumerate() {
        if ranks[node] == 0
            && let Some(first_user) = users.iter().map(|&user| ranks[user]).min()
        {
            ranks[node] = first_user - 1;
        }
    }
    ranks
}
