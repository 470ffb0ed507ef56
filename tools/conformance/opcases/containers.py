"""Optionals; and the zeros and sums of those and of lists."""

from __future__ import annotations

import tensorflow as tf

from ..case import ANY, F32, F64, I32, Case, Results, Shape, f32, invalid, op, summed
from .stateful import element_shape, from_tensor, pairs, stack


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
