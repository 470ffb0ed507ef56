//! The LU factorisation with partial pivoting.

use super::{INPUT, square, working_copy};
use crate::arrays::{index_dtype, index_tensor};
use crate::prelude::*;

pub(super) struct Lu(DType);

/// Leaves both factors in the matrix, and in `order` the row that each of theirs comes from. False if a pivot is zero.
fn factor(cx: &Context<'_>, matrix: &mut [f64], order: &mut [i64]) -> bool {
    let n = order.len();
    for k in 0..n {
        cx.cpu.check_interrupt();
        let size = |row: usize| matrix[row * n + k].abs();
        let pivot = (k..n).fold(k, |best, row| if size(row) > size(best) { row } else { best });
        if size(pivot) == 0.0 {
            return false;
        }
        order.swap(k, pivot);
        (0..n).for_each(|column| matrix.swap(k * n + column, pivot * n + column));
        let (above, below) = matrix.split_at_mut((k + 1) * n);
        let pivot_row = &above[k * n..];
        for row in below.chunks_exact_mut(n) {
            let multiplier = row[k] / pivot_row[k];
            row[k] = multiplier;
            row[k + 1..].iter_mut().zip(&pivot_row[k + 1..]).for_each(|(own, above)| *own -= multiplier * above);
        }
    }
    true
}

impl Kernel for Lu {
    const DEF: KernelDef =
        KernelDef::pure("tf.Lu", "Both triangular factors of each matrix, and the order of its rows.")
            .inputs(INPUT)
            .outputs(&[Output::one("lu"), Output::one("p")])
            .dtypes(DTypes::FLOATS);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        index_dtype(attrs, "output_idx_type").map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        let (batch, size) = square(args[0])?;
        Ok([args[0].to_type(), TensorType::new(self.0, batch.iter().copied().chain([size]))].into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let (mut work, n) = working_copy(cx, &args[0])?;
        let mut orders = index_tensor(cx, cx.output_shape(1)?, (0..n as i64).cycle())?;
        let each = work.values_mut().chunks_exact_mut(n * n).zip(orders.values_mut().chunks_exact_mut(n));
        for (index, (matrix, order)) in each.enumerate() {
            ensure!(factor(cx, matrix, order), "matrix {index} is not invertible");
        }
        Ok([cx.cast(&work, args[0].dtype())?, cx.cast(&orders, self.0)?].into())
    }
}
