//! Letting one layer make the input of another in the cache, so that the input is never stored.

use chainrt_kernels::joined;
use chainrt_kernels::scalar::Binary;

use crate::plan::graph::{Action, Graph, NodeId, Users};
use crate::plan::layer::{Layer, Weights};

/// The layer whose images are the result of `node`, if nothing else reads that.
fn consumer<'a>(graph: &'a Graph, users: &Users, node: NodeId) -> Option<(NodeId, &'a Layer)> {
    let successor = users.successor(graph, node)?;
    Some((successor, graph.layer(successor)?))
}

fn takes_a_join(layer: &Layer) -> bool {
    layer.is_pointwise() && joined::feeding_pays([layer.window.output_pixels(), layer.window.channels, layer.filters])
}

/// Turns the products that scale each channel of each image, as in squeeze and excitation, into gated joins. This is
/// done only where the join can feed a layer.
pub(super) fn find_gates(graph: &mut Graph) {
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Action::Binary(Binary::Mul) = graph.nodes[id].action else { continue };
        let Some((_, layer)) = consumer(graph, &users, id).filter(|(_, layer)| takes_a_join(layer)) else { continue };
        let shape = [layer.window.output_pixels(), layer.window.channels];
        if let Some(images) = (0..2).find(|&side| is_gated(graph, &users, id, side, shape[1])) {
            graph.nodes[id].inputs.swap(0, images);
            graph.nodes[id].action = Action::Layer(Box::new(Layer::join(shape, 1, true)));
        }
    }
}

/// Whether operand `side` of a product is images, and the other has a factor for each channel of each.
fn is_gated(graph: &Graph, users: &Users, product: NodeId, side: usize, channels: usize) -> bool {
    let images = &graph.nodes[product].inputs[side];
    let is_elementwise =
        graph.producer(images).is_some_and(|node| matches!(node.action, Action::Unary(_) | Action::Binary(_)));
    // A product after elementwise nodes is better left to end their formula.
    let ends_a_formula = is_elementwise && users.only(images.value).is_some();
    !ends_a_formula && graph.walk(product, side).is_contiguous() && graph.walk(product, 1 - side).repeats_rows(channels)
}

/// Makes layers the feeders of their consumers.
///
/// A layer cannot both feed and be fed. The pass goes backwards, because an expansion saves more than the join before it.
pub(super) fn attach(graph: &mut Graph) {
    let users = graph.users();
    for id in (0..graph.nodes.len()).rev() {
        let Some(feeder) = graph.layer(id) else { continue };
        let Some((user, _)) = consumer(graph, &users, id).filter(|(_, fed)| can_feed(feeder, fed)) else { continue };
        let taken = graph.absorb(user, id);
        let inputs = &mut graph.nodes[user].inputs;
        inputs.remove(0);
        inputs.insert_many(0, taken.inputs);
        if let Action::Layer(feeder) = taken.action {
            graph.layer_mut(user).feeder = Some(feeder);
        }
    }
}

fn can_feed(feeder: &Layer, fed: &Layer) -> bool {
    let has_kernel = match feeder.form {
        Weights::Identity { .. } => takes_a_join(fed),
        _ => fed.form == Weights::Depthwise && feeder.widens() && !feeder.has_residual,
    };
    has_kernel && feeder.feeder.is_none() && feeder.filters == fed.window.channels
}
