//! Computing only the rows that a slice keeps, as when a classifier reads one token of a transformer's last layer.
//!
//! Going backwards from the slice, a node joins its group if all the node's users have, and each of its rows needs only
//! the same row of its operands. The kept rows are then selected from whatever the group reads.

use chainrt_core::kernel::{Cut, Dim, Primitive, TensorType};
use chainrt_kernels::formula::RowOp;
use foldhash::HashMap;

use super::Rewrite;
use crate::plan::graph::{Action, Function, Graph, Node, NodeId, Selection, Use, User, Users, ValueId, Window, is_one};

pub(super) const SLICE_FIRST: Rewrite = Rewrite::new(
    "slice-first",
    "A slice of rows moves before the layers and elementwise ops that treat each row alone.",
);

/// A slice, which the nodes before it may work for.
#[derive(Clone, Copy, PartialEq)]
struct Slice {
    node: NodeId,
    selection: Selection,
    all_rows: Dim,
    kept_rows: Dim,
}

impl Slice {
    /// The slice that a node is, if it keeps a run of one axis, and that is not the last.
    fn of(graph: &Graph, node: NodeId) -> Option<Self> {
        let Primitive::Slice(cuts) = graph.nodes[node].primitive()? else { return None };
        let dims = graph.nodes[node].inputs[0].dims();
        let mut cut_axes =
            (0..dims.len()).filter(|&axis| !matches!(cuts[axis], Cut::Whole { .. }) && !is_one(dims[axis]));
        let (Some(axis), None) = (cut_axes.next(), cut_axes.next()) else { return None };
        let Cut::Run { start } = cuts[axis] else { return None };
        let groups = graph.count(&dims[..axis]);
        let kept_rows = graph.sizes().exact_quotient(graph.len(node), graph.count(&dims[axis + 1..]))?;
        let len = graph.sizes().exact_quotient(kept_rows, groups)?;
        let selection = Selection { groups, group_len: dims[axis], start, len };
        (axis + 1 < dims.len()).then(|| Self { node, selection, all_rows: graph.count(&dims[..=axis]), kept_rows })
    }
}

/// How the rows of a node's result depend on one of its operands.
#[derive(Clone, Copy, PartialEq)]
enum Dependence {
    /// Each row reads only the same row of the operand, which has this many elements.
    RowByRow(Dim),
    /// Every row reads the whole operand, which is one row.
    Shared,
}

/// How a node computes some of its rows alone.
struct Narrowing {
    slice: Slice,
    /// The number of elements in each row of the result.
    width: Dim,
    dependences: Vec<Dependence>,
}

/// `slice(f(g(x, y))) => f(g(rows(x), rows(y)))`, if a layer is among `f` and `g`.
pub(super) fn slice_first(graph: &mut Graph) {
    let slices = slices_worked_for(graph);
    if slices.iter().all(Option::is_none) {
        return;
    }
    // Dependences follow from the old shapes, so they are all found before any shape changes.
    let narrowings: Vec<_> = slices.iter().enumerate().map(|(id, &slice)| narrowing(graph, id, slice?)).collect();
    let mut narrowed = HashMap::default();
    graph.rebuild(|graph, id, node| match (slices[id], &narrowings[id]) {
        (Some(slice), _) if slice.node == id => become_copy(node, slice.selection),
        (_, Some(narrowing)) => narrow(graph, node, narrowing, &mut narrowed),
        _ => {}
    });
}

/// The dependence on one operand of a node whose result has `rows` rows. Gives `None` if the node mixes rows.
fn dependence(graph: &Graph, user: User, rows: Dim) -> Option<Dependence> {
    let node = &graph.nodes[user.node];
    let width = graph.sizes().exact_quotient(graph.len(user.node), rows)?;
    let own_width = || graph.sizes().exact_quotient(graph.count(node.inputs[user.operand].dims()), rows);
    let is_row_by_row = match (node.function(), graph.layer(user.node)) {
        (Some(Function::Row { op, row_len }), _) => own_width()? == row_len && (op == RowOp::Softmax || is_one(width)),
        (Some(_), _) => {
            let reading = graph.reading(user);
            if reading.is_per_column(width) {
                return Some(Dependence::Shared);
            }
            reading.is_contiguous() || reading.as_one_per_row() == Some(width)
        }
        (_, Some(layer)) => layer.is_pointwise() && layer.window.output_pixels(graph.sizes()) == rows,
        _ => false,
    };
    is_row_by_row.then(|| own_width().map(Dependence::RowByRow))?
}

fn narrowing(graph: &Graph, node: NodeId, slice: Slice) -> Option<Narrowing> {
    let width = graph.sizes().exact_quotient(graph.len(node), slice.all_rows)?;
    let operands = 0..graph.nodes[node].inputs.len();
    let dependences = operands.map(|operand| dependence(graph, User { node, operand }, slice.all_rows));
    Some(Narrowing { slice, width, dependences: dependences.collect::<Option<_>>()? })
}

/// For each node, the slice that it works for, if narrowing that slice's group saves a layer any work.
fn slices_worked_for(graph: &Graph) -> Vec<Option<Slice>> {
    let users = graph.users();
    let mut slices = vec![None; graph.nodes.len()];
    let mut saves_a_layer = vec![false; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        slices[id] = match node.action {
            Action::Op { .. } => Slice::of(graph, id),
            Action::Removed => None,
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
        let needs_only_kept_rows = if user.node == slice.node {
            user.operand == 0
        } else {
            matches!(dependence(graph, user, slice.all_rows), Some(Dependence::RowByRow(_)))
        };
        needs_only_kept_rows.then_some(slice)
    })?;
    narrowing(graph, node, slice).map(|_| slice)
}

/// Turns a slice, whose operand now has only the kept rows, into a copy of that operand.
fn become_copy(slice: &mut Node, selection: Selection) {
    slice.action = Action::Rows(Selection { group_len: selection.len, start: 0, ..selection });
    slice.inputs = smallvec::smallvec![Use { value: slice.inputs[0].value, shape: None }];
}

/// Makes a node compute only the kept rows. `narrowed` has, for a value and a slice, the value with only those.
fn narrow(
    graph: &mut Graph,
    node: &mut Node,
    narrowing: &Narrowing,
    narrowed: &mut HashMap<(ValueId, NodeId), ValueId>,
) {
    let slice = narrowing.slice;
    let rows_of = |graph: &Graph, value: ValueId, width: Dim| {
        TensorType::new(graph.dtype(value).expect("a function's values have types"), [slice.kept_rows, width])
    };
    for (input, &dependence) in node.inputs.iter_mut().zip(&narrowing.dependences) {
        *input = match dependence {
            Dependence::Shared => input.reshaped(&[1.into(), graph.count(input.dims())]),
            Dependence::RowByRow(width) => {
                let value = *narrowed.entry((input.value, slice.node)).or_insert_with(|| {
                    let ty = rows_of(graph, input.value, width);
                    graph.add_node(node.sites[0], Action::Rows(slice.selection), std::slice::from_ref(input), ty).value
                });
                Use { value, shape: Some([slice.kept_rows, width][..].into()) }
            }
        };
    }
    match &mut node.action {
        Action::Layer(layer) => layer.window = Window::over_rows(slice.kept_rows, layer.window.channels),
        Action::Map { kernel, .. } => *kernel = None,
        _ => {}
    }
    let result = node.outputs[0];
    graph.values[result].ty = Some(rows_of(graph, result, narrowing.width));
    narrowed.insert((result, slice.node), result);
}
