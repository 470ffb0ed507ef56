//! The dependency graph of a block. Data and chains alone order ops, so this is all the order that there is.

use chainrt_dialect::Value;
use foldhash::HashMap;
use petgraph::graph::{DiGraph, NodeIndex};

/// An edge for each use of a value, from the node that defines it.
pub(crate) type Dependencies = DiGraph<(), Value>;

/// The graph of some ops of one block, each given by its operands and its results. Node `i` is the `i`th, so if they are
/// in the order of the text, the nodes are in a topological order. Values that none of them defines make no edge.
pub(crate) fn of<'a, R: IntoIterator<Item = Value>>(
    ops: impl Iterator<Item = (&'a [Value], R)> + Clone,
) -> Dependencies {
    let mut graph = Dependencies::default();
    let mut producers = HashMap::default();
    for (_, results) in ops.clone() {
        let node = graph.add_node(());
        producers.extend(results.into_iter().map(|result| (result, node)));
    }
    for (user, (operands, _)) in ops.enumerate() {
        for value in operands {
            if let Some(&producer) = producers.get(value) {
                graph.add_edge(producer, NodeIndex::new(user), *value);
            }
        }
    }
    graph
}
