//! What a layer takes over from its neighbours: padding before it, and the elementwise ops after it.
//!
//! Constants are never folded together, since `(x - a) / b` and `x * (1 / b) - a / b` differ at `x = a`.

use chainrt_core::kernel::Primitive;
use chainrt_kernels::gemm::ColumnOp;
use chainrt_kernels::scalar::Binary;

use super::Rewrite;
use super::layers::takes_depthwise;
use crate::plan::graph::{Action, Body, Epilogue, Function, Graph, Layer, Method, Use, User, Window, is_one};

pub(super) const ABSORB_PADDING: Rewrite =
    Rewrite::new("absorb-padding", "Zeros around the images of a convolution become its own padding.");
pub(super) const EPILOGUE: Rewrite = Rewrite::new(
    "epilogue",
    "A layer applies to its sums up to eight scales, divisors and biases for its channels, a residual and a clamp.",
);
pub(super) const ACTIVATION: Rewrite =
    Rewrite::new("activation", "A layer applies any function of its result alone while that is in the cache.");

/// The most column ops that a layer takes, which is room for a bias and two batch normalizations.
const MAX_COLUMN_OPS: usize = 8;

/// Whether the layer could run with this window in place of its own.
pub(super) fn takes_window(graph: &Graph, layer: &Layer, window: Window) -> bool {
    !layer.is_join() && (layer.method != Method::Depthwise || !layer.is_of_floats() || takes_depthwise(graph, window))
}

/// `layer(pad(x, [none, rows, columns, none])) => layer(x)`, if nothing else reads the padded images.
pub(super) fn absorb_padding(graph: &mut Graph) {
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Some(Primitive::Pad(padding)) = graph.nodes[id].primitive() else { continue };
        let [[0, 0], rows, columns, [0, 0]] = padding[..] else { continue };
        let Some(user) = users.successor(graph, id) else { continue };
        let Some(layer) = graph.layer(user).filter(|layer| graph.shape(id) == layer.window.input_shape()) else {
            continue;
        };
        let mut window = layer.window;
        for ((sweep, zeros), &size) in
            window.sweeps.iter_mut().zip([rows, columns]).zip(&graph.nodes[id].inputs[0].dims()[1..])
        {
            sweep.input = size;
            sweep.zeros = zeros;
        }
        if takes_window(graph, layer, window) {
            graph.nodes[user].inputs[0] = graph.absorb(user, id).inputs.remove(0);
            graph.layer_mut(user).window = window;
        }
    }
}

/// `function(layer(x), other) => layer(x)` with one more step in its epilogue, if nothing else reads the layer.
pub(super) fn absorb_functions(graph: &mut Graph) {
    extend_epilogues(graph, for_function);
}

/// `elementwise(layer(x)) => layer(x)` with the kernel as its activation, if the layer is the kernel's only input.
pub(super) fn absorb_activations(graph: &mut Graph) {
    extend_epilogues(graph, |_, graph, user| match &graph.nodes[user.node].action {
        Action::Elementwise(body) if body.is_activation() => Some(Extension::Activation((**body).clone())),
        _ => None,
    });
}

/// An addition to a layer's epilogue. The variants are in the order in which an epilogue does them.
enum Extension {
    /// Each op has one operand, or one for each column.
    ColumnOps(Vec<(ColumnOp, Vec<f32>)>),
    Residual(Use),
    Clamp([f32; 2]),
    Activation(Body),
}

