//! Gathering elementwise nodes and reductions along rows into formulas.
//!
//! Going backwards, a node joins the group that all its users are in, so a group has a single result. Every value in
//! a group has either all of the group's elements, or one for each row.

use chainrt_kernels::formula::{Extent, Formula, MAX_ROW_LEN, RowOp, Term};
use chainrt_kernels::scalar::{Binary, Unary};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::exact_reciprocal;
use crate::plan::graph::{Action, Graph, NodeId, Use, User, Users, ValueId};

pub(super) fn gather(graph: &mut Graph) {
    let users = graph.users();
    for group in groups(graph, &users) {
        let (formula, inputs) = Writer::write(graph, &users, &group);
        let root = group.members[0];
        for &member in &group.members[1..] {
            graph.absorb(root, member);
        }
        graph.nodes[root].action = Action::Formula(Box::new(formula));
        graph.nodes[root].inputs = inputs;
    }
}

/// The nodes that become one formula.
struct Group {
    /// The members are in reverse order, so the first gives the result.
    members: Vec<NodeId>,
    /// The number of elements of a value that has them all.
    len: usize,
    /// The length of a row, once any member has needed one.
    row_len: Option<usize>,
}

fn groups(graph: &Graph, users: &Users) -> Vec<Group> {
    let mut groups = Vec::<Group>::new();
    let mut group_of = vec![None; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        let (len, row_len) = match node.action {
            Action::Unary(_) | Action::Binary(_) => (graph.len(id), None),
            Action::Row { row_len, .. } => (node.inputs[0].len(), Some(row_len)),
            _ => continue,
        };
        let common: Option<usize> = users.agree_on(node.outputs[0], |user| group_of[user.node]);
        group_of[id] = common.filter(|&index| groups[index].try_to_add(graph, users, id)).or_else(|| {
            groups.push(Group { members: vec![id], len, row_len });
            Some(groups.len() - 1)
        });
    }
    groups
}

impl Group {
    /// Adds a node whose users are all members, unless its rows or the way it is read do not suit the group.
    fn try_to_add(&mut self, graph: &Graph, users: &Users, node: NodeId) -> bool {
        let mut row_len = self.row_len;
        let mut agrees = |wanted: usize| *row_len.get_or_insert(wanted) == wanted && wanted <= MAX_ROW_LEN;
        let len = graph.len(node);
        let has_known_extent = len == self.len || (self.len.is_multiple_of(len) && agrees(self.len / len));
        let reads_whole_rows = match graph.nodes[node].action {
            Action::Row { row_len, .. } => graph.nodes[node].inputs[0].len() == self.len && agrees(row_len),
            _ => true,
        };
        let is_read_in_place = |user: &User| {
            let walk = graph.walk(user.node, user.operand);
            let is_spread_along_rows = row_len.is_some() && walk.as_one_per_row() == row_len;
            walk.is_contiguous() || (graph.len(user.node) == self.len && is_spread_along_rows)
        };
        let suits = has_known_extent
            && reads_whole_rows
            && users.of(graph.nodes[node].outputs[0]).iter().flatten().all(is_read_in_place);
        if suits {
            self.members.push(node);
            self.row_len = row_len;
        }
        suits
    }

    fn contains(&self, node: NodeId) -> bool {
        self.members.binary_search_by(|member| node.cmp(member)).is_ok()
    }
}

/// Writes the terms of a group's formula.
struct Writer<'a> {
    graph: &'a Graph,
    users: &'a Users,
    group: &'a Group,
    terms: Vec<Term>,
    inputs: SmallVec<[Use; 2]>,
    /// The term of each member's result.
    term_of: HashMap<ValueId, usize>,
    /// The position of each value that is among the inputs.
    position_of: HashMap<ValueId, usize>,
}

