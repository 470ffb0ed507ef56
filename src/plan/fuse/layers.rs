//! What a layer takes over from its neighbours: padding before it, and the elementwise ops after it.
//!
//! Constants are never folded together, since `(x - a) / b` and `x * (1 / b) - a / b` differ at `x = a`.

use chainrt_kernels::formula::Formula;
use chainrt_kernels::gemm::ColumnOp;
use chainrt_kernels::scalar::Binary;

use super::exact_reciprocal;
use crate::plan::graph::{Action, Graph, Hint, Use, User};
use crate::plan::layer::{Layer, Weights};

/// The most column ops that a layer takes, which is room for a bias and two batch normalizations.
const MAX_COLUMN_OPS: usize = 8;

pub(super) fn absorb_padding(graph: &mut Graph) {
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Action::Kernel(_, Hint::Pad { rows, columns }) = graph.nodes[id].action else { continue };
        let Some(user) = users.successor(graph, id) else { continue };
        let Some(layer) = graph.layer(user) else { continue };
        let mut window = layer.window;
        if graph.shape(id) != [window.batch, window.rows.input, window.columns.input, window.channels] {
            continue;
        }
        for (slide, [before, after]) in [(&mut window.rows, rows), (&mut window.columns, columns)] {
            slide.input -= before + after;
            slide.before += before;
        }
        if layer.takes(&window) {
            graph.nodes[user].inputs[0] = graph.absorb(user, id).inputs.remove(0);
            graph.layer_mut(user).window = window;
        }
    }
}

/// Adds the elementwise nodes after each layer to its epilogue.
///
/// The layer moves to the place of each node that it takes over, where a residual is sure to be ready.
pub(super) fn absorb_epilogues(graph: &mut Graph) {
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Some(layer) = graph.layer(id) else { continue };
        let Some(user) = users.only_after(graph, id) else { continue };
        let is_elementwise =
            matches!(graph.nodes[user.node].action, Action::Unary(_) | Action::Binary(_) | Action::Formula(_));
        if !is_elementwise || graph.len(user.node) != graph.len(id) {
            continue;
        }
        let Some(extension) = extension(layer, graph, user) else { continue };
        let taken = graph.absorb(user.node, id);
        graph.nodes[user.node].action = taken.action;
        graph.nodes[user.node].inputs = taken.inputs;
        let layer = graph.layer_mut(user.node);
        match extension {
            Extension::ColumnOps(ops) => ops.iter().for_each(|(op, values)| layer.push_column_op(*op, values)),
            Extension::Residual(term) => {
                layer.has_residual = true;
                graph.nodes[user.node].inputs.push(term);
            }
            Extension::Clamp(bounds) => layer.clamp = Some(bounds),
            Extension::Activation(formula) => layer.activation = Some(formula),
        }
    }
}

/// An addition to a layer's epilogue. The variants are in the order in which an epilogue does them.
enum Extension {
    /// Each op has one operand, or one for each column.
    ColumnOps(Vec<(ColumnOp, Vec<f32>)>),
    Residual(Use),
    Clamp([f32; 2]),
    Activation(Formula),
}

/// The extension with which `layer` does exactly what `user` does to its result, if there is one.
fn extension(layer: &Layer, graph: &Graph, user: User) -> Option<Extension> {
    let (node, side) = (&graph.nodes[user.node], user.operand);
    if layer.activation.is_some() {
        return None;
    }
    let op = match node.action {
        Action::Formula(ref formula) if formula.is_activation() => {
            return Some(Extension::Activation((**formula).clone()));
        }
        Action::Unary(op) => return narrowed_clamp(layer, op.clamp_bounds()?),
        Action::Binary(op) => op,
        _ => return None,
    };
    let other = &node.inputs[1 - side];
    let walk = graph.walk(user.node, 1 - side);
    // With a single row, a vector along the columns has as many elements as the result.
    let is_per_column = walk.is_per_column(layer.filters) || layer.window.output_pixels() == 1;
    let takes_arithmetic = layer.clamp.is_none() && !layer.has_residual;
    match (op, graph.floats(other).filter(|_| is_per_column)) {
        // Of two zeros, `Maximum` and `Minimum` give the second. A clamp gives its lower bound, but not its upper one.
        (Binary::Max, Some(&[low])) if low != 0.0 || side == 0 => narrowed_clamp(layer, [low, f32::INFINITY]),
        (Binary::Min, Some(&[high])) if high != 0.0 => narrowed_clamp(layer, [f32::NEG_INFINITY, high]),
        (_, Some(values)) if takes_arithmetic && [1, layer.filters].contains(&values.len()) => {
            let ops = column_ops(op, side, values)?;
            (layer.column_op_count() + ops.len() <= MAX_COLUMN_OPS).then_some(Extension::ColumnOps(ops))
        }
        (Binary::Add, _)
            if takes_arithmetic && walk.is_contiguous() && matches!(layer.form, Weights::Matrix { .. }) =>
        {
            Some(Extension::Residual(other.clone()))
        }
        _ => None,
    }
}

/// Merges the layer's clamp and a following one into a single clamp. That fails if a bound is a NaN.
fn narrowed_clamp(layer: &Layer, [low, high]: [f32; 2]) -> Option<Extension> {
    let [old_low, old_high] = layer.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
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
        (Binary::Div, 0) => match values.iter().copied().map(exact_reciprocal).collect() {
            Some(factors) => vec![(ColumnOp::Multiply, factors)],
            None => vec![(ColumnOp::Divide, values.to_vec())],
        },
        _ => return None,
    })
}
