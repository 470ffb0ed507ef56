//! The singular value decomposition of narrow matrices, by two-sided Jacobi rotations.
//!
//! TensorFlow uses this method on them. The same order of rotations gives its vectors, signs included, and a model that
//! projects onto those vectors depends on the signs.

use nalgebra::{DMatrix, DVector};

type Matrix = DMatrix<f64>;

/// TensorFlow uses another method on wider matrices.
pub(super) const MAX_COLUMNS: usize = 15;
/// Convergence is quadratic, and takes about ten sweeps.
const MAX_SWEEPS: usize = 100;

#[derive(Clone, Copy)]
struct Rotation {
    cos: f64,
    sin: f64,
}

impl Rotation {
    const NONE: Self = Self { cos: 1.0, sin: 0.0 };

    fn inverse(self) -> Self {
        Self { sin: -self.sin, ..self }
    }

    fn turn(self, x: f64, y: f64) -> (f64, f64) {
        (self.cos * x + self.sin * y, self.cos * y - self.sin * x)
    }

    fn turn_columns(self, matrix: &mut Matrix, p: usize, q: usize) {
        matrix.row_iter_mut().for_each(|mut row| (row[p], row[q]) = self.turn(row[p], row[q]));
    }

    /// The rotations of the rows and of the columns that make `[[a, b], [c, d]]` diagonal.
    fn diagonalizing([a, b, c, d]: [f64; 4]) -> (Self, Self) {
        let ratio = (a + d) / (c - b);
        let length = ratio.hypot(1.0);
        let symmetric = if ratio.is_finite() { Self { cos: ratio / length, sin: 1.0 / length } } else { Self::NONE };
        let ((x, _), (y, z)) = (symmetric.turn(a, c), symmetric.turn(b, d));
        let tau = (x - z) / (2.0 * y.abs());
        let tan = 1.0 / (tau + if tau > 0.0 { tau.hypot(1.0) } else { -tau.hypot(1.0) });
        let cos = 1.0 / tan.hypot(1.0);
        let columns = if tau.is_finite() { Self { cos, sin: y.signum() * tan * cos } } else { Self::NONE };
        let (cos, sin) = columns.inverse().turn(symmetric.cos, symmetric.sin);
        (Self { cos, sin }, columns)
    }
}

/// `count` columns of Q, the square R, and the permutation, of a tall matrix's QR factorisation with column pivoting.
fn pivoted_qr(mut matrix: Matrix, count: usize) -> [Matrix; 3] {
    let (rows, size) = matrix.shape();
    let (mut order, mut reflections) = (Matrix::identity(size, size), Vec::new());
    let reflect = |target: &mut Matrix, normal: &DVector<f64>| {
        let along = normal.transpose() * &*target;
        *target -= 2.0 * normal * along;
    };
    for k in 0..size {
        let norm = |column: usize| matrix.column(column).rows(k, rows - k).norm();
        let pivot = (k..size).fold(k, |best, column| if norm(column) > norm(best) { column } else { best });
        let length = norm(pivot);
        matrix.swap_columns(k, pivot);
        order.swap_columns(k, pivot);
        let mut normal = DVector::from_fn(rows, |row, _| if row < k { 0.0 } else { matrix[(row, k)] });
        if normal.rows(k + 1, rows - k - 1).norm_squared() > f64::MIN_POSITIVE {
            normal[k] += if normal[k] >= 0.0 { length } else { -length };
            normal.normalize_mut();
            reflect(&mut matrix, &normal);
            reflections.push(normal);
        }
    }
    let mut basis = Matrix::identity(rows, count);
    reflections.iter().rev().for_each(|normal| reflect(&mut basis, normal));
    [basis, matrix.rows(0, size).upper_triangle(), order]
}

/// A column of the singular values, and the left and right vectors.
pub(super) fn singular_values(matrix: Matrix, is_full: bool) -> [Matrix; 3] {
    let ((rows, columns), scale) = (matrix.shape(), matrix.amax().max(f64::MIN_POSITIVE));
    let (matrix, size) = (matrix / scale, rows.min(columns));
    let count = if is_full { rows.max(columns) } else { size };
    let [mut left, mut work, mut right] = if rows == columns {
        [Matrix::identity(size, size), matrix, Matrix::identity(size, size)]
    } else if rows > columns {
        pivoted_qr(matrix, count)
    } else {
        let [basis, triangle, order] = pivoted_qr(matrix.transpose(), count);
        [order, triangle.transpose(), basis]
    };
    for _ in 0..MAX_SWEEPS {
        let mut is_diagonal = true;
        for (p, q) in (1..size).flat_map(|p| (0..p).map(move |q| (p, q))) {
            let block = [(p, p), (p, q), (q, p), (q, q)].map(|at| work[at]);
            if block[1].abs().max(block[2].abs()) > 2.0 * f64::EPSILON * work.diagonal().amax() {
                is_diagonal = false;
                let (of_rows, of_columns) = Rotation::diagonalizing(block);
                work.column_iter_mut().for_each(|mut it| (it[p], it[q]) = of_rows.turn(it[p], it[q]));
                of_rows.turn_columns(&mut left, p, q);
                of_columns.turn_columns(&mut work, p, q);
                of_columns.turn_columns(&mut right, p, q);
            }
        }
        if is_diagonal {
            break;
        }
    }
    (0..size).filter(|&at| work[(at, at)] < 0.0).for_each(|at| left.column_mut(at).neg_mut());
    let mut values = Matrix::from_fn(size, 1, |at, _| work[(at, at)].abs() * scale);
    for at in 0..size {
        let greatest = (at..size).fold(at, |best, other| if values[other] > values[best] { other } else { best });
        values.swap_rows(at, greatest);
        left.swap_columns(at, greatest);
        right.swap_columns(at, greatest);
    }
    [values, left, right]
}
