//! Factorizations of one square matrix of size `n`, in row-major order.

use chainrt_kernels::Cpu;

fn subtract_multiple(target: &mut [f64], factor: f64, source: &[f64]) {
    target.iter_mut().zip(source).for_each(|(value, other)| *value -= factor * other);
}

/// Replaces the matrix, of which it reads the lower half, by its lower factor. False if it is not positive definite.
pub(super) fn cholesky(cpu: Cpu<'_>, matrix: &mut [f64], n: usize) -> bool {
    for i in 0..n {
        cpu.check_interrupt();
        let (above, row) = matrix[..(i + 1) * n].split_at_mut(i * n);
        for (j, other) in above.chunks_exact(n).enumerate() {
            row[j] = (row[j] - row[..j].iter().zip(other).map(|(a, b)| a * b).sum::<f64>()) / other[j];
        }
        let rest = row[i] - row[..i].iter().map(|a| a * a).sum::<f64>();
        if rest <= 0.0 {
            return false;
        }
        row[i] = rest.sqrt();
        row[i + 1..].fill(0.0);
    }
    true
}

/// Gaussian elimination with partial pivoting: makes the matrix upper triangular, and does the same steps to the rows
/// of `right`. Gives the sign that the exchanges of rows give the determinant.
pub(super) fn eliminate(cpu: Cpu<'_>, matrix: &mut [f64], n: usize, right: &mut [f64]) -> f64 {
    let (width, mut sign) = (right.len().checked_div(n).unwrap_or(0), 1.0);
    for k in 0..n {
        cpu.check_interrupt();
        let size = |row: usize| matrix[row * n + k].abs();
        let pivot = (k..n).fold(k, |best, row| if size(row) > size(best) { row } else { best });
        if pivot != k {
            (0..n).for_each(|column| matrix.swap(k * n + column, pivot * n + column));
            (0..width).for_each(|column| right.swap(k * width + column, pivot * width + column));
            sign = -sign;
        }
        let ((above, below), (done, rest)) = (matrix.split_at_mut((k + 1) * n), right.split_at_mut((k + 1) * width));
        let source = &above[k * n + k..];
        for (i, row) in below.chunks_exact_mut(n).enumerate().filter(|_| source[0] != 0.0) {
            let factor = row[k] / source[0];
            subtract_multiple(&mut row[k..], factor, source);
            subtract_multiple(&mut rest[i * width..][..width], factor, &done[k * width..]);
        }
    }
    sign
}

/// Solves a triangular system, whose elements `at` gives, for `right`, which is not empty.
pub(super) fn substitute(cpu: Cpu<'_>, at: impl Fn(usize, usize) -> f64, n: usize, is_lower: bool, right: &mut [f64]) {
    let width = right.len() / n;
    for step in 0..n {
        cpu.check_interrupt();
        let i = if is_lower { step } else { n - 1 - step };
        let (above, rest) = right.split_at_mut(i * width);
        let (row, below) = rest.split_at_mut(width);
        let (first, solved) = if is_lower { (0, above) } else { (i + 1, below) };
        (first..).zip(solved.chunks_exact(width)).for_each(|(j, other)| subtract_multiple(row, at(i, j), other));
        row.iter_mut().for_each(|value| *value /= at(i, i));
    }
}

pub(super) fn transpose(matrix: &mut [f64], n: usize) {
    (0..n).for_each(|i| (0..i).for_each(|j| matrix.swap(i * n + j, j * n + i)));
}

pub(super) fn diagonal(matrix: &[f64], n: usize) -> impl Iterator<Item = f64> {
    matrix.iter().step_by(n + 1).copied()
}
