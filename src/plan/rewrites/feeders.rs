//! Letting one layer make the input of another in the cache, so that the input is never stored.

use chainrt_kernels::scalar::Binary;

use super::Rewrite;
use super::layers::suits_winograd;
use crate::plan::assumptions::Condition;
use crate::plan::graph::{Action, BackEnd, Function, Graph, Layer, Method, NodeId, User, Users};

pub(super) const GATE: Rewrite = Rewrite::new(
    "gate",
    "On a CPU, a factor for each channel of each image before a pointwise layer, as in squeeze and excitation, becomes a join.",
).only_for(BackEnd::Cpu);
pub(super) const EXPAND_DEPTHWISE: Rewrite = Rewrite::new(
    "expand-depthwise",
    "On a CPU, a layer that makes more values for a pixel than it reads feeds the depthwise layer after it from the cache.",
).only_for(BackEnd::Cpu);
pub(super) const JOIN_MATMUL: Rewrite = Rewrite::new(
    "join-matmul",
    "On a CPU, a join feeds the pointwise layer after it from the cache, a band of rows at a time.",
)
.only_for(BackEnd::Cpu);

/// The layer whose images are the result of `node`, if nothing else reads that.
fn consumer<'a>(graph: &'a Graph, users: &Users, node: NodeId) -> Option<(NodeId, &'a Layer)> {
    let successor = users.successor(graph, node)?;
    Some((successor, graph.layer(successor)?))
}

fn takes_a_join(graph: &Graph, layer: &Layer) -> bool {
    let rows = layer.window.output_pixels(graph.sizes());
    layer.is_of_floats()
        && layer.is_pointwise()
        && graph.holds(Condition::JoinPays { rows, depth: layer.window.channels, columns: layer.filters })
}

/// `pointwise(images * factors[image, channel]) => pointwise(join(images, gate = factors))`
pub(super) fn find_gates(graph: &mut Graph) {
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Some(Function::Binary(Binary::Mul)) = graph.nodes[id].function() else { continue };
        let Some((_, layer)) = consumer(graph, &users, id) else { continue };
        let channels = layer.window.channels;
        if let Some(images) = (0..2).find(|&operand| is_gated(graph, &users, User { node: id, operand }, channels))
            && takes_a_join(graph, layer)
        {
            let join = Layer::join(layer.window.output_pixels(graph.sizes()), channels, 1, true);
            graph.nodes[id].inputs.swap(0, images);
            graph.nodes[id].action = Action::Layer(Box::new(join));
        }
    }
}

/// Whether this operand of a product is images, and the other has a factor for each channel of each.
fn is_gated(graph: &Graph, users: &Users, images: User, channels: usize) -> bool {
    let value = &graph.nodes[images.node].inputs[images.operand];
    let function = graph.producer(value).and_then(|node| node.function());
    // A product after other functions is better left to end their kernel.
    let ends_a_kernel =
        function.is_some_and(|it| !matches!(it, Function::Row { .. })) && users.only(value.value).is_some();
    let factors = User { operand: 1 - images.operand, ..images };
    !ends_a_kernel && graph.reading(images).is_contiguous() && graph.reading(factors).repeats_rows(channels.into())
}

/// `depthwise(layer(x)) => expand_depthwise(x)`, if the layer is one plain product that widens, with no residual.
pub(super) fn feed_depthwise(graph: &mut Graph) {
    attach(graph, |graph, feeder, fed| {
        let widens = feeder.is_dense() && feeder.products() <= feeder.filters;
        fed.method == Method::Depthwise && widens && !feeder.epilogue.has_residual && !suits_winograd(graph, feeder)
    });
}

/// `pointwise(join(parts)) => join_matmul(parts)`
pub(super) fn feed_matmuls(graph: &mut Graph) {
    attach(graph, |graph, feeder, fed| feeder.is_join() && takes_a_join(graph, fed));
}

/// Makes each layer the feeder of its only user, if `can_feed` accepts the two. No layer both feeds and is fed.
fn attach(graph: &mut Graph, can_feed: fn(&Graph, &Layer, &Layer) -> bool) {
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Some(feeder) = graph.layer(id).filter(|feeder| feeder.feeder.is_none()) else { continue };
        let Some((user, fed)) = consumer(graph, &users, id) else { continue };
        let are_of_floats = feeder.is_of_floats() && fed.is_of_floats();
        if !are_of_floats
            || fed.feeder.is_some()
            || feeder.filters != fed.window.channels
            || !can_feed(graph, feeder, fed)
        {
            continue;
        }
        let taken = graph.absorb(user, id);
        let inputs = &mut graph.nodes[user].inputs;
        inputs.remove(0);
        inputs.insert_many(0, taken.inputs);
        if let Action::Layer(feeder) = taken.action {
            graph.layer_mut(user).feeder = Some(feeder);
        }
    }
}
