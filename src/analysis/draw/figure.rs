//! What is in a picture, apart from where: boxes, and the lines between them.

use indexmap::IndexSet;

use crate::Device;

pub(super) const RACE_COLOUR: &str = "#d1242f";
pub(super) const TRANSFER_COLOUR: &str = "#c25b00";
pub(super) const LINE_COLOUR: &str = "#57606a";

#[derive(Debug)]
pub(super) struct Figure {
    pub title: String,
    /// The op that runs this block, unless it is the first of the picture.
    pub caller: Option<Caller>,
    /// The nodes are in a topological order: every line leads to later ones.
    pub nodes: Vec<Node>,
    pub lines: Vec<Line>,
    pub races: IndexSet<Race>,
}

/// A node of an earlier figure.
#[derive(Clone, Copy, Debug)]
pub(super) struct Caller {
    pub figure: usize,
    pub node: usize,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Race {
    /// The two nodes that race. They are the same one for a race within a loop or a folded box.
    pub nodes: [usize; 2],
    pub label: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// An argument or a result.
    Port,
    Op,
    /// Several ops in one box.
    Folded,
}

#[derive(Debug)]
pub(super) struct Node {
    pub kind: Kind,
    pub labels: Vec<String>,
    pub device: Option<Device>,
}

/// One value on its way to all its users. `from` and `to` are indices of nodes.
#[derive(Debug)]
pub(super) struct Line {
    pub from: usize,
    pub to: IndexSet<usize>,
    pub label: String,
    pub is_chain: bool,
    pub is_transfer: bool,
}

impl Node {
    pub fn colour(&self) -> &'static str {
        const CPUS: [&str; 4] = ["#ddf4ff", "#fff8c5", "#fbefff", "#ffe7d1"];
        const GPUS: [&str; 4] = ["#c9f5d3", "#b3ecec", "#e2f0a8", "#ffd6e8"];
        self.device.map_or("#f6f8fa", |device| {
            let palette = if device.is_gpu() { GPUS } else { CPUS };
            palette[usize::from(device.ordinal()) % palette.len()]
        })
    }
}
