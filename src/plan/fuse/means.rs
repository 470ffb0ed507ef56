//! The means of a depthwise layer's channels, as squeeze and excitation takes them, without reading its result again.
//!
//! The layer also gives the sum of each line, and a small step adds those and divides once. Lines do not depend on how
//! the work is shared out, so neither does the rounding.

use chainrt_core::kernel::{Dim, TensorType};
use chainrt_core::tensor::DType;

use super::super::graph::{Action, Graph, Hint, MeanOfLines};
use super::super::layer::Weights;

/// Shorter lines would save nothing, and longer ones lose precision in a plain sum.
const LINE_LENGTHS: std::ops::RangeInclusive<usize> = 4..=512;

pub(super) fn take_from_lines(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        let Action::Kernel(_, Hint::ImageMeans) = graph.nodes[id].action else { continue };
        let images = &graph.nodes[id].inputs[0];
        let Some(producer) = graph.values[images.value].producer else { continue };
        let Action::Layer(layer) = &graph.nodes[producer].action else { continue };
        let (shape @ [batch, lines, _, channels], pixels) = (layer.line_sums_shape(), layer.window.columns.output);
        let fits = images.sizes() == [batch, lines, pixels, channels] && LINE_LENGTHS.contains(&pixels);
        if layer.form == Weights::Depthwise && fits && graph.nodes[producer].outputs.len() == 1 {
            let ty = TensorType::new(DType::F32, shape.map(Dim::from));
            let sums = graph.add_value(Some(ty), None, Some(producer));
            graph.nodes[producer].outputs.push(sums.value);
            graph.nodes[id].action = Action::MeanOfLines(MeanOfLines { lines, channels, count: lines * pixels });
            graph.nodes[id].inputs = smallvec::smallvec![sums];
        }
    }
}
