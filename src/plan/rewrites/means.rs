//! Taking the means of a depthwise layer's channels, as squeeze and excitation does, without reading its result again.
//!
//! The layer also gives the sum of each line, and a small step adds those and divides once. Lines do not depend on how
//! the work is shared among threads, so neither does the rounding.

use std::ops::RangeInclusive;

use chainrt_core::kernel::{Primitive, Reducer, TensorType};
use chainrt_core::tensor::DType;

use super::Rewrite;
use crate::plan::assumptions::Condition;
use crate::plan::graph::{Action, BackEnd, Graph, Method, Value};

pub(super) const MEAN_OF_LINES: Rewrite = Rewrite::new(
    "mean-of-lines",
    "On a CPU, the mean over each image of a depthwise layer's result is taken from the sums of its lines, which the layer gives.",
).only_for(BackEnd::Cpu);

/// Shorter lines would save nothing, and longer ones lose precision in a plain sum.
const LINE_LENGTHS: RangeInclusive<usize> = 4..=512;

/// `mean(depthwise(x), [rows, columns]) => mean_of_lines(the layer's line sums)`
pub(super) fn take_from_lines(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        let Some(Primitive::Reduce { reducer: Reducer::Mean, axes }) = graph.nodes[id].primitive() else { continue };
        let images = &graph.nodes[id].inputs[0];
        let Some(producer) = graph.values[images.value].producer else { continue };
        let Some(layer) =
            graph.layer(producer).filter(|layer| layer.method == Method::Depthwise && layer.is_of_floats())
        else {
            continue;
        };
        let [lines, line_len] = layer.window.sweeps.map(|sweep| sweep.output);
        let [batch, channels] = [layer.window.batch, layer.filters.into()];
        let gives_sums_already = graph.nodes[producer].outputs.len() > 1;
        if axes[..] == [false, true, true, false]
            && images.dims() == [batch, lines, line_len, channels]
            && !gives_sums_already
            && graph.holds(Condition::size_within(line_len, LINE_LENGTHS))
        {
            let ty = TensorType::new(DType::F32, [batch, lines, 1.into(), channels]);
            let sums = graph.add_value(Value { producer: Some(producer), ..Value::of_type(Some(ty)) });
            graph.nodes[producer].outputs.push(sums.value);
            graph.nodes[id].action = Action::MeanOfLines { pixels: graph.count(&[lines, line_len]) };
            graph.nodes[id].inputs = smallvec::smallvec![sums];
        }
    }
}
