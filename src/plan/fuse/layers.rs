//! What a layer takes over from its neighbours: padding before it, and scale, bias, residual and activation after.

use chainrt_kernels::formula::{Binary, Unary};

use super::super::graph::{Action, Graph, Hint, NodeId, Use};
use super::super::layer::{Layer, Weights};

pub(super) fn absorb_padding(graph: &mut Graph) {
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Action::Kernel(_, Hint::Pad(sides)) = graph.nodes[id].action else { continue };
        let Some((user, 0)) = users.only(graph.nodes[id].outputs[0]) else { continue };
        let Action::Layer(layer) = &graph.nodes[user].action else { continue };
        let mut window = layer.window;
        if graph.shape(id) != [window.batch, window.rows.input, window.columns.input, window.channels] {
            continue;
        }
        for (slide, [before, after]) in [&mut window.rows, &mut window.columns].into_iter().zip(sides) {
            (slide.input, slide.before) = (slide.input - before - after, slide.before + before);
        }
        if layer.takes(&window) {
            graph.nodes[user].inputs[0] = graph.absorb(user, id).inputs.remove(0);
            layer_of(graph, user).window = window;
        }
    }
}

fn layer_of(graph: &mut Graph, id: NodeId) -> &mut Layer {
    let Action::Layer(layer) = &mut graph.nodes[id].action else { unreachable!("the caller has found it to be one") };
    layer
}

/// A layer moves to the place of each node that it takes over, where a residual is sure to be ready.
pub(super) fn absorb_epilogues(graph: &mut Graph) {
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Action::Layer(_) = graph.nodes[id].action else { continue };
        let Some((user, side)) = users.only(graph.nodes[id].outputs[0]) else { continue };
        let is_elementwise =
            matches!(graph.nodes[user].action, Action::Unary(_) | Action::Binary(_) | Action::Formula(_));
        if !is_elementwise || graph.len(user) != graph.len(id) {
            continue;
        }
        let Action::Layer(mut layer) = std::mem::replace(&mut graph.nodes[id].action, Action::Gone) else { continue };
        match extend(&mut layer, graph, user, side) {
            Some(residual) => {
                let mut inputs = graph.absorb(user, id).inputs;
                inputs.extend(residual);
                (graph.nodes[user].action, graph.nodes[user].inputs) = (Action::Layer(layer), inputs);
            }
            None => graph.nodes[id].action = Action::Layer(layer),
        }
    }
}

/// Makes `layer` do what `user` does to it as operand `side`, and gives the input that this adds, if any. On `None`
/// the layer is unchanged.
fn extend(layer: &mut Layer, graph: &Graph, user: NodeId, side: usize) -> Option<Option<Use>> {
    let node = &graph.nodes[user];
    if layer.activation.is_some() {
        return None;
    }
    match node.action {
        Action::Formula(ref formula) if formula.is_activation() => layer.activation = Some((**formula).clone()),
        Action::Unary(Unary::Clamp(bounds)) => narrow(layer, bounds)?,
        Action::Binary(op) => {
            let (other, walk) = (&node.inputs[1 - side], graph.walk(user, 1 - side));
            // With a single row, a vector along the columns has as many elements as the result.
            let is_per_column = walk.is_per_column(layer.filters) || layer.window.output_pixels() == 1;
            let is_linear = layer.clamp.is_none() && !layer.has_residual;
            match (op, graph.floats(other).filter(|_| is_per_column)) {
                (Binary::Maximum, Some(&[low])) => narrow(layer, [low, f32::INFINITY])?,
                (Binary::Minimum, Some(&[high])) => narrow(layer, [f32::NEG_INFINITY, high])?,
                (_, Some(values)) if is_linear && [1, layer.filters].contains(&values.len()) => {
                    rescale(layer, op, side, values)?
                }
                (Binary::Add, _)
                    if is_linear && walk.is_contiguous() && matches!(layer.form, Weights::Matrix { .. }) =>
                {
                    layer.has_residual = true;
                    return Some(Some(other.clone()));
                }
                _ => return None,
            }
        }
        _ => return None,
    }
    Some(None)
}

fn narrow(layer: &mut Layer, [low, high]: [f32; 2]) -> Option<()> {
    let [old_low, old_high] = layer.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
    let overlaps = low <= old_high && old_low <= high;
    overlaps.then(|| layer.clamp = Some([low.max(old_low), high.min(old_high)]))
}

/// Folds an operation with one constant, or one for each column, into the scale and the bias.
fn rescale(layer: &mut Layer, op: Binary, side: usize, values: &[f32]) -> Option<()> {
    let mut scale = layer.scale.clone().unwrap_or_else(|| vec![1.0; layer.filters]);
    let mut bias = layer.bias.clone().unwrap_or_else(|| vec![-0.0; layer.filters]);
    for ((scale, bias), &value) in scale.iter_mut().zip(&mut bias).zip(values.iter().cycle()) {
        (*scale, *bias) = match (op, side) {
            (Binary::Add, _) => (*scale, *bias + value),
            (Binary::Subtract, 0) => (*scale, *bias - value),
            (Binary::Subtract, _) => (-*scale, value - *bias),
            (Binary::Multiply, _) => (*scale * value, *bias * value),
            (Binary::Divide, 0) => (*scale / value, *bias / value),
            _ => return None,
        };
    }
    // With an infinity, the order of the operations would matter.
    scale.iter().chain(&bias).all(|value| value.is_finite()).then(|| {
        layer.scale = Some(scale).filter(|scale| scale.iter().any(|&factor| factor != 1.0));
        layer.bias = Some(bias);
    })
}
