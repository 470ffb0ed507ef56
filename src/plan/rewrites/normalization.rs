//! Writing a batch normalization as the arithmetic that its kernel does, so that neighbours can take it over.

use chainrt_core::kernel::{Dim, Normalization, Primitive};
use chainrt_core::tensor::Tensor;
use chainrt_kernels::formula::RowOp;
use chainrt_kernels::scalar::{Binary, Unary};

use super::Rewrite;
use super::expand::{Parts, along_axis, along_rows, become_function};
use crate::plan::graph::{Function, Graph, Node, Use, is_one};

pub(super) const EXPAND: Rewrite = Rewrite::new(
    "expand-batch-norm",
    "A batch normalization of `f32` with constant moments, or with those of each row, becomes elementwise arithmetic.",
);

/// `normalize(x, scale, offset, mean, variance) => (x - mean) * (scale / sqrt(variance + epsilon)) + offset`
pub(super) fn expand(graph: &mut Graph) {
    graph.rebuild(|graph, _, node| {
        if let Some(&Primitive::Normalize(normalization)) = node.primitive()
            && graph.gives_f32(node)
        {
            expand_one(graph, node, normalization);
        }
    });
}

fn expand_one(graph: &mut Graph, node: &mut Node, normalization: Normalization) -> Option<()> {
    let Normalization { axis, epsilon, uses_own_moments } = normalization;
    let [x, scale, offset, mean, variance] = &node.inputs[..] else { return None };
    let vector = along_axis(x.dims(), axis);
    let mut parts = Parts { graph, site: node.sites[0] };
    let (centred, factors) = if uses_own_moments {
        // Each channel is one row if no axis before it is longer than 1. Keras normalizes layers in this way.
        if !x.dims()[..axis].iter().all(|&size| is_one(size)) {
            return None;
        }
        let mean_of_rows = along_rows(parts.graph, RowOp::Mean, parts.graph.count(&x.dims()[axis + 1..]))?;
        let (centred, deviation) = centre_rows(&mut parts, x, mean_of_rows, &vector, epsilon);
        (centred, parts.binary(Binary::Div, &scale.reshaped(&vector), &deviation))
    } else {
        let pairs = parts.graph.floats(scale)?.iter().zip(parts.graph.floats(variance)?);
        let factors: Vec<f32> = pairs.map(|(scale, variance)| scale / (variance + epsilon).sqrt()).collect();
        let factors = parts.graph.add_constant(Tensor::new(Dim::to_sizes(&vector).ok()?, &factors).ok()?);
        (parts.binary(Binary::Sub, x, &mean.reshaped(&vector)), factors)
    };
    let inputs = [parts.binary(Binary::Mul, &centred, &factors), offset.reshaped(&vector)];
    become_function(node, Function::Binary(Binary::Add), &inputs);
    Some(())
}

/// Gives `x - mean` and `sqrt(variance + epsilon)`. The moments have the shape `vector`, one for each row.
fn centre_rows(parts: &mut Parts<'_>, x: &Use, mean_of_rows: Function, vector: &[Dim], epsilon: f32) -> (Use, Use) {
    let mean = parts.apply(mean_of_rows, std::slice::from_ref(x), vector);
    let centred = parts.binary(Binary::Sub, x, &mean);
    let squares = parts.unary(Unary::Square, &centred);
    let variance = parts.apply(mean_of_rows, &[squares], vector);
    let epsilon = parts.graph.add_constant(Tensor::scalar(epsilon));
    let padded = parts.binary(Binary::Add, &variance, &epsilon);
    (centred, parts.unary(Unary::Sqrt, &padded))
}
