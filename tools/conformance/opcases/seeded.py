"""Stateful random numbers. With a seed they are TensorFlow's own."""

from __future__ import annotations

import numpy as np

from ..case import FLOATS, I32, INDICES, SPECIAL, Case, Results, f32, i32, invalid, op
from .stateless import NORMAL, seed


def seeds(c: Case) -> dict[str, int]:
    """Never both 0, which asks for a random seed."""
    first, second = (c.pick(c.between(1, 99), -c.between(1, 99), c.between(2**32, 2**62)) for _ in range(2))
    return c.pick({"seed": first, "seed2": second}, {"seed": first}, {"seed2": second})


@op("RandomUniform", FLOATS)
@op("RandomStandardNormal TruncatedNormal", FLOATS, NORMAL)
def floats(c: Case) -> Results:
    return c.op(c.meta(c.shape()), dtype=c.dtype, **seeds(c))


@op("RandomUniformInt", INDICES)
def integers(c: Case) -> Results:
    limits = np.iinfo(c.dtype)
    low, high = c.pick((0, 2), (0, 1000), (-7, 30), (limits.min, limits.max))
    return c.op(c.meta(c.shape()), np.array(low, c.dtype), np.array(high, c.dtype), **seeds(c))


@op("Multinomial StatelessMultinomial", FLOATS)
def classes(c: Case) -> Results:
    shape = [0 if c.empty else c.between(1, 5), 5000 if c.large else c.width()]
    operands = c.data(shape, special=SPECIAL), c.meta(c.pick(1, 2, 7, 30), I32)
    if c.name == "Multinomial":
        return c.op(*operands, output_dtype=c.pick(*INDICES), **seeds(c))
    return c.op(*operands, seed(c), output_dtype=c.pick(*INDICES))


invalid("Multinomial", classes=lambda c: c.op(f32(2, 0), i32(1)), count=lambda c: c.op(f32(2, 2), i32(-1)))
invalid("RandomUniform RandomStandardNormal TruncatedNormal", shape=lambda c: c.op(i32([2, -1]), dtype=c.dtype))
invalid(
    "RandomUniformInt",
    empty_range=lambda c: c.op(i32([2]), i32(3), i32(3)),
    rank=lambda c: c.op(i32([2]), i32([0]), i32(3)),
)
