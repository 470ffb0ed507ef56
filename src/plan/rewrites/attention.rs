//! Recognizing attention: a product, a kernel along its rows and a second product, with the transposes around them.
//!
//! ```text
//! scores  = product(queries, keys)          [batch..., query, key]
//! weights = elementwise(scores, others...)  the same shape, such as a scale, a mask and a softmax
//! result  = product(weights, values)        [batch..., query, width]
//! ```
//!
//! One kernel does all three on a few rows at a time, so the scores are never stored.

use chainrt_core::tensor::DType;
use smallvec::SmallVec;

use super::Rewrite;
use super::layers::contraction;
use super::transposes::{transposed_result, untransposed};
use crate::plan::graph::{Action, Attention, BackEnd, Graph, Layout, NodeId, Use, User, Users};

pub(super) const ATTENTION: Rewrite = Rewrite::new(
    "attention",
    "On a CPU, a product of `f32`, a fused kernel along its rows and a second product become one kernel, with the transposes \
     around them.",
).only_for(BackEnd::Cpu);

pub(super) fn fuse(graph: &mut Graph) {
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Some(Replacement { attention, inputs, absorbed, last }) = find(graph, &users, id) else { continue };
        for node in absorbed {
            graph.absorb(last, node);
        }
        graph.nodes[last].action = Action::Attention(Box::new(attention));
        graph.nodes[last].inputs = inputs;
    }
}

struct Replacement {
    attention: Attention,
    inputs: SmallVec<[Use; 2]>,
    absorbed: Vec<NodeId>,
    /// The node that gives the result, and becomes the attention.
    last: NodeId,
}

/// The layouts of the operands and of the result of a product of `f32`.
fn product(graph: &Graph, node: NodeId) -> Option<[Layout; 3]> {
    let node = &graph.nodes[node];
    let is_f32 = |value| graph.dtype(value) == Some(DType::F32);
    contraction(graph, node).filter(|_| graph.gives_f32(node) && node.inputs.iter().all(|input| is_f32(input.value)))
}

/// Finds the attention whose first product is `first`.
fn find(graph: &Graph, users: &Users, first: NodeId) -> Option<Replacement> {
    let [left, right, scores] = product(graph, first)?;
    let middle = users.only_after(graph, first)?;
    let Action::Elementwise(weigh) = &graph.nodes[middle.node].action else { return None };
    let second = users.only_after(graph, middle.node)?;
    let [second_left, second_right, result] = product(graph, second.node)?;
    let (weights, values) = if second.operand == 0 { (second_left, second_right) } else { (second_right, second_left) };
    let keeps_shape = graph.len(middle.node) == graph.len(first) && weights.dims == scores.dims;
    let runs_along_keys = scores.dims.last() == Some(&weigh.row_len?);
    if !(keeps_shape && runs_along_keys && weigh.reads_in_place(middle.operand)) {
        return None;
    }

    let mut absorbed = vec![first, middle.node];
    let mut operand = |node, operand, layout| untransposed(graph, users, User { node, operand }, layout, &mut absorbed);
    let key_side = usize::from(right.has(*scores.labels.last()?));
    let [queries, keys] = if key_side == 1 { [left, right] } else { [right, left] };
    let (query_input, queries) = operand(first, 1 - key_side, queries);
    let (key_input, keys) = operand(first, key_side, keys);
    let (value_input, values) = operand(second.node, 1 - second.operand, values);
    let depth = queries.select(|label| !scores.has(label));
    let width = result.select(|label| !weights.has(label));
    let (last, result) = match transposed_result(graph, users, second.node, &result) {
        Some((transpose, layout)) if layout.ends_with(&width) => {
            absorbed.push(second.node);
            (transpose, layout)
        }
        _ => (second.node, result),
    };

    let weigh = (**weigh).clone();
    let weights = weights.labels;
    let attention =
        Attention { queries, keys, values, result, scores, weights, depth, width, weigh, scores_input: middle.operand };
    let mut inputs = graph.nodes[middle.node].inputs.clone();
    inputs.remove(middle.operand);
    inputs.insert_many(0, [query_input, key_input, value_input]);
    (makes_scores(&attention) && weighs_values(&attention)).then_some(Replacement { attention, inputs, absorbed, last })
}

/// Whether the first product sums over the depth alone, each query lies in one piece, and a key has one stride.
fn makes_scores(attention: &Attention) -> bool {
    let Attention { queries, keys, scores, depth, .. } = attention;
    scores.labels.last().is_some_and(|&key| !queries.has(key))
        && keys.select(|label| !scores.has(label)) == *depth
        && keys.has_run(depth)
        && queries.ends_with(depth)
}

/// Whether the second product sums over the keys alone, each row of the result lies in one piece, and a value has one
/// stride.
fn weighs_values(attention: &Attention) -> bool {
    let Attention { values, result, weights, width, .. } = attention;
    let Some((&key, others)) = weights.split_last() else { return false };
    values.has(key)
        && values.select(|label| !weights.contains(&label)) == *width
        && values.has_run(width)
        && !result.has(key)
        && others.iter().all(|&label| result.has(label))
        && result.ends_with(width)
}
