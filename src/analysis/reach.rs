//! Whether one node of a graph leads to another, for many pairs at once.

use fixedbitset::FixedBitSet;
use petgraph::Direction::{self, Incoming};
use petgraph::graph::{DiGraph, NodeIndex};
use smallvec::SmallVec;

/// A graph whose nodes are in a topological order: every edge leads to a later node.
pub(crate) type Dag = DiGraph<(), ()>;

pub(crate) type NodeGroup = SmallVec<[NodeIndex; 1]>;

/// Asks for a path between two nodes.
#[derive(Clone, Copy)]
pub(crate) struct Query {
    pub from: NodeIndex,
    pub to: NodeIndex,
}

/// The longest path between two nodes.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Path {
    None,
    /// There is an edge and no other way, or the two nodes are one.
    Direct,
    /// There is a path of several edges.
    Longer,
}

/// One sweep over the graph follows this many sources at once, with a bit for each.
const SOURCES_PER_SWEEP: usize = 512;

/// A set of the sources of one sweep.
#[derive(Clone, Copy, Default)]
struct Sources([u64; SOURCES_PER_SWEEP / 64]);

impl Sources {
    fn insert(&mut self, source: usize) {
        self.0[source / 64] |= 1 << (source % 64);
    }

    fn contains(&self, source: usize) -> bool {
        self.0[source / 64] & (1 << (source % 64)) != 0
    }

    fn add_all(&mut self, other: &Self) {
        for (word, other_word) in self.0.iter_mut().zip(&other.0) {
            *word |= other_word;
        }
    }
}

/// The sources that lead to one node, by the least number of edges that a path must have to count.
#[derive(Clone, Copy, Default)]
struct ReachedBy {
    zero_or_more: Sources,
    one_or_more: Sources,
    two_or_more: Sources,
}

/// Answers each query. A sweep covers only the nodes between its first source and its last target, so queries that lie
/// close together cost one pass over the graph in all.
pub(crate) fn paths(graph: &Dag, queries: &[Query]) -> Vec<Path> {
    let mut answers: Vec<Path> =
        queries.iter().map(|query| if query.from == query.to { Path::Direct } else { Path::None }).collect();
    // Only a query that goes forwards needs a search.
    let mut open: Vec<usize> = (0..queries.len()).filter(|&index| queries[index].from < queries[index].to).collect();
    open.sort_unstable_by_key(|&index| queries[index].from);
    let by_source: Vec<&[usize]> = open.chunk_by(|&a, &b| queries[a].from == queries[b].from).collect();
    for batch in by_source.chunks(SOURCES_PER_SWEEP) {
        let sources: Vec<usize> = batch.iter().map(|indices| queries[indices[0]].from.index()).collect();
        let first = sources[0];
        let last = batch.iter().copied().flatten().map(|&index| queries[index].to.index()).max().unwrap_or(first);
        let reached = sweep(graph, &sources, last);
        for (source, &indices) in batch.iter().enumerate() {
            for &index in indices {
                let target = &reached[queries[index].to.index() - first];
                if target.two_or_more.contains(source) {
                    answers[index] = Path::Longer;
                } else if target.one_or_more.contains(source) {
                    answers[index] = Path::Direct;
                }
            }
        }
    }
    answers
}

/// For each node from the first of the sorted `sources` to the node `last`, which of the sources lead to it.
fn sweep(graph: &Dag, sources: &[usize], last: usize) -> Vec<ReachedBy> {
    let first = sources[0];
    let mut reached = vec![ReachedBy::default(); last + 1 - first];
    for (source, &node) in sources.iter().enumerate() {
        reached[node - first].zero_or_more.insert(source);
    }
    for node in first..=last {
        let mut own = reached[node - first];
        for predecessor in graph.neighbors_directed(NodeIndex::new(node), Incoming) {
            let Some(offset) = predecessor.index().checked_sub(first) else { continue };
            own.zero_or_more.add_all(&reached[offset].zero_or_more);
            own.one_or_more.add_all(&reached[offset].zero_or_more);
            own.two_or_more.add_all(&reached[offset].one_or_more);
        }
        reached[node - first] = own;
    }
    reached
}

/// For each group of nodes, the positions of the `marks` that are in the group or lie in `direction` from it.
pub(crate) fn reached_marks(
    graph: &Dag,
    groups: &[NodeGroup],
    direction: Direction,
    marks: &[Option<NodeIndex>],
) -> Vec<FixedBitSet> {
    const MARKS_PER_SWEEP: usize = u64::BITS as usize;
    let node_count = graph.node_count();
    let mut found = vec![FixedBitSet::with_capacity(marks.len()); groups.len()];
    for (batch_index, batch) in marks.chunks(MARKS_PER_SWEEP).enumerate() {
        // Each node gets a bit for each mark of the batch that it reaches.
        let mut reached = vec![0_u64; node_count];
        for (bit, mark) in batch.iter().enumerate() {
            if let Some(node) = mark {
                reached[node.index()] |= 1 << bit;
            }
        }
        // A node is visited after its neighbours in that direction.
        for step in 0..node_count {
            let node = if direction == Incoming { step } else { node_count - 1 - step };
            for neighbour in graph.neighbors_directed(NodeIndex::new(node), direction) {
                reached[node] |= reached[neighbour.index()];
            }
        }
        for (positions, group) in found.iter_mut().zip(groups) {
            let bits = group.iter().fold(0, |bits, node| bits | reached[node.index()]);
            let set_bits = (0..batch.len()).filter(|bit| bits & (1 << bit) != 0);
            positions.extend(set_bits.map(|bit| batch_index * MARKS_PER_SWEEP + bit));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use petgraph::algo::has_path_connecting;

    use super::*;

    #[test]
    fn it_agrees_with_a_search_for_each_pair() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut graph = Dag::new();
        for index in 0..1500_usize {
            let node = graph.add_node(());
            for _ in 0..rng.usize(..3).min(index) {
                graph.add_edge(NodeIndex::new(rng.usize(index.saturating_sub(6)..index)), node, ());
            }
        }
        let pair = |_| {
            let from = rng.usize(3..1480);
            Query { from: NodeIndex::new(from), to: NodeIndex::new(from + rng.usize(..20) - 3) }
        };
        let pairs: Vec<_> = (0..3000).map(pair).collect();
        for (&Query { from, to }, found) in pairs.iter().zip(paths(&graph, &pairs)) {
            let leads = |from| has_path_connecting(&graph, from, to, None);
            assert_eq!(found != Path::None, leads(from));
            assert_eq!(found == Path::Longer, graph.neighbors(from).any(|next| next != to && leads(next)));
        }
    }
}
