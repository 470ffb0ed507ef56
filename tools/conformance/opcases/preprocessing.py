"""The further segment, counting, sparse and ragged ops that feature columns and Keras preprocessing layers emit."""

from __future__ import annotations

import math

import numpy as np

from ..case import (
    ANY,
    C64,
    EXACT,
    F32,
    F64,
    FLOATS,
    I32,
    I64,
    INDICES,
    NUMBERS,
    SPECIAL,
    STRING,
    Case,
    Results,
    Shape,
    f32,
    i32,
    i64,
    invalid,
    op,
    summed,
)
from .sparse import positions, rows, segment_ids

WEIGHTS = (F32, F64, *INDICES)
VALUES = (I64, F32, I32, STRING, *(dtype for dtype in ANY if dtype not in (I64, F32, I32, STRING)))


def segment_data(c: Case, shape: Shape) -> np.ndarray:
    """Products of these factors are exact, and stay within the range of f16."""
    if c.name.endswith("Prod"):
        return c.choose([1, 1, 1, -1, 2, 0.5 if c.dtype in FLOATS else 1j if c.dtype == C64 else 3], shape)
    return c.data(shape, special=(math.inf, -math.inf))


@op("SegmentMin", NUMBERS, EXACT)
@op("SegmentProd", (*FLOATS, *INDICES, C64), EXACT)
def segment(c: Case) -> Results:
    shape = rows(c)
    return c.op(segment_data(c, shape), segment_ids(c, shape[0]))


@op("UnsortedSegmentMin", NUMBERS, EXACT)
@op("UnsortedSegmentProd", (*FLOATS, *INDICES, C64), EXACT)
def unsorted_segment(c: Case) -> Results:
    shape = rows(c)
    count, leading = shape[0] // 2 + c.between(1, 4), shape[: c.pick(0, 1, 1, 2) if math.prod(shape) < 60 else 1]
    return c.op(segment_data(c, shape), c.data(leading, c.pick(*INDICES), (-1, count - 1)), c.meta(count))


@op("SparseSegmentSumWithNumSegments", FLOATS + INDICES, summed(20))
@op("SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments", FLOATS, summed(20))
def counted_segment(c: Case) -> Results:
    shape = rows(c)
    ids = segment_ids(c, c.between(0, 2 * shape[0]))
    count = int(ids.max(initial=-1)) + c.between(1, 3)
    return c.op(c.terms(shape), c.indices([len(ids)], shape[0]), ids, c.meta(count))


@op("ParallelDynamicStitch", VALUES)
def stitch(c: Case) -> Results:
    count, *rest = rows(c)
    parts = np.split(i32(c.shuffled(count)), sorted(c.between(0, count) for _ in range(c.between(0, 3))))
    parts = [part.reshape([]) if len(part) == 1 else part for part in parts]
    return c.op(parts, [c.payload([*part.shape, *rest]) for part in parts])


@op("UniqueWithCounts", VALUES)
def unique(c: Case) -> Results:
    shape = c.shape(1, 1)
    x = c.choose(SPECIAL, shape) if c.special and c.dtype in (F32, F64) else c.coarse(shape, 5000 if c.large else 9)
    return c.op(x, out_idx=c.pick(I32, I64))


@op("LowerBound UpperBound", NUMBERS)
def bound(c: Case) -> Results:
    count, width = c.shape(2, 2)
    values = c.data([count, width], special=SPECIAL) if c.special else c.coarse([count, width], 6)
    return c.op(np.sort(c.coarse([count, c.pick(0, 1, c.width(), c.width())], 5)), values, out_type=c.pick(I32, I64))


def bin_weights(c: Case, shape: Shape, binary: bool = False) -> np.ndarray:
    return c.coarse(shape if not binary and c.chance() else [0])


def splits(c: Case, count: int, dtype: np.dtype = I64) -> np.ndarray:
    return np.array([0, *np.cumsum(c.indices([count], 5, I64))], dtype)


@op("Bincount", WEIGHTS, EXACT)
def bincount(c: Case) -> Results:
    shape, size = c.shape(0, 3), c.width()
    return c.op(c.indices(shape, size + 2, I32), c.meta(size, I32), bin_weights(c, shape))


@op("RaggedBincount", WEIGHTS, EXACT)
def ragged_bincount(c: Case) -> Results:
    bounds, size, kind, binary = splits(c, rows(c)[0]), c.width(), c.pick(*INDICES), c.chance(0.3)
    shape = [bounds[-1]]
    values, weights = c.indices(shape, size + 2, kind), bin_weights(c, shape, binary)
    return c.op(bounds, values, c.meta(size, kind), weights, binary_output=binary)


@op("SparseBincount", WEIGHTS, EXACT)
def sparse_bincount(c: Case) -> Results:
    dense, size, kind, binary = c.shape(1, 2, empty=False), c.width(), c.pick(*INDICES), c.chance(0.3)
    indices = positions(c, dense)
    values, weights = c.indices([len(indices)], size + 2, kind), bin_weights(c, [len(indices)], binary)
    return c.op(indices, values, c.meta(dense, I64), c.meta(size, kind), weights, binary_output=binary)


def ragged(c: Case) -> tuple[list[np.ndarray], np.ndarray]:
    """The nested splits and the values."""
    count, kind, nested = rows(c)[0], c.pick(I64, I32), []
    for _ in range(c.pick(1, 1, 2, 3)):
        nested.append(splits(c, count, kind))
        count = int(nested[-1][-1])
    return nested, c.payload([count, *c.pick([], [], [3], [2, 2])])


