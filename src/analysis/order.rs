//! The order within a block, in which a call may give one result before its callee has done the work for another.

use chainrt_dialect::{Block, Module, Op, Value};
use foldhash::HashMap;
use petgraph::graph::NodeIndex;

use super::reach::Dag;

/// A node for each argument, for each op, and for each result of an op that runs other blocks.
pub(crate) struct Order {
    pub graph: Dag,
    starts: HashMap<Op, NodeIndex>,
    values: HashMap<Value, NodeIndex>,
}

impl Order {
    pub fn of(module: &Module, block: Block, runs_blocks: impl Fn(Op) -> bool) -> Self {
        let (mut graph, mut starts) = (Dag::new(), HashMap::default());
        let mut values: HashMap<_, _> = module[block].arguments.iter().map(|&it| (it, graph.add_node(()))).collect();
        for &op in &module[block].ops {
            let (start, is_split) = (graph.add_node(()), runs_blocks(op));
            starts.insert(op, start);
            for &source in module[op].operands.iter().filter_map(|operand| values.get(operand)) {
                graph.add_edge(source, start, ());
            }
            for result in module[op].results.iter() {
                let node = if is_split { graph.add_node(()) } else { start };
                graph.extend_with_edges(is_split.then_some((start, node)));
                values.insert(result, node);
            }
        }
        Self { graph, starts, values }
    }

    pub fn start(&self, op: Op) -> NodeIndex {
        self.starts[&op]
    }

    /// `None` for a value from outside the block.
    pub fn value(&self, value: Value) -> Option<NodeIndex> {
        self.values.get(&value).copied()
    }
}
