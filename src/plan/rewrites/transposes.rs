//! Letting a product read and write through strides, in place of the transposes around it.

use chainrt_core::kernel::{Labels, Primitive};
use chainrt_core::tensor::Shape;

use super::Rewrite;
use super::layers::contraction;
use crate::plan::graph::{Action, BackEnd, Graph, Layout, NodeId, Product, Use, User, Users, is_one, squeezed};

pub(super) const FOLD_TRANSPOSES: Rewrite = Rewrite::new(
    "fold-transposes",
    "On a GPU, a product reads and writes through strides in place of the transposes around it, as those of attention are.",
).only_for(BackEnd::Cuda);

/// `transpose(contraction(transpose(a), transpose(b))) => product(a, b)`, with any of the three transposes.
pub(super) fn fold(graph: &mut Graph) {
    // A node that has been absorbed reads nothing, and one that has become a product has no primitive, so the users
    // of what is still a contraction or a transpose stay true.
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Some([left, right, result]) = contraction(graph, &graph.nodes[id]) else { continue };
        let dtype = graph.dtype(graph.nodes[id].outputs[0]);
        let has_one_dtype = graph.nodes[id].inputs.iter().all(|input| graph.dtype(input.value) == dtype);
        // A thinner product would be multiplied element by element, which rounds halves sooner and keeps a minus zero.
        let has_depth = left.labels.iter().any(|&label| right.has(label) && !result.has(label));
        let has_matrices = result.labels.iter().any(|&label| left.has(label) != right.has(label));
        if !(has_one_dtype && has_depth && has_matrices) {
            continue;
        }
        let mut absorbed = Vec::new();
        let (left_input, left) = untransposed(graph, &users, User { node: id, operand: 0 }, left, &mut absorbed);
        let (right_input, right) = untransposed(graph, &users, User { node: id, operand: 1 }, right, &mut absorbed);
        let (last, result) = transposed_result(graph, &users, id, &result).unwrap_or((id, result));
        absorbed.extend((last != id).then_some(id));
        if absorbed.is_empty() {
            continue;
        }
        for node in absorbed {
            graph.absorb(last, node);
        }
        graph.nodes[last].inputs = [left_input.reshaped(&left.dims), right_input.reshaped(&right.dims)].into();
        graph.nodes[last].action = Action::Product(Box::new(Product { operands: [left, right], result }));
    }
}

/// For a transpose, the axis of the squeezed operand that each axis of the squeezed result is.
fn transpose(graph: &Graph, node: NodeId) -> Option<Shape> {
    let Primitive::Transpose { order } = graph.nodes[node].primitive()? else { return None };
    let dims = graph.nodes[node].inputs[0].dims();
    let is_kept = |&&axis: &&usize| !is_one(dims[axis]);
    Some(order.iter().filter(is_kept).map(|&axis| squeezed(&dims[..axis]).len()).collect())
}

/// An operand of a product, as it lies before the transposes that only it needs. Those are added to `absorbed`.
pub(super) fn untransposed(
    graph: &Graph,
    users: &Users,
    user: User,
    mut layout: Layout,
    absorbed: &mut Vec<NodeId>,
) -> (Use, Layout) {
    let mut operand = &graph.nodes[user.node].inputs[user.operand];
    while users.only(operand.value).is_some()
        && let Some(producer) = graph.values[operand.value].producer
        && let Some(order) = transpose(graph, producer)
        && squeezed(graph.shape(producer)) == layout.dims
    {
        for (&axis, label) in order.iter().zip(layout.labels.clone()) {
            layout.labels[axis] = label;
        }
        operand = &graph.nodes[producer].inputs[0];
        layout.dims = squeezed(operand.dims());
        absorbed.push(producer);
    }
    (operand.clone(), layout)
}

/// The transpose that alone reads a product, and the layout of its result.
pub(super) fn transposed_result(
    graph: &Graph,
    users: &Users,
    product: NodeId,
    layout: &Layout,
) -> Option<(NodeId, Layout)> {
    let after = users.successor(graph, product)?;
    let order = transpose(graph, after).filter(|_| squeezed(graph.nodes[after].inputs[0].dims()) == layout.dims)?;
    let labels: Labels = order.iter().map(|&axis| layout.labels[axis]).collect();
    Some((after, Layout { labels, dims: squeezed(graph.shape(after)) }))
}
