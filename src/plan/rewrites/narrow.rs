//! Keeping a layer's weights in fewer bytes than `f32` takes, where that changes none of them.

use chainrt_core::tensor::{DType, Tensor};
use chainrt_kernels::gemm::Matrix;
use chainrt_kernels::quantized::Storage;

use super::Rewrite;
use crate::plan::assumptions::Condition;
use crate::plan::graph::{BackEnd, Graph, Layer, Method, Precision};

pub(super) const NARROW_WEIGHTS: Rewrite = Rewrite::new(
    "narrow-weights",
    "On a CPU, a matmul of up to 8 rows keeps its weights as bytes, `bf16` or `f16` if that changes none of them.",
)
.only_for(BackEnd::Cpu);

/// With more rows, arithmetic takes longer than the weights take to arrive.
const MAX_ROWS: usize = 8;
/// Fewer weights stay in a cache whatever their size.
const MIN_WEIGHTS: usize = 1 << 14;

/// `matmul(few rows, weights) => matmul(few rows, narrow weights)`, after a check of every weight.
pub(super) fn narrow_weights(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        if let Some(storage) = graph.layer(id).and_then(|layer| storage_for(graph, layer)) {
            graph.layer_mut(id).precision = Precision::Widened(storage);
        }
    }
}

fn storage_for(graph: &Graph, layer: &Layer) -> Option<Storage> {
    let Method::Matrix { shape, strides, .. } = layer.method else { return None };
    let weights = &layer.weights;
    if !layer.is_of_floats() || !layer.is_pointwise() || layer.feeder.is_some() || weights.len() < MIN_WEIGHTS {
        return None;
    }
    let rows = layer.window.output_pixels(graph.sizes());
    let has_few_rows = || graph.holds(Condition::size_within(rows, 1..=MAX_ROWS));
    match weights.dtype() {
        DType::BF16 => return has_few_rows().then_some(Storage::Bf16),
        DType::F16 => return has_few_rows().then_some(Storage::F16),
        _ => {}
    }
    // Ordinary weights fail in their first column, so their graph does not come to depend on the number of rows.
    let matrix = Matrix { data: weights.values(), shape, strides };
    Storage::of(Matrix { shape: [shape[0], 1], ..matrix }).filter(|_| has_few_rows())?;
    let check = || Ok::<_, std::convert::Infallible>(Tensor::scalar(encode(Storage::of(matrix))));
    let Ok(remembered) = weights.derived("storage", &[shape[0], strides[0], strides[1]], check);
    decode(remembered.values()[0])
}

/// What is known of a weight is kept with it as a tensor.
fn encode(storage: Option<Storage>) -> i64 {
    match storage {
        Some(Storage::Bytes { group }) => group as i64,
        None => 0,
        Some(Storage::Bf16) => -1,
        Some(Storage::F16) => -2,
    }
}

fn decode(code: i64) -> Option<Storage> {
    let all = [None, Some(Storage::Bf16), Some(Storage::F16), Some(Storage::Bytes { group: code as usize })];
    all.into_iter().find(|&storage| encode(storage) == code).flatten()
}
