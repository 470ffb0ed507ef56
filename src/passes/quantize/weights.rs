//! Rounding weights to 8-bit integers, with a scale for each filter.

use chainrt_kernels::quantized::Grid;

use crate::Tensor;

/// The scales are symmetric, so -128 is left out unless the weights already have it.
const LARGEST: f32 = 127.0;

/// The integers, in the shape of the weights, and the scales. `None` if a weight is not finite.
///
/// The filters are the rows of the weights as a matrix if they `are_rows`, and else its columns.
pub(super) fn to_integers(weights: &Tensor, filters: usize, are_rows: bool) -> Option<(Tensor, Vec<f32>)> {
    let values = weights.values::<f32>();
    if !values.iter().all(|value| value.is_finite()) {
        return None;
    }
    let depth = values.len() / filters;
    let strides = if are_rows { [1, depth] } else { [filters, 1] };
    let matrix = chainrt_kernels::gemm::Matrix { data: values, shape: [depth, filters], strides };
    let mut column = Vec::new();
    let scales: Vec<f32> = (0..filters).map(|filter| scale_for(matrix.column(filter, &mut column))).collect();
    let round = |(&weight, &scale): (&f32, &f32)| (weight / scale).round_ties_even() as i8;
    let integers: Vec<i8> = if are_rows {
        let rows = values.chunks(depth).zip(&scales);
        rows.flat_map(|(row, scale)| row.iter().zip(std::iter::repeat(scale)).map(round)).collect()
    } else {
        values.chunks(filters).flat_map(|row| row.iter().zip(&scales).map(round)).collect()
    };
    Some((Tensor::new(weights.shape(), &integers).ok()?, scales))
}

/// A filter that was quantized before keeps its integers. Any other gets the scale that just reaches its largest weight.
fn scale_for(filter: &[f32]) -> f32 {
    match Grid::of(filter) {
        Some(grid) if grid.lowest >= -LARGEST - 1.0 && grid.highest <= LARGEST => grid.step,
        _ => (filter.iter().fold(0.0, |largest, weight| weight.abs().max(largest)) / LARGEST).max(f32::MIN_POSITIVE),
    }
}
