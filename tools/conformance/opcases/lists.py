"""Tensor lists and optionals. They are values, not resources, so an older list outlives every change."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..case import (
    ANY,
    BOOL,
    F32,
    F64,
    FLOATS,
    I32,
    I64,
    INDICES,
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
from .stateful import ELEMENTS, element_shape


def from_tensor(c: Case, values: np.ndarray) -> tf.Tensor:
    shape = values.shape[1:]
    return c.raw("TensorListFromTensor", values, c.meta(c.pick(shape, -1, [c.pick(d, -1) for d in shape]), I32))


def stack(c: Case, items: tf.Tensor, shape: Shape, count: int = -1) -> tf.Tensor:
    return c.raw("TensorListStack", items, c.meta(shape, I32), element_dtype=c.dtype, num_elements=count)


@op("TensorListFromTensor TensorListGetItem TensorListLength", ELEMENTS)
def unstack(c: Case) -> Results:
    shape, count = element_shape(c), c.between(1, 5)
    items = from_tensor(c, c.data([count, *shape]))
    if c.name == "TensorListLength":
        return c.op(items)
    picks = [c.meta(c.between(0, count - 1), I32) for _ in range(2)]
    return [c.raw("TensorListGetItem", items, n, c.meta(shape, I32), element_dtype=c.dtype) for n in picks]


@op("TensorListReserve TensorListSetItem TensorListStack", (*FLOATS, *INDICES, BOOL))
def reserve(c: Case) -> Results:
    shape, count = element_shape(c), c.between(1, 5)
    versions = [c.raw("TensorListReserve", c.meta(c.pick(shape, -1), I32), c.meta(count, I32), element_dtype=c.dtype)]
    for _ in range(c.between(1, 5)):
        versions.append(c.raw("TensorListSetItem", versions[-1], c.meta(c.between(0, count - 1), I32), c.data(shape)))
    return [stack(c, items, shape, c.pick(-1, count)) for items in (versions[-1], c.pick(*versions))]


@op("EmptyTensorList TensorListPushBack TensorListPopBack", ELEMENTS)
def push_pop(c: Case) -> Results:
    shape, count = element_shape(c), c.between(1, 4)
    items = c.raw(
        "EmptyTensorList", c.meta(c.pick(shape, -1), I32), c.meta(c.pick(-1, count), I32), element_dtype=c.dtype
    )
    for _ in range(count):
        items = c.raw("TensorListPushBack", items, c.data(shape))
    if c.name != "TensorListPopBack":
        return stack(c, items, shape)
    shorter, last = c.op(items, c.meta(shape, I32), element_dtype=c.dtype)
    return last, stack(c, shorter, shape), stack(c, items, shape)


def pairs(c: Case, count: int) -> tf.Tensor:
    return c.raw("TensorListFromTensor", f32(count, 2), i32([2]))


invalid("TensorListReserve", negative=lambda c: stack(c, c.op(i32([2]), i32(-2), element_dtype=F32), [2]))
invalid("TensorListGetItem", index=lambda c: c.op(pairs(c, 3), i32(3), i32([2]), element_dtype=F32))
invalid(
    "TensorListSetItem",
    index=lambda c: stack(c, c.op(pairs(c, 3), i32(3), f32(2)), [2]),
    shape=lambda c: stack(c, c.op(pairs(c, 3), i32(0), f32(3)), [2]),
)
invalid("TensorListStack", count=lambda c: stack(c, pairs(c, 3), [2], 4))
invalid("TensorListPopBack", empty=lambda c: c.op(pairs(c, 0), i32([2]), element_dtype=F32)[1])


# Lists that are gathered, scattered, joined, split and resized, with items that were never set


ZEROABLE = (*FLOATS, *INDICES, BOOL)


def blurred(c: Case, shape: Shape) -> Any:
    """The shape, some of it, or not even its rank."""
    return c.pick(shape, -1, [c.pick(d, -1) for d in shape])


def with_gaps(c: Case, shapes: list[Shape], declared: Any) -> tf.Tensor:
    """A list in which the first item is set, and others may not be."""
    items = c.raw("TensorListReserve", c.meta(declared), c.meta(len(shapes), I32), element_dtype=c.dtype)
    for n in c.shuffled(len(shapes)):
        if n == 0 or c.chance(0.7):
            items = c.raw("TensorListSetItem", items, c.meta(n, I32), c.payload(shapes[n]))
    return items


@op("TensorListGather", ZEROABLE)
def gather(c: Case) -> Results:
    shape, count = element_shape(c), c.between(1, 5)
    items = with_gaps(c, [shape] * count, blurred(c, shape))
    indices = c.indices([c.between(0, 6)], count, I32)
    stated = blurred(c, shape) if 0 in indices else shape
    last = c.raw("TensorListGetItem", items, i32(count - 1), i32(blurred(c, shape)), element_dtype=c.dtype)
    return c.op(items, indices, c.meta(stated, I32), element_dtype=c.dtype), last


@op("TensorListScatterV2 TensorListScatterIntoExistingList", ZEROABLE)
def scatter(c: Case) -> Results:
    shape, count = element_shape(c), c.between(0, 4)
    rows, indices = c.payload([count, *shape]), c.indices([count], 6, I32)
    if c.name == "TensorListScatterV2":
        return stack(c, c.op(rows, indices, c.meta(blurred(c, shape)), c.meta(c.pick(-1, 6, 7), I32)), shape)
    # The list may grow, but by no gap: TensorFlow fills one with f32[0], and then crashes when it stacks that.
    size = c.between(1, 4)
    before, indices = with_gaps(c, [shape] * size, blurred(c, shape)), indices.clip(max=size)
    return stack(c, c.op(before, rows, indices), shape), stack(c, before, shape)


@op("TensorListConcatV2", ZEROABLE)
def concat(c: Case) -> Results:
    row, count, is_ragged = element_shape(c), c.between(1, 4), c.chance()
    lengths = [c.between(0, 3) for _ in range(count)] if is_ragged else [c.between(1, 3)] * count
    shape = [-1 if is_ragged else lengths[0], *row]
    items = with_gaps(c, [[length, *row] for length in lengths], blurred(c, shape))
    leading_dims = lengths if is_ragged else c.pick([], lengths[:1], [2] * count)
    return c.op(items, c.meta(blurred(c, shape)), c.meta(leading_dims, I64), element_dtype=c.dtype)


@op("TensorListSplit", ELEMENTS)
def split(c: Case) -> Results:
    row, lengths = element_shape(c), [c.between(0, 3) for _ in range(c.between(1, 4))]
    items = c.op(c.payload([sum(lengths), *row]), c.meta(blurred(c, [-1, *row])), c.meta(lengths, I64))
    return [c.raw("TensorListGetItem", items, i32(n), i32(-1), element_dtype=c.dtype) for n in range(len(lengths))]


@op("TensorListResize", ZEROABLE)
def resize(c: Case) -> Results:
    """What was cut off must not come back when the list grows again."""
    shape = element_shape(c)
    before = from_tensor(c, c.payload([c.between(0, 4), *shape]))
    after = c.op(c.op(before, c.meta(c.between(0, 4), I32)), c.meta(c.between(1, 5), I32))
    after, last = c.raw("TensorListPopBack", after, i32(shape), element_dtype=c.dtype)
    after = c.raw("TensorListSetItem", after, i32(c.between(0, 6)), c.data(shape), resize_if_index_out_of_bounds=True)
    return stack(c, after, shape), last, stack(c, before, shape)


@op("TensorListElementShape", ZEROABLE)
def declared_shape(c: Case) -> Results:
    shape = c.shape(0, 3) if c.size == "small" else [2, 0]
    return c.op(with_gaps(c, [shape], blurred(c, shape)), shape_type=c.pick(*INDICES))


def unset(c: Case, shape: Any) -> tf.Tensor:
    return c.raw("TensorListReserve", i32(shape), i32(2), element_dtype=F32)


def length(c: Case, items: tf.Tensor) -> tf.Tensor:
    return c.raw("TensorListLength", items)


invalid(
    "TensorListGather",
    index=lambda c: c.op(pairs(c, 3), i32([0, 3]), i32([2]), element_dtype=F32),
    shape=lambda c: c.op(pairs(c, 3), i32([0]), i32([3]), element_dtype=F32),
    unknown=lambda c: c.op(unset(c, -1), i32([0]), i32([-1]), element_dtype=F32),
)
invalid(
    "TensorListScatterV2",
    negative=lambda c: length(c, c.op(f32(1, 2), i32([-1]), i32([2]), i32(-1))),
    beyond=lambda c: length(c, c.op(f32(1, 2), i32([2]), i32([2]), i32(2))),
    rows=lambda c: length(c, c.op(f32(2, 2), i32([0]), i32([2]), i32(-1))),
    shape=lambda c: length(c, c.op(f32(1, 2), i32([0]), i32([3]), i32(-1))),
)
invalid("TensorListScatterIntoExistingList", rows=lambda c: length(c, c.op(pairs(c, 3), f32(2, 2), i32([0]))))
invalid(
    "TensorListConcatV2",
    scalars=lambda c: c.op(unset(c, []), i32(-1), i64([]), element_dtype=F32),
    unknown=lambda c: c.op(unset(c, [-1, 2]), i32(-1), i64([1]), element_dtype=F32),
)
invalid(
    "TensorListSplit",
    total=lambda c: length(c, c.op(f32(3, 2), i32(-1), i64([1, 1]))),
    negative=lambda c: length(c, c.op(f32(3, 2), i32(-1), i64([-1, 4]))),
    shape=lambda c: length(c, c.op(f32(3, 2), i32([-1, 3]), i64([3]))),
)
invalid("TensorListResize", negative=lambda c: length(c, c.op(pairs(c, 3), i32(-1))))


# Optionals; and the zeros and sums of those and of lists


def value(c: Case, optional: tf.Tensor, shape: Shape) -> Results:
    return c.raw("OptionalGetValue", optional, output_types=[tf.as_dtype(c.dtype)], output_shapes=[shape])


@op("OptionalFromValue OptionalGetValue OptionalHasValue OptionalNone", ANY)
def optionals(c: Case) -> Results:
    shape = c.shape()
    full, empty = c.raw("OptionalFromValue", [c.payload(shape), c.data([2], I32)]), c.raw("OptionalNone")
    stated = {"output_types": [tf.as_dtype(c.dtype), tf.int32], "output_shapes": [c.pick(shape, None), [None]]}
    return c.raw("OptionalGetValue", full, **stated), [c.raw("OptionalHasValue", it) for it in (full, empty)]


@op("ZerosLike-variants AddN-variants", (F32, F64, I32), summed(3))
def sums(c: Case) -> Results:
    shape, count = element_shape(c), c.between(1, 4)
    if is_list := c.chance(0.7):
        partial = c.raw("TensorListReserve", c.meta(shape, I32), c.meta(count, I32), element_dtype=c.dtype)
        partial = c.raw("TensorListSetItem", partial, c.meta(count - 1, I32), c.data(shape))
        terms = [from_tensor(c, c.data([count, *shape])), partial, partial]
    else:
        terms = [c.raw("OptionalFromValue", [c.data(shape)]) for _ in range(3)]
    terms = [terms[n] for n in c.shuffled(3)[: c.between(2, 3)]]
    result = c.op(terms if c.name == "AddN" else terms[0])
    return [stack(c, it, shape) if is_list else value(c, it, shape) for it in (result, terms[0])]


invalid(
    "OptionalGetValue",
    none=lambda c: value(c, c.raw("OptionalNone"), [2]),
    shape=lambda c: value(c, c.raw("OptionalFromValue", [f32(3)]), [2]),
)
invalid("AddN-variants", lengths=lambda c: stack(c, c.op([pairs(c, 2), pairs(c, 3)]), [2]))
