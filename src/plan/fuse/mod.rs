//! Merging nodes, so that memory is passed over less often. Each pass is linear in the size of the graph.

mod attention;
mod dilation;
mod feeders;
mod formulas;
mod layers;
mod means;
mod rows;

use super::graph::{Action, Graph};

pub(super) fn fuse(graph: &mut Graph) {
    drop_unused(graph);
    rows::narrow(graph);
    dilation::recognize(graph);
    layers::absorb_padding(graph);
    layers::absorb_epilogues(graph);
    feeders::find_gates(graph);
    formulas::gather(graph);
    // A formula that has just been gathered may be the activation of a layer.
    layers::absorb_epilogues(graph);
    feeders::attach(graph);
    attention::recognize(graph);
    means::take_from_lines(graph);
}

/// The factor that gives the same as a division by `divisor` for every dividend, which only a power of two has.
fn exact_reciprocal(divisor: f32) -> Option<f32> {
    let has_empty_mantissa = divisor.to_bits() << 9 == 0;
    (has_empty_mantissa && divisor.is_normal() && divisor.recip().is_normal()).then(|| divisor.recip())
}

/// Removes the nodes whose results nothing reads. A kernel stays, since it may fail.
fn drop_unused(graph: &mut Graph) {
    let mut is_used = vec![false; graph.values.len()];
    graph.outputs.iter().for_each(|output| is_used[output.value] = true);
    for node in graph.nodes.iter_mut().rev() {
        if node.action.is_kernel() || is_used[node.outputs[0]] {
            node.inputs.iter().for_each(|input| is_used[input.value] = true);
        } else {
            node.action = Action::Removed;
            node.inputs.clear();
        }
    }
}