impl<'a> Writer<'a> {
    /// Gives the formula and its inputs.
    fn write(graph: &'a Graph, users: &'a Users, group: &'a Group) -> (Formula, SmallVec<[Use; 2]>) {
        let mut writer = Self {
            graph,
            users,
            group,
            terms: Vec::new(),
            inputs: SmallVec::new(),
            term_of: HashMap::default(),
            position_of: HashMap::default(),
        };
        for &member in group.members.iter().rev() {
            if !writer.is_inside_swish(member) {
                let term = writer.member(member);
                let index = writer.push(term);
                writer.term_of.insert(graph.nodes[member].outputs[0], index);
            }
        }
        (Formula::new(writer.terms, group.row_len.unwrap_or(1)), writer.inputs)
    }

    fn push(&mut self, term: Term) -> usize {
        self.terms.push(term);
        self.terms.len() - 1
    }

    fn member(&mut self, id: NodeId) -> Term {
        let node = &self.graph.nodes[id];
        match node.action {
            Action::Unary(op) => Term::Unary(op, self.operand(id, 0)),
            Action::Binary(_) if let Some(sigmoid) = self.sigmoid_of_swish(id) => {
                Term::Unary(Unary::Swish, self.operand(id, 1 - sigmoid))
            }
            Action::Binary(Binary::Div) if let Some(factor) = self.reciprocal(&node.inputs) => {
                Term::Binary(Binary::Mul, [self.operand(id, 0), self.push(Term::Constant(factor))])
            }
            Action::Binary(op) => Term::Binary(op, [self.operand(id, 0), self.operand(id, 1)]),
            Action::Row { op, .. } => Term::Row(op, self.operand(id, 0)),
            _ => unreachable!("no other node joins a group"),
        }
    }

    /// For a division by a constant, the factor that gives exactly the same.
    fn reciprocal(&self, operands: &[Use]) -> Option<f32> {
        match (self.graph.floats(&operands[0]), self.graph.floats(&operands[1])?) {
            (None, &[divisor]) => exact_reciprocal(divisor),
            _ => None,
        }
    }

    /// For a member that is `x * sigmoid(x)`, which operand the sigmoid is. It must be a member that nothing else reads.
    fn sigmoid_of_swish(&self, id: NodeId) -> Option<usize> {
        let node = &self.graph.nodes[id];
        let Action::Binary(Binary::Mul) = node.action else { return None };
        (0..2).find(|&side| {
            let (gate, x) = (&node.inputs[side], &node.inputs[1 - side]);
            let Some(producer) = self.graph.values[gate.value].producer else { return false };
            let sigmoid = &self.graph.nodes[producer];
            matches!(sigmoid.action, Action::Unary(Unary::Sigmoid))
                && sigmoid.inputs[0].value == x.value
                && gate.shape == x.shape
                && self.users.only(gate.value).is_some()
                && self.group.contains(producer)
        })
    }

    /// Whether a member is the sigmoid of a swish, and so needs no term of its own.
    fn is_inside_swish(&self, id: NodeId) -> bool {
        let user = self.users.only_after(self.graph, id).filter(|user| self.group.contains(user.node));
        user.is_some_and(|user| self.sigmoid_of_swish(user.node) == Some(user.operand))
    }

    /// The term of operand `side` of a member. One that is made outside the group becomes a constant or an input.
    fn operand(&mut self, member: NodeId, side: usize) -> usize {
        let node = &self.graph.nodes[member];
        let operand = &node.inputs[side];
        if let Some(&term) = self.term_of.get(&operand.value) {
            return term;
        }
        // A term takes its extent from its operands, so they cannot all be constants.
        let is_scalar = |input: &Use| matches!(self.graph.floats(input), Some([_]));
        if let Some(&[scalar]) = self.graph.floats(operand)
            && !node.inputs.iter().all(is_scalar)
        {
            return self.push(Term::Constant(scalar));
        }
        let is_reduction = matches!(node.action, Action::Row { op: RowOp::Sum | RowOp::Mean | RowOp::Max, .. });
        let has_all_elements = is_reduction || self.graph.len(member) == self.group.len;
        let extent = if has_all_elements { Extent::Elements } else { Extent::Rows };
        let position = *self.position_of.entry(operand.value).or_insert_with(|| {
            self.inputs.push(operand.clone());
            self.inputs.len() - 1
        });
        self.push(Term::Input(position, self.graph.walk(member, side), extent))
    }
}
