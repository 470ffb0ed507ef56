"""Solving and factoring matrices, which are drawn well conditioned."""

from __future__ import annotations

import numpy as np

from ..case import F32, F64, Case, Results, Shape, Tol, f32, i64, invalid, op

SOLVED = Tol(rel=64, peak=256, abs=16)


def batch(c: Case) -> Shape:
    return [0] if c.empty else c.pick([], [3], [2, 2])


def matrices(c: Case, leading: Shape, shuffled: bool = True) -> np.ndarray:
    """The diagonal dominates, until the rows are shuffled."""
    n = 40 if c.large else c.between(1, 9)
    values = c.data([*leading, n, n], F64) / (2 * n) + np.diag(c.choose([-1, 1, 1.5], [n], F64))
    return values[..., c.shuffled(n) if shuffled else slice(None), :].astype(c.dtype)


@op("Cholesky", (F32, F64), SOLVED)
def cholesky(c: Case) -> Results:
    root = matrices(c, batch(c))
    square = root @ root.swapaxes(-1, -2)
    square = np.tril(square) + np.triu(c.data(square.shape), 1)
    # Where it fails, TensorFlow writes only the lower half.
    return c.raw("MatrixBandPart", c.op(-square), i64(-1), i64(0)) if c.special else c.op(square)


@op("MatrixInverse", (F32, F64), SOLVED)
def inverse(c: Case) -> Results:
    return c.op(matrices(c, batch(c)), adjoint=c.chance())


@op("MatrixDeterminant LogMatrixDeterminant", (F32, F64), SOLVED)
def determinant(c: Case) -> Results:
    return c.op(matrices(c, batch(c)))


@op("MatrixSolve", (F32, F64), SOLVED)
def solve(c: Case) -> Results:
    matrix = matrices(c, batch(c))
    return c.op(matrix, c.data([*matrix.shape[:-1], c.width()]), adjoint=c.chance())


@op("MatrixTriangularSolve", (F32, F64), SOLVED)
def triangular_solve(c: Case) -> Results:
    leading = batch(c)
    matrix = matrices(c, c.broadcastable(leading), shuffled=False)
    right = c.data([*c.broadcastable(leading), matrix.shape[-1], c.width()])
    return c.op(matrix, right, lower=c.chance(), adjoint=c.chance())


invalid("Cholesky MatrixInverse MatrixDeterminant LogMatrixDeterminant", oblong=lambda c: c.op(f32(2, 3)))
invalid("MatrixInverse", singular=lambda c: c.op(np.ones([2, 2], F32)))
invalid("MatrixSolve", singular=lambda c: c.op(np.ones([2, 2], F32), f32(2, 1)))
invalid("MatrixSolve MatrixTriangularSolve", rows=lambda c: c.op(f32(2, 2), f32(3, 1)))


op("Lu", (F32, F64), SOLVED)(lambda c: c.op(matrices(c, batch(c))))
op("Cross", (F32, F64), SOLVED)(lambda c: c.op(*c.data([2, *batch(c), 3])))
invalid("Lu", singular=lambda c: c.op(np.zeros([2, 2], F32)))
invalid("Cross", length=lambda c: c.op(f32(2), f32(2)))


def product(c: Case, left: Results, values: Results, right: Results) -> Results:
    """The vectors' signs are arbitrary, but cancel in the matrix that they decompose."""
    scaled = c.raw("Mul", left, c.raw("ExpandDims", values, c.constant(i64(-2))))
    return c.raw("BatchMatMulV2", scaled, right, adj_y=True)


@op("Svd", (F32, F64), SOLVED)
def singular_values(c: Case) -> Results:
    rows, columns = c.pick(c.between(1, 7), 20), c.pick(c.between(1, 7), 18)
    values = c.data([*c.pick([], [3]), rows, columns])
    if c.chance(0.3):
        values[..., -1] = values[..., 0]
    if c.chance(0.2):
        return c.op(values, compute_uv=False)[0]
    if c.chance(0.3):
        s, u, v = c.op(values, full_matrices=True)
        return [s, *(c.raw("BatchMatMulV2", basis, basis, adj_x=True) for basis in (u, v))]
    s, u, v = c.op(values)
    return [s, product(c, u, s, v)]


@op("SelfAdjointEigV2", (F32, F64), SOLVED)
def eigenvalues(c: Case) -> Results:
    if c.chance(0.2):
        return c.op(matrices(c, batch(c)), compute_v=False)[0]
    e, v = c.op(matrices(c, c.pick([], [3])))
    return [e, product(c, v, e, v)]
