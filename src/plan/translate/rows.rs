//! Translating reductions and normalizations, which fuse if they run along the last axes.

use chainrt_core::kernel::{Normalization, Reducer};
use chainrt_core::tensor::Tensor;
use chainrt_kernels::formula::{MAX_ROW_LEN, RowOp};
use chainrt_kernels::scalar::{Binary, Unary};

use super::{Subject, Translator, along_axis};
use crate::plan::graph::{Action, Hint, Use};

impl Translator<'_> {
    pub(super) fn along_rows(&mut self, op: RowOp, x: &Use, row_len: usize, shape: &[usize]) -> Option<Use> {
        let fits = (2..=MAX_ROW_LEN).contains(&row_len);
        fits.then(|| self.node(Action::Row { op, row_len }, std::slice::from_ref(x), shape))
    }

    pub(super) fn reduction(&mut self, reducer: Reducer, is_reduced: &[bool]) -> Option<Use> {
        let Subject { operands, shape, .. } = self.subject;
        let op = match reducer {
            Reducer::Sum => RowOp::Sum,
            Reducer::Mean => RowOp::Mean,
            Reducer::Max => RowOp::Max,
            Reducer::Product | Reducer::Min => return None,
        };
        let x = &operands[0];
        // The reduced axes come last if no kept axis follows one. Axes of size 1 do not matter.
        let are_last = is_reduced.iter().zip(x.sizes()).filter(|&(_, &size)| size > 1).map(|axis| axis.0).is_sorted();
        let row_len = x.len() / shape.iter().product::<usize>();
        if are_last && let Some(result) = self.along_rows(op, x, row_len, shape) {
            return Some(result);
        }
        (op == RowOp::Mean && is_reduced == [false, true, true, false]).then(|| self.hinted(Hint::ImageMeans))
    }

    pub(super) fn normalization(&mut self, normalization: Normalization) -> Option<Use> {
        let Normalization { axis, epsilon, uses_own_moments } = normalization;
        let [x, scale, offset, mean, variance] = self.subject.operands else { return None };
        let vector = along_axis(self.subject.shape, axis);
        let (centred, factors) = if uses_own_moments {
            // Each channel is one row if no axis before it is longer than 1. Keras normalizes layers in this way.
            if x.sizes()[..axis].iter().any(|&size| size > 1) {
                return None;
            }
            let (centred, deviation) = self.centre_rows(x, &vector, epsilon)?;
            (centred, self.binary(Binary::Div, &scale.reshaped(&vector), &deviation))
        } else {
            let pairs = self.graph.floats(scale)?.iter().zip(self.graph.floats(variance)?);
            let factors: Vec<f32> = pairs.map(|(scale, variance)| scale / (variance + epsilon).sqrt()).collect();
            let factors = self.graph.add_constant(Tensor::new(&vector, &factors).ok()?);
            (self.binary(Binary::Sub, x, &mean.reshaped(&vector)), factors)
        };
        let scaled = self.binary(Binary::Mul, &centred, &factors);
        Some(self.binary(Binary::Add, &scaled, &offset.reshaped(&vector)))
    }

    /// Gives `x - mean` and `sqrt(variance + epsilon)`. The moments have the shape `vector`, one for each row.
    fn centre_rows(&mut self, x: &Use, vector: &[usize], epsilon: f32) -> Option<(Use, Use)> {
        let row_len = x.len() / vector.iter().product::<usize>();
        let mean = self.along_rows(RowOp::Mean, x, row_len, vector)?;
        let centred = self.binary(Binary::Sub, x, &mean);
        let squares = self.unary(Unary::Square, &centred);
        let variance = self.along_rows(RowOp::Mean, &squares, row_len, vector)?;
        let epsilon = self.graph.add_constant(Tensor::scalar(epsilon));
        let padded = self.binary(Binary::Add, &variance, &epsilon);
        Some((centred, self.unary(Unary::Sqrt, &padded)))
    }
}
