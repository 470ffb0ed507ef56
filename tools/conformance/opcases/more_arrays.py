"""The rarer ops that move values: older versions, identities, more scatters, diagonals and list differences."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..case import (
    ANY,
    C64,
    C128,
    EXACT,
    F32,
    FLOATS,
    I16,
    I32,
    I64,
    INDICES,
    NUMBERS,
    SPECIAL,
    STRING,
    U64,
    Case,
    Results,
    Shape,
    f32,
    i32,
    invalid,
    op,
    summed,
)
from .arrays import PLAIN, coordinates, replaced

op("Snapshot", PLAIN)(lambda c: c.op(c.payload(c.shape())))
op("PreventGradient", ANY)(lambda c: c.op(c.payload(c.shape()), **c.pick({}, {"message": "no gradient"})))
op("Empty", (*ANY, C64))(lambda c: c.op(c.meta(c.shape(), I32), dtype=c.dtype, init=True))


@op("PlaceholderWithDefault", ANY)
def placeholder_with_default(c: Case) -> Results:
    shape = c.shape()
    return c.op(c.payload(shape), shape=None if c.chance(0.2) else [c.pick(d, None) for d in shape])


@op("Gather", ANY)
def gather(c: Case) -> Results:
    shape = c.shape(1, 4, empty=False)
    count = [0] if c.empty else [c.between(1, 5) for _ in range(c.between(0, 2))]
    return c.op(c.payload(shape), c.indices(count, shape[0]))


@op("Concat", ANY)
def concat(c: Case) -> Results:
    shape = c.shape(1)
    axis = c.axis(len(shape))
    parts = [shape, *(replaced(shape, axis, c.between(0, 4)) for _ in range(c.between(1, 3)))]
    return c.op(c.meta(axis, I32), [c.payload(parts[n]) for n in c.shuffled(len(parts))])


@op("ConjugateTranspose", (C64, C128, *ANY), weight=2)
def conjugate_transpose(c: Case) -> Results:
    shape = c.shape(c.pick(0, 2, 3))
    return c.op(c.payload(shape), c.meta(c.shuffled(len(shape))))


@op("TensorScatterSub", (*FLOATS, *INDICES, C64), summed(12))
@op("TensorScatterMax TensorScatterMin", NUMBERS, EXACT)
def scatter(c: Case) -> Results:
    shape, values = c.shape(1, empty=False), c.terms if c.name == "TensorScatterSub" else c.payload
    indices, slices = coordinates(c, shape, distinct=False)
    attrs = {}
    if indices.size and c.chance(0.3):
        indices.flat[c.axis(indices.size)], attrs["bad_indices_policy"] = c.pick(-1, max(shape)), "IGNORE"
    original = c.argument(values(shape), "tensor")
    return c.op(original, indices, values(slices), **attrs), original


def band(c: Case, shape: Shape) -> tuple[Any, Shape, dict[str, str]]:
    """The operand `k` for matrices of `shape`, the shape of their packed diagonals, and the attributes."""
    *batch, rows, columns = shape
    low, high = sorted(c.between(min(0, max(1 - rows, -40)), max(0, min(columns - 1, 40))) for _ in range(2))
    high = c.pick(low, high, high)
    k = c.pick(low, [low], [low, low]) if low == high else [low, high]
    packed = [*batch, *[high - low + 1] * (low < high), min(rows + min(high, 0), columns - max(low, 0))]
    align = c.pick("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")
    return c.meta(k, I32), packed, {} if c.chance(0.2) else {"align": align}


@op("MatrixDiagV3 MatrixDiagPartV3 MatrixSetDiagV3", (*PLAIN, C128), weight=3)
def diagonals(c: Case) -> Results:
    shape = c.shape(2, 4)
    k, packed, attrs = band(c, shape)
    if c.name == "MatrixDiagPartV3":
        return c.op(c.payload(shape), k, c.payload([]), **attrs)
    if c.name == "MatrixSetDiagV3":
        original = c.argument(c.payload(shape), "input")
        return c.op(original, c.payload(packed), k, **attrs), original
    return c.op(c.payload(packed), k, *(c.meta(c.pick(d, -1), I32) for d in shape[-2:]), c.payload([]), **attrs)


@op("ListDiff", (I32, I64, *FLOATS, STRING, U64, I16))
def list_diff(c: Case) -> Results:
    def items(shape: Shape) -> np.ndarray:
        return c.choose([*SPECIAL, 1], shape) if c.special and c.dtype in FLOATS else c.coarse(shape, 6)

    return c.op(items(c.shape(1, 1)), items([c.between(0, 8)]), out_idx=c.pick(*INDICES))


invalid("Empty", negative=lambda c: c.op(i32([2, -1]), dtype=F32), scalar=lambda c: c.op(i32(2), dtype=F32))
invalid("Gather", index=lambda c: c.op(f32(3, 2), i32([0, 3])), scalar=lambda c: c.op(f32(), i32(0)))
invalid("Concat", shapes=lambda c: c.op(i32(0), [f32(2, 3), f32(2, 4)]), axis=lambda c: c.op(i32(1), [f32(2), f32(2)]))
invalid("ConjugateTranspose", repeated=lambda c: c.op(f32(2, 3), i32([0, 0])))
invalid(
    "TensorScatterSub TensorScatterMax TensorScatterMin",
    index=lambda c: c.op(f32(4), i32([[4]]), f32(1)),
    updates=lambda c: c.op(f32(4, 2), i32([[1]]), f32(1, 3)),
    vector=lambda c: c.op(f32(3), i32([0, 1]), f32(2)),
    no_coordinates=lambda c: c.op(f32(3), i32([[]]), f32(1, 3)),
    empty=lambda c: c.op(f32(3, 0), i32([[1]]), f32(1, 0)),
)
invalid(
    "MatrixDiagV3",
    count=lambda c: c.op(f32(3, 2), i32([0, 1]), i32(-1), i32(-1), f32()),
    small=lambda c: c.op(f32(2), i32(1), i32(-1), i32(2), f32()),
    large=lambda c: c.op(f32(2), i32(1), i32(3), i32(4), f32()),
    padding=lambda c: c.op(f32(2), i32(0), i32(-1), i32(-1), f32(1)),
)
invalid(
    "MatrixDiagPartV3",
    rank=lambda c: c.op(f32(3), i32(0), f32()),
    outside=lambda c: c.op(f32(2, 3), i32(-2), f32()),
    descending=lambda c: c.op(f32(2, 3), i32([1, 0]), f32()),
    entries=lambda c: c.op(f32(2, 3), i32([0, 0, 0]), f32()),
)
invalid(
    "MatrixSetDiagV3",
    length=lambda c: c.op(f32(2, 3), f32(3), i32(0)),
    outside=lambda c: c.op(f32(2, 3), f32(0), i32(3)),
)
invalid("ListDiff", x=lambda c: c.op(f32(2, 2), f32(2)), y=lambda c: c.op(f32(2), f32()))
