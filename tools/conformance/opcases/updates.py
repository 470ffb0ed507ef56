"""Updates of a part of a tensor or of a variable."""

from __future__ import annotations

import numpy as np

from ..case import ANY, BOOL, EXACT, F32, FLOATS, INDICES, ROUNDED, U8, Case, Results, f32, i32, invalid, op, summed
from .arrays import coordinates, slicing
from .sparse import rows
from .stateful import ELEMENTS, read, variable


@op("TensorStridedSliceUpdate", ANY, weight=2)
@op("ResourceStridedSliceAssign", ELEMENTS)
def slice_assignment(c: Case) -> Results:
    shape, kind = c.shape(1), c.pick(*INDICES)
    vectors, masks, sliced = slicing(c, shape)
    original = c.argument(c.payload(shape), "original")
    value = c.payload(c.pick(sliced, sliced, c.broadcastable(sliced)))
    target = original if c.name.startswith("Tensor") else variable(c, original)
    result = c.op(target, *(c.meta(v, kind) for v in vectors), value, **masks)
    return result if target is original else read(c, target), original


@op("XlaDynamicSlice XlaDynamicUpdateSlice", (*FLOATS, *INDICES, BOOL, U8))
def moved_block(c: Case) -> Results:
    """Some of the starts would put the block outside."""
    shape, kind = c.shape(1), c.pick(*INDICES)
    sizes = [c.pick(d, c.between(min(d, 1), d)) for d in shape]
    original, starts = c.argument(c.data(shape), "input"), c.meta([c.between(-1, d) for d in shape], kind)
    if c.name == "XlaDynamicSlice":
        return c.op(original, starts, c.meta(sizes, kind))
    return c.op(original, c.data(sizes), starts), original


@op("ResourceScatterSub", FLOATS + INDICES, summed(20))
@op("ResourceScatterMul ResourceScatterMax ResourceScatterMin", FLOATS + INDICES, ROUNDED)
@op("ResourceScatterDiv", FLOATS, ROUNDED)
def scatter_rows(c: Case) -> Results:
    shape = [max(d, 1) for d in rows(c)]
    count, span = 0 if c.empty else c.between(1, shape[0]), (1, 3)
    resource = variable(c, c.terms(shape))
    indices = c.rng.choice(shape[0], count, replace=c.dtype in (F32, *INDICES)).astype(c.pick(*INDICES))
    updates = [] if c.chance(0.2) else [count, *shape[1:]]
    c.op(resource, indices, c.data(updates, span=span) if c.name.endswith(("Mul", "Div")) else c.terms(updates))
    return read(c, resource)


@op("ResourceScatterNdAdd ResourceScatterNdSub", FLOATS + INDICES, summed(12))
@op("ResourceScatterNdMax ResourceScatterNdMin", FLOATS + INDICES, EXACT)
@op("ResourceScatterNdUpdate ResourceGatherNd", ELEMENTS)
def by_coordinates(c: Case) -> Results:
    shape = c.shape(1, empty=False)
    indices, slices = coordinates(c, shape, distinct=c.name.endswith("Update"))
    original = c.argument(c.terms(shape), "original")
    resource = variable(c, original)
    if c.name == "ResourceGatherNd":
        return c.op(resource, indices, dtype=c.dtype)
    c.op(resource, indices, c.terms(slices))
    return read(c, resource), original


BOUNDS = [np.array([n], np.int32) for n in (0, 2, 1)]

invalid("TensorStridedSliceUpdate", value=lambda c: c.op(f32(4), *BOUNDS, f32(3)))
invalid("ResourceStridedSliceAssign", value=lambda c: c.op(variable(c, f32(4)), *BOUNDS, f32(3)))
invalid("XlaDynamicSlice", size=lambda c: c.op(f32(4), i32([0]), i32([5])))
invalid("XlaDynamicUpdateSlice", size=lambda c: c.op(f32(4), f32(5), i32([0])))
invalid("ResourceScatterSub ResourceScatterMax", index=lambda c: c.op(variable(c, f32(3, 2)), i32([3]), f32(1, 2)))
invalid("ResourceGatherNd", index=lambda c: c.op(variable(c, f32(3, 2)), i32([[3]]), dtype=F32))
invalid(
    "ResourceScatterNdAdd ResourceScatterNdUpdate",
    index=lambda c: c.op(variable(c, f32(4)), i32([[4]]), f32(1)),
    updates=lambda c: c.op(variable(c, f32(4, 2)), i32([[1]]), f32(1, 3)),
)
