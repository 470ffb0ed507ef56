//! The order within a block, in which a call may give one result before its callee has done the work for another.

use chainrt_dialect::{Block, Module, Op, Value};
use foldhash::HashMap;
use petgraph::graph::NodeIndex;

use super::reach::Dag;

/// The dependency graph of a block. It has a node for each argument, for each op, and for each result of an op that runs
/// other blocks. The results of any other op share the op's node.
pub(crate) struct Order {
    pub graph: Dag,
    starts: HashMap<Op, NodeIndex>,
    values: HashMap<Value, NodeIndex>,
}

impl Order {
    pub fn of(module: &Module, block: Block, runs_blocks: impl Fn(Op) -> bool) -> Self {
        let mut graph = Dag::new();
        let mut starts = HashMap::default();
        let mut values = HashMap::default();
        for &argument in &module[block].arguments {
            values.insert(argument, graph.add_node(()));
        }
        for &op in &module[block].ops {
            let start = graph.add_node(());
            starts.insert(op, start);
            for &source in module[op].operands.iter().filter_map(|operand| values.get(operand)) {
                graph.add_edge(source, start, ());
            }
            if runs_blocks(op) {
                for result in module[op].results.iter() {
                    let node = graph.add_node(());
                    graph.add_edge(start, node, ());
                    values.insert(result, node);
                }
            } else {
                values.extend(module[op].results.iter().map(|result| (result, start)));
            }
        }
        Self { graph, starts, values }
    }

    /// The node at which `op` starts, once all its operands are there.
    pub fn start(&self, op: Op) -> NodeIndex {
        self.starts[&op]
    }

    /// The node at which `value` is there, or `None` for a value from outside the block.
    pub fn value(&self, value: Value) -> Option<NodeIndex> {
        self.values.get(&value).copied()
    }
}
