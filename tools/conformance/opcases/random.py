"""Random numbers, from Philox. Uniform ones are bit-exact; normal ones go through log, sin and cos."""

from __future__ import annotations

import numpy as np

from ..case import F32, F64, FLOATS, I32, INDICES, SPECIAL, U64, Case, Results, Tol, f32, i32, i64, invalid, op

NORMAL = Tol(rel=32, abs=64)
PHILOX, AUTO_SELECT = 1, 3


def seed(c: Case) -> np.ndarray:
    return c.data([2], c.pick(*INDICES), c.pick((-9, 9), (0, 2**31 - 1)), special=SPECIAL)


def state(c: Case) -> list:
    """Key, counter and algorithm. The special counters carry into their upper words."""
    counter = c.data([2], U64, (0, 2**64 - 1))
    if c.special:
        counter[0] = c.pick(2**32 - 2, 2**64 - 2)
    return [c.data([1], U64, (0, 2**64 - 1)), counter, c.meta(c.pick(PHILOX, AUTO_SELECT), I32)]


op("StatelessRandomGetKeyCounter", INDICES)(lambda c: c.op(seed(c)))
op("StatelessRandomUniform", FLOATS)(lambda c: c.op(c.meta(c.shape()), seed(c), dtype=c.dtype))


@op("StatelessRandomUniformV2", FLOATS)
@op("StatelessRandomNormalV2 StatelessTruncatedNormalV2", FLOATS, NORMAL)
def stateless_floats(c: Case) -> Results:
    return c.op(c.meta(c.shape()), *state(c), dtype=c.dtype)


@op("StatelessRandomUniformIntV2", INDICES)
def stateless_integers(c: Case) -> Results:
    limits = np.iinfo(c.dtype)
    low, high = c.pick((0, 2), (0, 1000), (-7, 30), (limits.min, limits.max))
    return c.op(c.meta(c.shape()), *state(c), np.array(low, c.dtype), np.array(high, c.dtype))


invalid("StatelessRandomGetKeyCounter", seed=lambda c: c.op(i32([1, 2, 3])))
invalid("StatelessRandomUniform", seed=lambda c: c.op(i32([2]), i64([1])), shape=lambda c: c.op(i32([-2]), i64([1, 2])))
invalid("StatelessRandomUniformV2", key=lambda c: c.op(i32([2]), c.data([2], U64), c.data([2], U64), i32(PHILOX)))
invalid("StatelessRandomUniformIntV2", empty_range=lambda c: c.op(i32([2]), *state(c), i32(3), i32(3)))


# Stateful ops, which give TensorFlow's own numbers when they have a seed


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


@op("RandomGamma RandomPoissonV2", [F32, F64], NORMAL)
def by_rejection(c: Case) -> Results:
    parameters = c.choose([0.25, 1, 2.5, 9, 10, 300], c.pick([], [3], [2, 2]))
    return c.op(c.meta(c.pick([], [7], [2, 3])), parameters, seed=c.between(1, 99), seed2=c.between(0, 9))


op("RandomShuffle", [F32, *INDICES])(lambda c: c.op(c.data(c.shape()), seed=c.between(1, 99), seed2=c.between(0, 9)))


@op("RngReadAndSkip", [U64])
def read_and_skip(c: Case) -> Results:
    state = c.raw("VarHandleOp", dtype=np.dtype(np.int64), shape=[3], shared_name="generator")
    c.raw("AssignVariableOp", state, i64([c.pick(0, -5, 77), c.between(-3, 3), 9]))
    return [c.op(state, i32(1), np.array(c.between(0, 1000), U64)) for _ in range(2)]
