//! Gathering elementwise nodes and reductions along rows into formulas.
//!
//! Going backwards, a node joins the group that all its users are in, so a group has a single result. Every value in
//! a group has either all of the group's elements, or one for each row.

use chainrt_kernels::formula::{Binary, Extent, Formula, MAX_ROW_LEN, RowOp, Term, Unary};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::super::graph::{Action, Graph, NodeId, Use, Users, ValueId};
use super::exact_reciprocal;

struct Group {
    /// The last comes first.
    members: Vec<NodeId>,
    len: usize,
    row_len: Option<usize>,
}

impl Group {
    /// The length of a row if `node` joins, or `None` if it cannot.
    fn admit(&self, graph: &Graph, users: &Users, node: NodeId) -> Option<Option<usize>> {
        let (len, mut row_len) = (graph.len(node), self.row_len);
        let mut require =
            |wanted: usize| (*row_len.get_or_insert(wanted) == wanted && wanted <= MAX_ROW_LEN).then_some(());
        if len != self.len {
            require(Some(self.len / len).filter(|row_len| row_len * len == self.len)?)?;
        }
        if let Action::Row(_, own) = graph.nodes[node].action {
            require(Some(own).filter(|_| graph.nodes[node].inputs[0].len() == self.len)?)?;
        }
        let fits = |&(user, operand): &(NodeId, usize)| match graph.walk(user, operand) {
            walk if walk.is_contiguous() => true,
            walk => graph.len(user) == self.len && walk.as_one_per_row().is_some_and(|run| Some(run) == row_len),
        };
        users.of(graph.nodes[node].outputs[0]).iter().flatten().all(fits).then_some(row_len)
    }
}

pub(super) fn gather(graph: &mut Graph) {
    let (users, mut groups) = (graph.users(), Vec::<Group>::new());
    let mut group_of = vec![None; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        let own_row = match node.action {
            Action::Unary(_) | Action::Binary(_) => None,
            Action::Row(_, len) => Some(len),
            _ => continue,
        };
        let mut homes = users.of(node.outputs[0]).iter().map(|user| user.and_then(|(user, _)| group_of[user]));
        let common = homes.next().flatten().filter(|&first| homes.all(|other| other == Some(first)));
        match common.and_then(|index: usize| Some((index, groups[index].admit(graph, &users, id)?))) {
            Some((index, row_len)) => {
                (group_of[id], groups[index].row_len) = (Some(index), row_len);
                groups[index].members.push(id);
            }
            None => {
                group_of[id] = Some(groups.len());
                let len = if own_row.is_some() { node.inputs[0].len() } else { graph.len(id) };
                groups.push(Group { members: vec![id], len, row_len: own_row });
            }
        }
    }
    for group in groups {
        let mut writer = Writer {
            graph,
            users: &users,
            group: &group,
            terms: Vec::new(),
            inputs: SmallVec::new(),
            known: HashMap::default(),
            positions: HashMap::default(),
        };
        group.members.iter().rev().for_each(|&member| writer.member(member));
        let (root, Writer { terms, inputs, .. }) = (group.members[0], writer);
        group.members[1..].iter().for_each(|&member| drop(graph.absorb(root, member)));
        graph.nodes[root].action = Action::Formula(Box::new(Formula::new(terms, group.row_len.unwrap_or(1))));
        graph.nodes[root].inputs = inputs;
    }
}

struct Writer<'a> {
    graph: &'a Graph,
    users: &'a Users,
    group: &'a Group,
    terms: Vec<Term>,
    inputs: SmallVec<[Use; 2]>,
    /// The term of each member's result.
    known: HashMap<ValueId, usize>,
    /// Of values among the inputs.
    positions: HashMap<ValueId, usize>,
}

impl Writer<'_> {
    fn member(&mut self, id: NodeId) {
        let node = &self.graph.nodes[id];
        let term = match node.action {
            // Its user is a swish, and reads its operand itself.
            Action::Unary(Unary::Sigmoid)
                if id != self.group.members[0]
                    && self.users.only(node.outputs[0]).is_some_and(|(user, _)| self.gate(user).is_some()) =>
            {
                return;
            }
            Action::Binary(_) if let Some(side) = self.gate(id).filter(|&side| !self.is_input(&node.inputs[side])) => {
                Term::Unary(Unary::Swish, self.operand(id, 1 - side))
            }
            Action::Unary(op) => Term::Unary(op, self.operand(id, 0)),
            Action::Binary(Binary::Divide) if let Some(factor) = self.reciprocal(&node.inputs) => {
                let dividend = self.operand(id, 0);
                self.terms.push(Term::Constant(factor));
                Term::Binary(Binary::Multiply, [dividend, self.terms.len() - 1])
            }
            Action::Binary(op) => Term::Binary(op, [self.operand(id, 0), self.operand(id, 1)]),
            Action::Row(op, _) => Term::Row(op, self.operand(id, 0)),
            _ => unreachable!("no other node joins a group"),
        };
        self.terms.push(term);
        self.known.insert(node.outputs[0], self.terms.len() - 1);
    }

    /// For a division by a constant, the factor that gives exactly the same.
    fn reciprocal(&self, operands: &[Use]) -> Option<f32> {
        match (self.graph.floats(&operands[0]), self.graph.floats(&operands[1])?) {
            (None, &[divisor]) => exact_reciprocal(divisor),
            _ => None,
        }
    }

    /// Whether an operand is made outside the group.
    fn is_input(&self, operand: &Use) -> bool {
        let is_member = |node: NodeId| self.group.members.binary_search_by(|member| node.cmp(member)).is_ok();
        !self.graph.values[operand.value].producer.is_some_and(is_member)
    }

    /// For `x * sigmoid(x)`, which operand is the sigmoid, if nothing else reads that.
    fn gate(&self, id: NodeId) -> Option<usize> {
        let node =
            Some(&self.graph.nodes[id]).filter(|node| matches!(node.action, Action::Binary(Binary::Multiply)))?;
        let is_gate = |&side: &usize| {
            let (gate, x) = (&node.inputs[side], &node.inputs[1 - side]);
            let producer = self.graph.values[gate.value].producer.map(|producer| &self.graph.nodes[producer]);
            let is_sigmoid = producer
                .is_some_and(|it| matches!(it.action, Action::Unary(Unary::Sigmoid)) && it.inputs[0].value == x.value);
            is_sigmoid && gate.shape == x.shape && self.users.only(gate.value).is_some()
        };
        (0..2).find(is_gate)
    }

    fn operand(&mut self, user: NodeId, side: usize) -> usize {
        let (node, operand) = (&self.graph.nodes[user], &self.graph.nodes[user].inputs[side]);
        if let Some(&term) = self.known.get(&operand.value) {
            return term;
        }
        let reads_rows = matches!(node.action, Action::Row(RowOp::Sum | RowOp::Mean | RowOp::Max, _));
        let extent = if reads_rows || self.graph.len(user) == self.group.len { Extent::Elements } else { Extent::Rows };
        // A node needs some operand to take its extent from.
        let has_extent = node.inputs.iter().any(|input| self.graph.floats(input).is_none_or(|values| values.len() > 1));
        self.terms.push(match self.graph.floats(operand) {
            Some(&[scalar]) if has_extent => Term::Constant(scalar),
            _ => {
                let position = *self.positions.entry(operand.value).or_insert_with(|| {
                    self.inputs.push(operand.clone());
                    self.inputs.len() - 1
                });
                Term::Input(position, self.graph.walk(user, side), extent)
            }
        });
        self.terms.len() - 1
    }
}