/// `find` gives the extension with which a layer does exactly what a user does to its result, if there is one.
///
/// The layer moves to the place of each node that it takes over, where a residual is sure to be ready.
fn extend_epilogues(graph: &mut Graph, find: fn(&Layer, &Graph, User) -> Option<Extension>) {
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Some(layer) = graph.layer(id).filter(|layer| layer.epilogue.activation.is_none()) else { continue };
        let Some(user) = users.only_after(graph, id) else { continue };
        let Some(extension) = find(layer, graph, user).filter(|_| graph.len(user.node) == graph.len(id)) else {
            continue;
        };
        let taken = graph.absorb(user.node, id);
        graph.nodes[user.node].action = taken.action;
        graph.nodes[user.node].inputs = taken.inputs;
        let Layer { epilogue, filters, .. } = graph.layer_mut(user.node);
        match extension {
            Extension::ColumnOps(ops) => {
                for (op, values) in ops {
                    epilogue.column_ops.push(op);
                    epilogue.column_operands.extend(values.iter().cycle().take(*filters));
                }
            }
            Extension::Residual(term) => {
                epilogue.has_residual = true;
                graph.nodes[user.node].inputs.push(term);
            }
            Extension::Clamp(bounds) => epilogue.clamp = Some(bounds),
            Extension::Activation(body) => epilogue.activation = Some(body),
        }
    }
}

fn for_function(layer: &Layer, graph: &Graph, user: User) -> Option<Extension> {
    let epilogue = &layer.epilogue;
    let op = match graph.nodes[user.node].function()? {
        Function::Unary(op) => return narrowed_clamp(epilogue, op.clamp_bounds()?),
        Function::Binary(op) => op,
        _ => return None,
    };
    let side = user.operand;
    let other = &graph.nodes[user.node].inputs[1 - side];
    let reading = graph.reading(User { operand: 1 - side, ..user });
    // With a single row, a vector along the columns has as many elements as the result.
    let is_per_column =
        reading.is_per_column(layer.filters.into()) || is_one(layer.window.output_pixels(graph.sizes()));
    let takes_arithmetic = epilogue.clamp.is_none() && !epilogue.has_residual;
    match (op, graph.floats(other).filter(|_| is_per_column)) {
        // Of two zeros, `Maximum` and `Minimum` give the second. A clamp gives its lower bound, but not its upper one.
        (Binary::Max, Some(&[low])) if low != 0.0 || side == 0 => narrowed_clamp(epilogue, [low, f32::INFINITY]),
        (Binary::Min, Some(&[high])) if high != 0.0 => narrowed_clamp(epilogue, [f32::NEG_INFINITY, high]),
        (_, Some(values)) if takes_arithmetic && [1, layer.filters].contains(&values.len()) => {
            let ops = column_ops(op, side, values)?;
            (epilogue.column_ops.len() + ops.len() <= MAX_COLUMN_OPS).then_some(Extension::ColumnOps(ops))
        }
        (Binary::Add, _)
            if takes_arithmetic && reading.is_contiguous() && matches!(layer.method, Method::Matrix { .. }) =>
        {
            Some(Extension::Residual(other.clone()))
        }
        _ => None,
    }
}

/// Merges the layer's clamp and a following one into a single clamp. That fails if a bound is a NaN.
fn narrowed_clamp(epilogue: &Epilogue, [low, high]: [f32; 2]) -> Option<Extension> {
    let [old_low, old_high] = epilogue.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
    let overlaps = low <= old_high && old_low <= high;
    overlaps.then(|| Extension::Clamp([if old_low > low { old_low } else { low }, high.min(old_high)]))
}

/// The column ops that round exactly as `op` does, with the layer as operand `side` and `values` as the other.
fn column_ops(op: Binary, side: usize, values: &[f32]) -> Option<Vec<(ColumnOp, Vec<f32>)>> {
    Some(match (op, side) {
        (Binary::Add, _) => vec![(ColumnOp::Add, values.to_vec())],
        (Binary::Sub, 0) => vec![(ColumnOp::Add, values.iter().map(|value| -value).collect())],
        (Binary::Sub, _) => vec![(ColumnOp::Multiply, vec![-1.0]), (ColumnOp::Add, values.to_vec())],
        (Binary::Mul, _) => vec![(ColumnOp::Multiply, values.to_vec())],
        (Binary::Div, 0) => vec![(ColumnOp::Divide, values.to_vec())],
        _ => return None,
    })
}
