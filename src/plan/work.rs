//! What a profile says of a plan's steps.

use chainrt_core::kernel::{Cost, Extent, Work};

use super::graph::Action;
use super::schedule::Step;

/// The name of a step that has run, and its work. Arithmetic is counted as the ops were written.
pub(super) fn describe(step: &Step, operands: &[Extent], results: &[Extent]) -> (&'static str, Work) {
    let len: usize = step.shape.iter().product();
    let bytes = Cost::PerElement.work(operands, results).bytes;
    match &step.action {
        Action::Kernel(kernel, _) => (kernel.def.name(), kernel.def.cost.work(operands, results)),
        Action::Layer(layer) => (layer.name(), Work { flops: layer.flops(), bytes: bytes + layer.weight_bytes() }),
        Action::Attention { attention, .. } => {
            let scores = attention.head_count() * attention.query_count * attention.key_count;
            ("attention", Work { flops: 2 * scores * (attention.depths[0] + attention.depths[1]), bytes })
        }
        Action::MeanOfLines(mean) => ("mean of lines", Work { flops: len * mean.lines, bytes }),
        Action::Rows(_) => ("slice", Work { flops: 0, bytes: 2 * len * size_of::<f32>() }),
        Action::Formula(formula) => ("formula", Work { flops: len * formula.operation_count(), bytes }),
        _ => unreachable!("fusion leaves no other node"),
    }
}
