//! A product, a formula along its rows and a second product, with the transposes around them, as one kernel.

use chainrt_kernels::attention::Attention;
use chainrt_ops::{Axes, Label, Labels};

use super::super::graph::{Action, Graph, Hint, NodeId, Use, Users, squeezed};

pub(super) fn recognize(graph: &mut Graph) {
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Some(found) = find(graph, &users, id) else { continue };
        let Found { attention, scores, inputs, nodes } = found;
        let (&last, others) = nodes.split_last().expect("it has the two products");
        others.iter().for_each(|&node| drop(graph.absorb(last, node)));
        (graph.nodes[last].action, graph.nodes[last].inputs) =
            (Action::Attention(Box::new(attention), scores), inputs.into());
    }
}

struct Found {
    attention: Attention,
    /// Among the formula's inputs.
    scores: usize,
    inputs: Vec<Use>,
    /// The last gives the result.
    nodes: Vec<NodeId>,
}

fn product(graph: &Graph, node: NodeId) -> Option<&[Labels; 3]> {
    if let Action::Kernel(_, Hint::Product(labels)) = &graph.nodes[node].action { Some(labels) } else { None }
}

fn transpose(graph: &Graph, node: NodeId) -> Option<&[usize]> {
    if let Action::Kernel(_, Hint::Transpose(order)) = &graph.nodes[node].action { Some(order) } else { None }
}

/// An operand of a product, as it lies before the transposes that only it needs. Those are added to `nodes`.
fn untransposed(
    graph: &Graph,
    users: &Users,
    (node, side): (NodeId, usize),
    nodes: &mut Vec<NodeId>,
) -> Option<(Use, Axes)> {
    let (mut operand, mut labels) = (&graph.nodes[node].inputs[side], product(graph, node)?[side].clone());
    while let Some(producer) = graph.values[operand.value].producer.filter(|_| users.only(operand.value).is_some())
        && let Some(order) = transpose(graph, producer)
        && squeezed(graph.shape(producer)) == squeezed(operand.sizes())
    {
        let moved = labels.clone();
        order.iter().zip(moved).for_each(|(&axis, label)| labels[axis] = label);
        operand = &graph.nodes[producer].inputs[0];
        nodes.push(producer);
    }
    Some((operand.clone(), Axes::new(&labels, &squeezed(operand.sizes()))))
}

/// The pattern that starts at the product `first`.
fn find(graph: &Graph, users: &Users, first: NodeId) -> Option<Found> {
    let user = |node: NodeId| users.only(graph.nodes[node].outputs[0]);
    let (first_labels, (middle, scores)) = (product(graph, first)?, user(first)?);
    let Action::Formula(weigh) = &graph.nodes[middle].action else { return None };
    let ((second, side), sizes) = (user(middle)?, squeezed(graph.shape(first)));
    let (second_labels, key_count) = (product(graph, second)?, weigh.row_len()?);
    let is_aligned =
        graph.len(middle) == graph.len(first) && squeezed(graph.nodes[second].inputs[side].sizes()) == sizes;
    if !(is_aligned && weigh.can_overwrite(scores) && sizes.last() == Some(&key_count)) {
        return None;
    }
    // The axes of the scores are the batch, the queries unless there is only one, and the keys.
    let (own, later, rank) = (&first_labels[2], &second_labels[side], sizes.len());
    let key_side = usize::from(first_labels[1].contains(&own[rank - 1]));
    let mut nodes = vec![first, middle];
    let (queries, query_axes) = untransposed(graph, users, (first, 1 - key_side), &mut nodes)?;
    let (keys, key_axes) = untransposed(graph, users, (first, key_side), &mut nodes)?;
    let (values, value_axes) = untransposed(graph, users, (second, 1 - side), &mut nodes)?;
    nodes.push(second);
    let width: Labels = second_labels[2].iter().copied().filter(|label| !later.contains(label)).collect();
    let mut result_axes = Axes::new(&second_labels[2], &squeezed(graph.shape(second)));
    if let Some((after, 0)) = user(second)
        && let Some(order) = transpose(graph, after)
        && squeezed(graph.nodes[after].inputs[0].sizes()) == squeezed(graph.shape(second))
        && let moved = Axes::new(
            &order.iter().map(|&axis| second_labels[2][axis]).collect::<Labels>(),
            &squeezed(graph.shape(after)),
        )
        && moved.are_adjacent(&width)
    {
        result_axes = moved;
        nodes.push(after);
    }
    let depth = query_axes.select(|label| !own.contains(&label));
    let is_plain = !query_axes.has(own[rank - 1])
        && key_axes.select(|label| !own.contains(&label)).len() == depth.len()
        && depth.iter().all(|&label| key_axes.has(label))
        && query_axes.are_adjacent(&depth)
        && value_axes.has(later[rank - 1])
        && value_axes.select(|label| !later.contains(&label)).len() == width.len()
        && !result_axes.has(later[rank - 1])
        && later[..rank - 1].iter().all(|&label| result_axes.has(label))
        && result_axes.are_adjacent(&width);
    let stride = |axes: &Axes, label: Label| axes.get(label).map_or(0, |axis| axis.stride);
    let axis = |at: usize| {
        let strides = [(&query_axes, own), (&key_axes, own), (&value_axes, later), (&result_axes, later)];
        (sizes[at], strides.map(|(axes, labels)| stride(axes, labels[at])))
    };
    let mut batch: smallvec::SmallVec<[_; 3]> = (0..rank - 1).map(axis).collect();
    let (query_count, [query_stride, _, _, result_stride]) = match batch.last() {
        Some((_, [_, 0, 0, _])) => batch.pop()?,
        _ => (1, [0; 4]),
    };
    let attention = Attention {
        batch,
        query_count,
        key_count,
        depths: [query_axes.count(&depth), result_axes.count(&width)],
        row_strides: [query_stride, result_stride],
        key_strides: [key_axes.merged_stride(&depth)?, stride(&key_axes, own[rank - 1])],
        value_strides: [stride(&value_axes, later[rank - 1]), value_axes.merged_stride(&width)?],
        weigh: (**weigh).clone(),
    };
    let others =
        graph.nodes[middle].inputs.iter().enumerate().filter(|input| input.0 != scores).map(|input| input.1.clone());
    let inputs = [queries, keys, values].into_iter().chain(others).collect();
    is_plain.then_some(Found { attention, scores, inputs, nodes })
}