@op("RaggedTensorToSparse", VALUES)
def ragged_to_sparse(c: Case) -> Results:
    return c.op(*ragged(c))


@op("RaggedGather", VALUES)
def ragged_gather(c: Case) -> Results:
    nested, values = ragged(c)
    shape = c.pick([0], [2, 0]) if c.empty else [900] if c.large else c.pick([], [c.width()], [3, 2], [2, 1, 3])
    return c.op(nested, values, c.indices(shape, len(nested[0]) - 1), OUTPUT_RAGGED_RANK=len(nested) + len(shape) - 1)


@op("SparseReorder", VALUES)
def reorder(c: Case) -> Results:
    shape = c.shape(1, 4, empty=False)
    indices = positions(c, shape)
    return c.op(indices if c.chance(0.2) else c.rng.permutation(indices), c.payload([len(indices)]), i64(shape))


@op("SparseSlice", VALUES)
def sparse_slice(c: Case) -> Results:
    shape = c.shape(1, 4, empty=False)
    indices = positions(c, shape)
    start = [c.pick(0, c.between(0, size // 2), c.between(0, size + 1)) for size in shape]
    sizes = [c.pick(size, c.between(0, size + 2)) for size in shape]
    return c.op(indices, c.payload([len(indices)]), i64(shape), c.meta(start, I64), c.meta(sizes, I64))


@op("SparseConcat", VALUES)
def sparse_concat(c: Case) -> Results:
    shapes = [c.shape(1, 3, empty=False)]
    axis = c.axis(len(shapes[0]))
    for _ in range(c.between(1, 3)):
        shapes.append(shapes[0].copy())
        shapes[-1][axis] = c.between(0, 5)
    indices = [positions(c, shape) for shape in shapes]
    return c.op(indices, [c.payload([len(part)]) for part in indices], list(map(i64, shapes)), concat_dim=axis)


invalid(
    "SegmentMin SegmentProd",
    unsorted=lambda c: c.op(f32(3), i32([1, 0, 1])),
    length=lambda c: c.op(f32(3), i32([0, 1])),
    negative=lambda c: c.op(f32(2), i32([-1, 0])),
)
invalid(
    "UnsortedSegmentMin UnsortedSegmentProd",
    segment=lambda c: c.op(f32(2), i32([0, 2]), i32(2)),
    shapes=lambda c: c.op(f32(2, 3), i32([0, 1, 1]), i32(2)),
    count=lambda c: c.op(f32(2), i32([0, 0]), i32(-1)),
)
invalid(
    "SparseSegmentSumWithNumSegments SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments",
    index=lambda c: c.op(f32(3, 2), i32([0, 3]), i32([0, 0]), i32(2)),
    segment=lambda c: c.op(f32(3, 2), i32([0, 1]), i32([0, 2]), i32(2)),
    unsorted=lambda c: c.op(f32(3, 2), i32([0, 1, 2]), i32([1, 0, 1]), i32(2)),
)
invalid("ParallelDynamicStitch", rows=lambda c: c.op([i32([0]), i32([1])], [f32(1, 2), f32(1, 3)]))
invalid("UniqueWithCounts", rank=lambda c: c.op(c.data([2, 2])))
invalid("LowerBound UpperBound", rows=lambda c: c.op(f32(2, 3), f32(1, 3)), rank=lambda c: c.op(f32(3), f32(3)))
invalid(
    "Bincount",
    negative=lambda c: c.op(i32([1, -1]), i32(3), f32(0)),
    size=lambda c: c.op(i32([1]), i32(-1), f32(0)),
    weights=lambda c: c.op(i32([1, 2]), i32(3), f32(3)),
)
invalid(
    "RaggedBincount",
    negative=lambda c: c.op(i64([0, 2]), i32([1, -1]), i32(3), f32(0)),
    start=lambda c: c.op(i64([1, 2]), i32([1, 1]), i32(3), f32(0)),
    end=lambda c: c.op(i64([0, 3]), i32([1, 1]), i32(3), f32(0)),
)
invalid("SparseBincount", index=lambda c: c.op(i64([[2, 0]]), i32([1]), i64([2, 2]), i32(3), f32(0)))
invalid(
    "RaggedTensorToSparse",
    start=lambda c: c.op([i64([1, 2])], f32(2)),
    end=lambda c: c.op([i64([0, 1])], f32(2)),
    empty=lambda c: c.op([i64([])], f32(2)),
)
invalid(
    "RaggedGather",
    index=lambda c: c.op([i64([0, 2])], f32(2), i32([1]), OUTPUT_RAGGED_RANK=1),
    unsorted=lambda c: c.op([i64([0, 2, 1])], f32(2), i32([0]), OUTPUT_RAGGED_RANK=1),
    end=lambda c: c.op([i64([0, 3])], f32(2), i32([0]), OUTPUT_RAGGED_RANK=1),
)
invalid("SparseReorder", values=lambda c: c.op(i64([[0, 0]]), f32(2), i64([2, 2])))
invalid(
    "SparseSlice",
    rank=lambda c: c.op(i64([[0, 0]]), f32(1), i64([2, 2]), i64([0]), i64([1, 1])),
    size=lambda c: c.op(i64([[0, 0]]), f32(1), i64([2, 2]), i64([0, 0]), i64([-1, 1])),
)
invalid(
    "SparseConcat",
    shapes=lambda c: c.op([i64([[0, 0]])] * 2, [f32(1)] * 2, [i64([2, 2]), i64([2, 3])], concat_dim=0),
    axis=lambda c: c.op([i64([[0, 0]])] * 2, [f32(1)] * 2, [i64([2, 2])] * 2, concat_dim=2),
)
