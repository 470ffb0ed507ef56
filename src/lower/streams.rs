//! Cutting a dependency graph into streams.
//!
//! A stream starts when all the values that it takes from other streams are there, and then runs to its end on one
//! thread without waiting. Putting ops in one stream saves synchronisation, but makes each wait for the others. Ops
//! are placed one by one in topological order, by estimates of when each would finish with threads to spare: an op
//! joins a stream if that delays neither it nor the stream by more than the threshold.
//!
//! Two rules are not matters of cost. An op joins no stream earlier than its producers', so streams form no cycle.
//! And the ops of a stream all depend on the same [pending] results.

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use crate::analysis::dependencies::Dependencies;
use crate::analysis::pending::{self, Class};

#[derive(Clone, Copy)]
pub(super) struct Weight {
    pub cost: u64,
    /// Whether the op's results can arrive after it has returned.
    pub may_wait: bool,
}

#[derive(Default)]
pub(super) struct PlannedStream {
    /// Indices of nodes, in order.
    pub nodes: Vec<usize>,
    pub cost: u64,
    pub is_heavy: bool,
    start: u64,
    class: Class,
}

impl PlannedStream {
    fn end(&self) -> u64 {
        self.start.saturating_add(self.cost)
    }
}

pub(super) fn one_each(count: usize) -> Vec<PlannedStream> {
    (0..count).map(|node| PlannedStream { nodes: vec![node], ..PlannedStream::default() }).collect()
}

pub(super) fn cut(graph: &Dependencies, weights: &[Weight], threshold: u64) -> Vec<PlannedStream> {
    let remaining = remaining_costs(graph, weights);
    let classes = pending::classes(graph, |node| weights[node].may_wait);
    let mut streams = Vec::<PlannedStream>::new();
    let mut newest_of_class = foldhash::HashMap::<Class, usize>::default();
    // The stream of each node so far, and when the node is expected to finish.
    let mut placed = Vec::<(usize, u64)>::with_capacity(weights.len());
    for (node, weight) in weights.iter().enumerate() {
        let inputs = || graph.edges_directed(NodeIndex::new(node), Incoming);
        let producers = || inputs().map(|edge| placed[edge.source().index()]);
        let class = classes[node];
        let latest = producers().map(|producer| producer.0).max().unwrap_or(0);
        let ready = producers().map(|producer| producer.1).max().unwrap_or(0);
        let imports_ready = |stream: usize| {
            producers().filter(|producer| producer.0 != stream).map(|producer| producer.1).max().unwrap_or(0)
        };
        let admits = |&index: &usize| {
            let Some(stream) = streams.get(index).filter(|stream| index >= latest && stream.class == class) else {
                return false;
            };
            let op_is_not_held_up = remaining[node] < threshold || stream.end().saturating_sub(ready) < threshold;
            let stream_is_not_held_up =
                stream.cost < threshold || imports_ready(index).saturating_sub(stream.start) < threshold;
            op_is_not_held_up && stream_is_not_held_up
        };
        let index =
            [latest].into_iter().chain(newest_of_class.get(&class).copied()).find(admits).unwrap_or_else(|| {
                streams.push(PlannedStream { class, ..PlannedStream::default() });
                newest_of_class.insert(class, streams.len() - 1);
                streams.len() - 1
            });
        let stream = &mut streams[index];
        stream.start = stream.start.max(imports_ready(index));
        stream.cost = stream.cost.saturating_add(weight.cost);
        stream.is_heavy = stream.cost >= threshold;
        stream.nodes.push(node);
        placed.push((index, stream.end()));
    }
    streams
}

/// For each node, the cost of the most expensive path that starts with it.
fn remaining_costs(graph: &Dependencies, weights: &[Weight]) -> Vec<u64> {
    let mut remaining = vec![0_u64; weights.len()];
    for node in graph.node_indices().rev() {
        let after = graph.neighbors_directed(node, Outgoing).map(|user| remaining[user.index()]).max().unwrap_or(0);
        remaining[node.index()] = after.saturating_add(weights[node.index()].cost);
    }
    remaining
}
