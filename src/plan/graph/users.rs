//! What reads each value of a graph.

use smallvec::SmallVec;

use super::{Graph, NodeId, ValueId};

impl Graph {
    /// What reads each value, as the graph now stands.
    pub fn users(&self) -> Users {
        let mut users = vec![SmallVec::new(); self.values.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            for (operand, input) in node.inputs.iter().enumerate() {
                users[input.value].push(Some(User { node: id, operand }));
            }
        }
        for output in &self.outputs {
            users[output.value].push(None);
        }
        Users(users)
    }
}

/// A node that reads a value, and as which of its operands.
#[derive(Clone, Copy)]
pub(in crate::plan) struct User {
    pub node: NodeId,
    pub operand: usize,
}

/// The users of each value. `None` stands for an output of the region.
pub(in crate::plan) struct Users(Vec<SmallVec<[Option<User>; 1]>>);

impl Users {
    pub fn of(&self, value: ValueId) -> &[Option<User>] {
        &self.0[value]
    }

    /// The user of a value that has exactly one, and is no output.
    pub fn only(&self, value: ValueId) -> Option<User> {
        if let [only] = self.0[value][..] { only } else { None }
    }

    /// Notes that the only user of a value is now another.
    pub fn replace_only(&mut self, value: ValueId, user: User) {
        self.0[value][0] = Some(user);
    }

    /// The only user of a node's first result.
    pub fn only_after(&self, graph: &Graph, node: NodeId) -> Option<User> {
        self.only(*graph.nodes[node].outputs.first()?)
    }

    /// The node that has the first result of `node` as its first operand, if nothing else reads that.
    pub fn successor(&self, graph: &Graph, node: NodeId) -> Option<NodeId> {
        self.only_after(graph, node).filter(|user| user.operand == 0).map(|user| user.node)
    }

    /// What `key` gives for every user of a value, if it gives the same for all and the value is no output.
    pub fn agree_on<T: Copy + PartialEq>(&self, value: ValueId, key: impl Fn(User) -> Option<T>) -> Option<T> {
        let mut keys = self.of(value).iter().map(|&user| key(user?));
        let first = keys.next()??;
        keys.all(|other| other == Some(first)).then_some(first)
    }
}
