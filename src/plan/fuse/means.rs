//! Taking the means of a depthwise layer's channels, as squeeze and excitation does, without reading its result again.
//!
//! The layer also gives the sum of each line, and a small step adds those and divides once. Lines do not depend on how
//! the work is shared among threads, so neither does the rounding.

use std::ops::RangeInclusive;

use crate::plan::graph::{Action, Graph, Hint, MeanOfLines, f32_type};
use crate::plan::layer::Weights;

/// Shorter lines would save nothing, and longer ones lose precision in a plain sum.
const LINE_LENGTHS: RangeInclusive<usize> = 4..=512;

pub(super) fn take_from_lines(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        let Action::Kernel(_, Hint::ImageMeans) = graph.nodes[id].action else { continue };
        let images = &graph.nodes[id].inputs[0];
        let Some(producer) = graph.values[images.value].producer else { continue };
        let Some(layer) = graph.layer(producer).filter(|layer| layer.form == Weights::Depthwise) else { continue };
        let sums_shape @ [batch, lines, _, channels] = layer.line_sums_shape();
        let line_len = layer.window.columns.output;
        let fits = images.sizes() == [batch, lines, line_len, channels] && LINE_LENGTHS.contains(&line_len);
        let gives_sums_already = graph.nodes[producer].outputs.len() > 1;
        if fits && !gives_sums_already {
            let sums = graph.add_value(Some(f32_type(&sums_shape)), None, Some(producer));
            graph.nodes[producer].outputs.push(sums.value);
            let mean = MeanOfLines { lines, channels, pixels_per_image: lines * line_len };
            graph.nodes[id].action = Action::MeanOfLines(mean);
            graph.nodes[id].inputs = smallvec::smallvec![sums];
        }
    }
}
