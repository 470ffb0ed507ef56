"""Forms of the matrix products that their main suites do not draw."""

from __future__ import annotations

import math

from ..case import BF16, C64, F32, F64, HALVES, I8, I32, I64, U8, Case, Results, f32, invalid, op, summed
from .matmul import matrix, sizes, weights


@op("Einsum-random", (F32, F64, I64, C64), weight=12)
def random_equation(c: Case) -> Results:
    def some(letters: str, share: float) -> list[str]:
        chosen = [letters[index] for index in c.shuffled(len(letters)) if c.chance(share)]
        return chosen + [c.pick(*chosen)] if chosen and c.chance(0.1) else chosen

    def with_ellipsis(term: list[str]) -> list[str]:
        at = c.between(0, len(term))
        return [*term[:at], "...", *term[at:]]

    letters = "abcde"[: c.between(3, 5)]
    terms = [some(letters, 0.65) for _ in range(c.pick(1, 2, 2, 2, 2, 2))]
    result = some("".join(sorted({x for term in terms for x in term})), 0.65)
    dims = {x: c.between(5, 9) if c.large else c.pick(1, 2, 3, 3, 4, 5) for x in letters}
    if c.empty:
        dims[c.pick(*letters)] = 0
    c.tol = summed(math.prod(size for x, size in dims.items() if x not in result) * (4 if c.dtype == C64 else 1))
    batch = [c.between(1, 3) for _ in range(c.between(0, 2))]
    # TensorFlow takes diagonals of tensors up to rank 6 only.
    if c.chance(0.3) and all(len(term) <= 4 for term in (*terms, result)):
        terms, result = [with_ellipsis(term) if c.chance(0.7) else term for term in terms], with_ellipsis(result)
    shapes = [[d for x in term for d in (c.broadcastable(batch) if x == "..." else [dims[x]])] for term in terms]
    equation = ",".join(map("".join, terms)) + "->" + "".join(result)
    return c.op([weights(c, c.terms(shape)) for shape in shapes], equation=equation)


@op("BatchMatMulV3-mixed", (I32, BF16))
def mixed_factors(c: Case) -> Results:
    (m, k, n), narrow = sizes(c, 60), c.pick(I8, U8)
    kinds = (narrow, c.pick(I8, U8)) if c.dtype == I32 else c.pick((narrow, BF16), (BF16, narrow))
    span = (-128, 127) if c.dtype == I32 else (-1, 1)
    x, y = (
        c.terms(shape) if kind == BF16 else c.data(shape, kind, span)
        for shape, kind in zip(([2, m, k], [c.pick(1, 2), k, n]), kinds, strict=True)
    )
    return c.op(x, weights(c, y), Tout=c.dtype)


@op("_FusedMatMul-activations", (F32, *HALVES))
def fused_activations(c: Case) -> Results:
    m, k, n = (max(size, 1) for size in sizes(c, 100))
    operands = matrix(c, [], m, k, False), weights(c, matrix(c, [], k, n, False)), [c.terms([n])]
    return c.op(*operands, fused_ops=["BiasAdd", c.pick("Tanh", "Sigmoid", "Relu")])


invalid(
    "Einsum-random",
    no_broadcast=lambda c: c.op([f32(1, 2), f32(3, 2)], equation="ab,ab->ab"),
    diagonal=lambda c: c.op([f32(3, 2)], equation="ii->i"),
    lost_ellipsis=lambda c: c.op([f32(2, 3)], equation="...a->a"),
    ellipses=lambda c: c.op([f32(2, 3), f32(4, 3)], equation="...a,...a->..."),
)
invalid("_FusedMatMul-activations", bias=lambda c: c.op(f32(1, 2), f32(2, 2), [f32(1, 2)], fused_ops=["BiasAdd"]))
