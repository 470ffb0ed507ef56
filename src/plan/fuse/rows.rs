//! Computing only the rows that a slice keeps, as when a classifier reads one token of a transformer's last layer.
//!
//! Going backwards from the slice, a node joins its group if all the node's users have, and each of its rows needs only
//! the same row of its operands. The kept rows are then selected from whatever the group reads.

use chainrt_kernels::formula::RowOp;
use foldhash::HashMap;

use crate::plan::graph::{Action, Graph, Hint, Node, NodeId, Selection, Use, User, Users, ValueId, f32_type};

/// A slice, which the nodes before it may work for.
#[derive(Clone, Copy, PartialEq)]
struct Slice {
    node: NodeId,
    selection: Selection,
}

/// How the rows of a node's result depend on one of its operands.
#[derive(Clone, Copy, PartialEq)]
enum Dependence {
    /// Each row reads only the same row of the operand.
    RowByRow,
    /// Every row reads the whole operand, which is one row.
    Shared,
}

pub(super) fn narrow(graph: &mut Graph) {
    let slices = slices_worked_for(graph);
    if slices.iter().all(Option::is_none) {
        return;
    }
    // Dependences follow from the old shapes, so they are all found before any shape changes.
    let dependences_of = |(id, slice): (NodeId, &Option<Slice>)| {
        slice.and_then(|slice| dependences(graph, id, slice.selection.all_rows())).unwrap_or_default()
    };
    let dependences: Vec<Vec<Dependence>> = slices.iter().enumerate().map(dependences_of).collect();
    let nodes = std::mem::take(&mut graph.nodes);
    let mut rewriter = Rewriter { graph, narrowed: HashMap::default() };
    for (id, mut node) in nodes.into_iter().enumerate() {
        match slices[id] {
            Some(slice) if slice.node == id => become_copy(&mut node, slice.selection),
            Some(slice) => rewriter.narrow(&mut node, slice, &dependences[id]),
            None => {}
        }
        rewriter.append(node);
    }
}

/// The dependence on one operand of a node whose result has `rows` rows. Gives `None` if the node mixes rows.
fn dependence(graph: &Graph, user: User, rows: usize) -> Option<Dependence> {
    let node = &graph.nodes[user.node];
    let width = graph.len(user.node) / rows;
    let is_row_by_row = match node.action {
        Action::Unary(_) => true,
        Action::Row { op, row_len } => node.inputs[0].len() == rows * row_len && (op == RowOp::Softmax || width == 1),
        Action::Layer(ref layer) => layer.is_pointwise() && layer.window.output_pixels() == rows,
        Action::Binary(_) => {
            let walk = graph.walk(user.node, user.operand);
            if walk.is_per_column(width) {
                return Some(Dependence::Shared);
            }
            walk.is_contiguous() || walk.as_one_per_row() == Some(width)
        }
        _ => false,
    };
    is_row_by_row.then_some(Dependence::RowByRow)
}

/// The dependence on each operand, if the node can compute some of its `rows` rows alone.
fn dependences(graph: &Graph, node: NodeId, rows: usize) -> Option<Vec<Dependence>> {
    if !graph.len(node).is_multiple_of(rows) {
        return None;
    }
    (0..graph.nodes[node].inputs.len()).map(|operand| dependence(graph, User { node, operand }, rows)).collect()
}

/// For each node, the slice that it works for, if narrowing that slice's group saves a layer any work.
fn slices_worked_for(graph: &Graph) -> Vec<Option<Slice>> {
    let users = graph.users();
    let mut slices = vec![None; graph.nodes.len()];
    let mut saves_a_layer = vec![false; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        slices[id] = match node.action {
            Action::Kernel(_, Hint::Rows(selection)) => Some(Slice { node: id, selection }),
            Action::Kernel(..) | Action::Removed => None,
            _ => slice_of_users(graph, &users, &slices, id),
        };
        if let (Some(slice), Action::Layer(_)) = (slices[id], &node.action) {
            saves_a_layer[slice.node] = true;
        }
    }
    slices.into_iter().map(|slice| slice.filter(|slice| saves_a_layer[slice.node])).collect()
}

/// The slice that all the users of a node work for, if the node can work for it too.
fn slice_of_users(graph: &Graph, users: &Users, slices: &[Option<Slice>], node: NodeId) -> Option<Slice> {
    let slice = users.agree_on(graph.nodes[node].outputs[0], |user| {
        let slice = slices[user.node]?;
        let needs_only_kept_rows = user.node == slice.node
            || dependence(graph, user, slice.selection.all_rows()) == Some(Dependence::RowByRow);
        needs_only_kept_rows.then_some(slice)
    })?;
    dependences(graph, node, slice.selection.all_rows()).map(|_| slice)
}

/// Turns a slice, whose operand now has only the kept rows, into a copy of that operand.
fn become_copy(slice: &mut Node, selection: Selection) {
    slice.action = Action::Rows(Selection { group_len: selection.len, start: 0, ..selection });
    slice.inputs = smallvec::smallvec![Use { value: slice.inputs[0].value, shape: None }];
}

/// Puts the nodes back in the graph one by one, with selections before those that need them.
struct Rewriter<'a> {
    graph: &'a mut Graph,
    /// For a value and a slice's node, the value that has only the kept rows.
    narrowed: HashMap<(ValueId, NodeId), ValueId>,
}

impl Rewriter<'_> {
    fn narrow(&mut self, node: &mut Node, slice: Slice, dependences: &[Dependence]) {
        let (all_rows, kept_rows) = (slice.selection.all_rows(), slice.selection.kept_rows());
        for (input, dependence) in node.inputs.iter_mut().zip(dependences) {
            *input = match dependence {
                Dependence::RowByRow => self.kept_rows_of(input, slice, node.sites[0]),
                Dependence::Shared => input.reshaped(&[1, input.len()]),
            };
        }
        if let Action::Layer(layer) = &mut node.action {
            layer.set_rows(kept_rows);
        }
        let result = node.outputs[0];
        let ty = &mut self.graph.values[result].ty;
        let len: usize = ty.as_ref().and_then(|ty| ty.sizes().ok()).unwrap_or_default().iter().product();
        *ty = Some(f32_type(&[kept_rows, len / all_rows]));
        self.narrowed.insert((result, slice.node), result);
    }

    fn kept_rows_of(&mut self, input: &Use, slice: Slice, site: usize) -> Use {
        let shape = [slice.selection.kept_rows(), input.len() / slice.selection.all_rows()];
        let value = *self.narrowed.entry((input.value, slice.node)).or_insert_with(|| {
            self.graph.add_fusible(site, Action::Rows(slice.selection), std::slice::from_ref(input), &shape).value
        });
        Use { value, shape: Some(shape[..].into()) }
    }

    fn append(&mut self, node: Node) {
        for &value in &node.outputs {
            self.graph.values[value].producer = Some(self.graph.nodes.len());
        }
        self.graph.nodes.push(node);
    }
}
