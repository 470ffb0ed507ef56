//! Layers that make the input of another in the cache, so that it is never stored.

use chainrt_kernels::formula::Binary;
use chainrt_kernels::joined;

use super::super::graph::{Action, Graph, NodeId, Users};
use super::super::layer::{Layer, Weights};

/// The layer whose images are the result of `node`, which nothing else reads.
fn consumer<'a>(graph: &'a Graph, users: &Users, node: NodeId) -> Option<(NodeId, &'a Layer)> {
    let (user, 0) = users.only(*graph.nodes[node].outputs.first()?)? else { return None };
    if let Action::Layer(layer) = &graph.nodes[user].action { Some((user, layer)) } else { None }
}

fn takes_a_join(layer: &Layer) -> bool {
    layer.is_pointwise() && joined::feeding_pays([layer.window.output_pixels(), layer.window.channels, layer.filters])
}

/// A product with a factor for each channel of each image, as in squeeze and excitation, becomes a gated join if that
/// can feed a layer.
pub(super) fn find_gates(graph: &mut Graph) {
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Action::Binary(Binary::Multiply) = graph.nodes[id].action else { continue };
        let Some((_, layer)) = consumer(graph, &users, id).filter(|found| takes_a_join(found.1)) else { continue };
        let shape = [layer.window.output_pixels(), layer.window.channels];
        let is_gated = |&side: &usize| {
            let x = graph.nodes[id].inputs[side].value;
            let is_elementwise =
                |node: NodeId| matches!(graph.nodes[node].action, Action::Unary(_) | Action::Binary(_));
            // Then the product is better left to end their formula.
            let ends_a_chain = users.only(x).is_some() && graph.values[x].producer.is_some_and(is_elementwise);
            !ends_a_chain && graph.walk(id, side).is_contiguous() && graph.walk(id, 1 - side).repeats_rows(shape[1])
        };
        if let Some(side) = (0..2).find(is_gated) {
            graph.nodes[id].inputs.swap(0, side);
            graph.nodes[id].action = Action::Layer(Box::new(Layer::join(shape, 1, true)));
        }
    }
}

/// From the last on, since a layer cannot both feed and be fed, and an expansion saves more than a join.
pub(super) fn attach(graph: &mut Graph) {
    let users = graph.users();
    for id in (0..graph.nodes.len()).rev() {
        let Action::Layer(first) = &graph.nodes[id].action else { continue };
        let Some((user, second)) = consumer(graph, &users, id) else { continue };
        let feeds = match first.form {
            Weights::Identity { .. } => takes_a_join(second),
            _ => second.form == Weights::Depthwise && first.widens() && !first.has_residual,
        };
        if feeds && first.feeder.is_none() && first.filters == second.window.channels {
            let (taken, node) = (graph.absorb(user, id), &mut graph.nodes[user]);
            node.inputs = taken.inputs.into_iter().chain(node.inputs.drain(1..)).collect();
            if let (Action::Layer(first), Action::Layer(second)) = (taken.action, &mut node.action) {
                second.feeder = Some(first);
            }
        }
    }
}
