//! Gathering functions of elements and of rows into fused kernels.
//!
//! Going backwards, a node joins the group that all its users are in, so a group has a single result. Every value in
//! a group has either all of the group's elements, or one for each row.

use chainrt_core::kernel::Dim;
use chainrt_core::tensor::DType;
use chainrt_kernels::formula::{Extent, MAX_ROW_LEN, RowOp};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::Rewrite;
use crate::plan::assumptions::Condition;
use crate::plan::graph::{Action, BackEnd, Body, Function, Graph, NodeId, Term, TermKind, Use, User, Users, ValueId};

pub(super) const FUSE: Rewrite = Rewrite::new(
    "fuse-elementwise",
    "Arithmetic, comparisons, selections, casts, and sums, means, maxima and softmaxes along rows of up to 4096 become \
     one kernel, as layer norm, GELU and masks do.",
);

/// A GPU kernel of more functions would be slow to compile, and its inputs might not fit its parameters.
const MAX_GPU_MEMBERS: usize = 64;

pub(super) fn fuse(graph: &mut Graph) {
    let users = graph.users();
    for group in groups(graph, &users).into_iter().filter(|group| group.members.len() > 1) {
        group.become_kernel(graph);
    }
}

/// Gives each function that has joined nothing a kernel of its own. That of its op is as quick, unless the function is
/// on `f32`, whose result can then lie in the arena or join a layer.
pub(super) fn leave_alone(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        let node = &graph.nodes[id];
        let is_f32 = |value| graph.dtype(value) == Some(DType::F32);
        match &node.action {
            Action::Map { kernel: Some(kernel), .. } if !is_f32(node.outputs[0]) || !is_f32(node.inputs[0].value) => {
                graph.nodes[id].action = Action::Op { kernel: kernel.clone(), primitive: None };
            }
            Action::Map { function, .. } => Group::of(graph, id, *function).become_kernel(graph),
            _ => {}
        }
    }
}

/// The nodes that become one kernel.
struct Group {
    /// The members are in reverse order, so the first gives the result.
    members: Vec<NodeId>,
    /// The number of elements of a value that has them all.
    len: Dim,
    /// The length of a row, once any member has needed one.
    row_len: Option<Dim>,
}

fn groups(graph: &Graph, users: &Users) -> Vec<Group> {
    let mut groups = Vec::<Group>::new();
    let mut group_of = vec![None; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        let Some(function) = node.function() else { continue };
        let common: Option<usize> = users.agree_on(node.outputs[0], |user| group_of[user.node]);
        group_of[id] = common.filter(|&index| groups[index].try_to_add(graph, users, id)).or_else(|| {
            groups.push(Group::of(graph, id, function));
            Some(groups.len() - 1)
        });
    }
    groups
}

impl Group {
    fn of(graph: &Graph, node: NodeId, function: Function) -> Self {
        let members = vec![node];
        match function {
            Function::Row { row_len, .. } => {
                Self { members, len: graph.count(graph.nodes[node].inputs[0].dims()), row_len: Some(row_len) }
            }
            _ => Self { members, len: graph.len(node), row_len: None },
        }
    }

    /// Adds a node whose users are all members, unless its rows or the way it is read do not suit the group.
    fn try_to_add(&mut self, graph: &Graph, users: &Users, node: NodeId) -> bool {
        if graph.back_end == BackEnd::Cuda && self.members.len() == MAX_GPU_MEMBERS {
            return false;
        }
        let mut row_len = self.row_len;
        let mut agrees = |wanted: Dim| *row_len.get_or_insert(wanted) == wanted;
        let len = graph.len(node);
        let has_known_extent = len == self.len || graph.sizes().exact_quotient(self.len, len).is_some_and(&mut agrees);
        let reads_whole_rows = match graph.nodes[node].function() {
            Some(Function::Row { row_len, .. }) => {
                graph.count(graph.nodes[node].inputs[0].dims()) == self.len && agrees(row_len)
            }
            _ => true,
        };
        let is_read_in_place = |&user: &User| {
            let reading = graph.reading(user);
            let is_spread_along_rows = row_len.is_some() && reading.as_one_per_row() == row_len;
            reading.is_contiguous() || (graph.len(user.node) == self.len && is_spread_along_rows)
        };
        let suits = has_known_extent
            && reads_whole_rows
            && users.of(graph.nodes[node].outputs[0]).iter().flatten().all(is_read_in_place)
            && row_len.is_none_or(|row_len| graph.holds(Condition::size_within(row_len, 2..=MAX_ROW_LEN)));
        if suits {
            self.members.push(node);
            self.row_len = row_len;
        }
        suits
    }

    fn become_kernel(self, graph: &mut Graph) {
        let mut writer = Writer {
            graph,
            len: self.len,
            terms: Vec::new(),
            inputs: SmallVec::new(),
            term_of: HashMap::default(),
            position_of: HashMap::default(),
        };
        self.members.iter().rev().for_each(|&member| writer.add_member(member));
        let Writer { terms, inputs, .. } = writer;
        let root = self.members[0];
        for &member in &self.members[1..] {
            graph.absorb(root, member);
        }
        graph.nodes[root].action = Action::Elementwise(Box::new(Body { terms, row_len: self.row_len }));
        graph.nodes[root].inputs = inputs;
    }
}

/// Writes the terms of a group's body.
struct Writer<'a> {
    graph: &'a Graph,
    /// The number of elements of a value that has them all.
    len: Dim,
    terms: Vec<Term>,
    inputs: SmallVec<[Use; 2]>,
    /// The term of each member's result.
    term_of: HashMap<ValueId, usize>,
    /// The position of each value that is among the inputs.
    position_of: HashMap<ValueId, usize>,
}

impl Writer<'_> {
    fn push(&mut self, kind: TermKind, value: ValueId) -> usize {
        self.terms.push(Term { kind, dtype: self.graph.dtype(value).expect("a function's values have types") });
        self.terms.len() - 1
    }

    fn add_member(&mut self, id: NodeId) {
        let node = &self.graph.nodes[id];
        let function = node.function().expect("only a function joins a group");
        let operands = (0..node.inputs.len()).map(|operand| self.operand(User { node: id, operand })).collect();
        let term = self.push(TermKind::Apply(function, operands), node.outputs[0]);
        self.term_of.insert(node.outputs[0], term);
    }

    /// The term of a member's operand. One that is made outside the group becomes a constant or an input.
    fn operand(&mut self, user: User) -> usize {
        let graph = self.graph;
        let node = &graph.nodes[user.node];
        let operand = &node.inputs[user.operand];
        if let Some(&term) = self.term_of.get(&operand.value) {
            return term;
        }
        // A term takes its extent from its operands, so they cannot all be constants.
        let scalar = |input: &Use| graph.values[input.value].constant.as_ref().filter(|constant| constant.len() == 1);
        if let Some(constant) = scalar(operand)
            && !node.inputs.iter().all(|input| scalar(input).is_some())
        {
            return self.push(TermKind::Constant(constant.clone()), operand.value);
        }
        let is_reduction = matches!(node.function(), Some(Function::Row { op, .. }) if op != RowOp::Softmax);
        let has_all_elements = is_reduction || graph.len(user.node) == self.len;
        let extent = if has_all_elements { Extent::Elements } else { Extent::Rows };
        let index = *self.position_of.entry(operand.value).or_insert_with(|| {
            self.inputs.push(operand.clone());
            self.inputs.len() - 1
        });
        self.push(TermKind::Input { index, reading: graph.reading(user), extent }, operand.value)
    }
}
