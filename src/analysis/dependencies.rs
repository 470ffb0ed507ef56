//! The dependency graph of a block. Data and chains alone order ops, so this is all the order that there is.

use chainrt_dialect::{Module, Op, Value};
use foldhash::HashMap;
use petgraph::graph::{DiGraph, NodeIndex};

/// A node for each op, and an edge from the op that defines a value to each op that uses it.
pub(crate) type Dependencies = DiGraph<Op, Value>;

/// The graph of some ops of one block. Node `i` is `ops[i]`, so if they are in the order of the text, the nodes are
/// in a topological order. Values that none of them defines make no edge.
pub(crate) fn of(module: &Module, ops: &[Op]) -> Dependencies {
    let mut graph = Dependencies::with_capacity(ops.len(), 2 * ops.len());
    let nodes: HashMap<Op, NodeIndex> = ops.iter().map(|&op| (op, graph.add_node(op))).collect();
    for (user, &op) in ops.iter().enumerate() {
        for &value in &module[op].operands {
            if let Some(&producer) = module.defining_op(value).and_then(|producer| nodes.get(&producer)) {
                graph.add_edge(producer, NodeIndex::new(user), value);
            }
        }
    }
    graph
}
