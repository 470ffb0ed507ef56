//! What a profile says of a schedule's steps.

use chainrt_core::kernel::{Cost, Extent, Work};

use super::kernels::Kernel;
use crate::plan::schedule::Step;

/// The work of a step that has run. Arithmetic is counted as the ops were written.
pub(super) fn work(step: &Step<Kernel>, operands: &[Extent], results: &[Extent]) -> Work {
    let len: usize = step.shape.iter().product();
    let bytes = Cost::PerElement.work(operands, results).bytes;
    match &step.kernel {
        Kernel::Op(kernel, _) => kernel.def.cost.work(operands, results),
        Kernel::Layer(layer) => Work { flops: layer.flops(), bytes: bytes + layer.weight_bytes() },
        Kernel::Attention { attention, .. } => {
            let scores = attention.head_count() * attention.query_count * attention.key_count;
            Work { flops: 2 * scores * (attention.depths[0] + attention.depths[1]), bytes }
        }
        Kernel::MeanOfLines(mean) => Work { flops: len * mean.lines, bytes },
        Kernel::Rows(_) => Work { flops: 0, bytes: 2 * results[0].bytes },
        Kernel::Formula(formula) => Work { flops: len * formula.operation_count(), bytes },
    }
}
