//! Computing only the rows that a slice keeps, as when a classifier reads one token of a transformer's last layer.
//!
//! Going backwards from the slice, a node joins it if all its users have, and each of its rows needs only the same row
//! of its operands. The rows are then picked from whatever the group reads.

use chainrt_core::kernel::{Dim, TensorType};
use chainrt_core::tensor::DType;
use chainrt_kernels::formula::RowOp;
use foldhash::HashMap;

use super::super::graph::{Action, Graph, Hint, Node, NodeId, Selection, Use};

/// Whether an operand has a part for each of `rows` rows. `None` if it neither has nor is the same for all.
fn varies(graph: &Graph, node: NodeId, operand: usize, rows: usize) -> Option<bool> {
    let (Node { action, inputs, .. }, width) = (&graph.nodes[node], graph.len(node) / rows);
    match *action {
        Action::Unary(_) => Some(true),
        Action::Row(op, len) => (inputs[0].len() == rows * len && (op == RowOp::Softmax || width == 1)).then_some(true),
        Action::Layer(ref layer) => (layer.is_pointwise() && layer.window.output_pixels() == rows).then_some(true),
        Action::Binary(_) => match graph.walk(node, operand) {
            walk if walk.is_per_column(width) => Some(false),
            walk => (walk.is_contiguous() || walk.as_one_per_row() == Some(width)).then_some(true),
        },
        _ => None,
    }
}

/// For each node, the slice that it works for, if that saves a layer any work. A slice works for itself.
fn groups(graph: &Graph) -> Vec<Option<(NodeId, Selection)>> {
    let (users, mut slice_of, mut pays) =
        (graph.users(), vec![None; graph.nodes.len()], vec![false; graph.nodes.len()]);
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        match node.action {
            Action::Kernel(_, Hint::Rows(selection)) => slice_of[id] = Some((id, selection)),
            Action::Kernel(..) | Action::Gone => {}
            _ => {
                let slice_of_user = |reader: &Option<(NodeId, usize)>| {
                    let (user, operand) = (*reader)?;
                    slice_of[user]
                        .filter(|&(slice, it)| user == slice || varies(graph, user, operand, it.rows()) == Some(true))
                };
                let mut slices = users.of(node.outputs[0]).iter().map(slice_of_user);
                let common = slices.next().flatten().filter(|&first| slices.all(|other| other == Some(first)));
                let is_local =
                    |rows: usize| (0..node.inputs.len()).all(|operand| varies(graph, id, operand, rows).is_some());
                slice_of[id] = common.filter(|(_, it)| graph.len(id).is_multiple_of(it.rows()) && is_local(it.rows()));
                if let (Some((slice, _)), Action::Layer(_)) = (slice_of[id], &node.action) {
                    pays[slice] = true;
                }
            }
        }
    }
    slice_of.into_iter().map(|found| found.filter(|found| pays[found.0])).collect()
}

pub(super) fn narrow(graph: &mut Graph) {
    let groups = groups(graph);
    if groups.iter().all(Option::is_none) {
        return;
    }
    let varying = |(id, node): (NodeId, &Node)| match groups[id] {
        Some((slice, it)) if slice != id => {
            (0..node.inputs.len()).map(|at| varies(graph, id, at, it.rows()) == Some(true)).collect()
        }
        _ => Vec::new(),
    };
    let varying: Vec<Vec<bool>> = graph.nodes.iter().enumerate().map(varying).collect();
    // By value and slice: the value that has its kept rows.
    let mut narrowed = HashMap::default();
    for ((id, mut node), varying) in std::mem::take(&mut graph.nodes).into_iter().enumerate().zip(varying) {
        match groups[id] {
            Some((slice, selection)) if slice == id => {
                let all = Selection { count: selection.len, start: 0, ..selection };
                let input = Use { value: node.inputs[0].value, shape: None };
                (node.action, node.inputs) = (Action::Rows(all), smallvec::smallvec![input]);
            }
            Some((slice, selection)) => {
                let (rows, kept) = (selection.rows(), selection.outer * selection.len);
                for (input, varies) in node.inputs.iter_mut().zip(varying) {
                    let shape = if varies { [kept, input.len() / rows] } else { [1, input.len()] };
                    if varies {
                        let pick = || {
                            graph
                                .add_fusible(
                                    node.sites[0],
                                    Action::Rows(selection),
                                    std::slice::from_ref(input),
                                    &shape,
                                )
                                .value
                        };
                        input.value = *narrowed.entry((input.value, slice)).or_insert_with(pick);
                    }
                    *input = input.reshaped(&shape);
                }
                if let Action::Layer(layer) = &mut node.action {
                    layer.set_rows(kept);
                }
                let result = &mut graph.values[node.outputs[0]].ty;
                let width = result.as_ref().and_then(|ty| Dim::product(ty.dims()?).get()).unwrap_or(0) / rows;
                *result = Some(TensorType::new(DType::F32, [kept.into(), width.into()]));
                narrowed.insert((node.outputs[0], slice), node.outputs[0]);
            }
            None => {}
        }
        node.outputs.iter().for_each(|&value| graph.values[value].producer = Some(graph.nodes.len()));
        graph.nodes.push(node);
    }
}
