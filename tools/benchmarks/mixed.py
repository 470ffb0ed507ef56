"""A random chain of small ops, for measuring dispatch.

Each op takes the result of the one before. Its kind is drawn from all that suit that result's dtype and rank, and a
second operand is an earlier result or a constant that broadcasts. No tensor has more than 64 elements or four axes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

MAX_ELEMENTS = 64
MAX_RANK = 4
MAX_MAGNITUDE = 100
# A second operand may be one of this many results before the last.
WINDOW = 8

FLOAT, INT, LONG, BOOL = map(np.dtype, ("float32", "int32", "int64", "bool"))
UNARY = {
    FLOAT: ["Neg", "Abs", "Square", "Sqrt", "Rsqrt", "Exp", "Log", "Tanh", "Sigmoid", "Relu", "Floor", "Sin"],
    INT: ["Neg", "Abs"],
    LONG: ["Neg"],
    BOOL: ["LogicalNot"],
}
ARITHMETIC = ["AddV2", "Sub", "Mul", "Maximum", "Minimum", "Less", "GreaterEqual"]
BINARY = {
    FLOAT: [*ARITHMETIC, "RealDiv", "SquaredDifference"],
    INT: [*ARITHMETIC, "Equal", "FloorMod"],
    LONG: [*ARITHMETIC, "Equal"],
    BOOL: ["LogicalAnd", "LogicalOr"],
}


@dataclass
class Earlier:
    """The result of an earlier op, counted from the start of the chain."""

    index: int


@dataclass
class Step:
    """An op of `tf.raw_ops`, whose operands are arrays or `Earlier` results, in the op's order."""

    op: str
    operands: dict[str, Any]
    attributes: dict[str, Any] = field(default_factory=dict)

    def apply(self, results: list[Any]) -> Any:
        import tensorflow as tf

        def resolve(operand: Any) -> Any:
            if isinstance(operand, list):
                return [resolve(item) for item in operand]
            return results[operand.index] if isinstance(operand, Earlier) else operand

        operands = {name: resolve(operand) for name, operand in self.operands.items()}
        return getattr(tf.raw_ops, self.op)(**operands, **self.attributes)


def indices(values: Any) -> np.ndarray:
    return np.array(values, np.int32)


class Drawer:
    """Proposes ops that take the last of `results`."""

    def __init__(self, rng: Generator, results: list[np.ndarray]) -> None:
        self.rng, self.results = rng, results
        self.x, self.last = results[-1], Earlier(len(results) - 1)

    def pick(self, choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def constant(self, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        signs = self.rng.choice([-1, 1], shape)
        if dtype == FLOAT:
            return np.asarray(signs * self.rng.uniform(0.3, 2, shape), dtype)
        return np.asarray(signs > 0 if dtype == BOOL else signs * self.rng.integers(2, 6, shape), dtype)

    def partner(self, dtype: np.dtype) -> Any:
        """An operand that broadcasts with the last result, and may make it larger."""
        recent = range(max(0, len(self.results) - 1 - WINDOW), len(self.results) - 1)
        suitable = [at for at in recent if self.results[at].dtype == dtype and broadcasts(self.results[at], self.x)]
        if suitable and self.rng.random() < 0.5:
            return Earlier(self.pick(suitable))
        sizes = [self.pick([1, size, size] if size > 1 else [1, 2, 3, 5]) for size in (1, *self.x.shape)]
        return self.constant(dtype, tuple(sizes[self.rng.integers(len(sizes) + 1) :]))

    def unary(self) -> Step:
        op = self.pick(UNARY[self.x.dtype])
        return Step(op, {"features" if op == "Relu" else "x": self.last})

    def binary(self) -> Step:
        return Step(self.pick(BINARY[self.x.dtype]), {"x": self.last, "y": self.partner(self.x.dtype)})

    def cast(self) -> Step:
        target = self.pick([dtype for dtype in (FLOAT, FLOAT, FLOAT, INT, LONG) if dtype != self.x.dtype])
        return Step("Cast", {"x": self.last}, {"DstT": target})

    def select(self) -> Step:
        dtype = self.pick([FLOAT, FLOAT, INT])
        return Step("SelectV2", {"condition": self.last, "t": self.partner(dtype), "e": self.partner(dtype)})

    def reshape(self) -> Step:
        sizes, left = [], self.x.size
        for _ in range(self.rng.integers(MAX_RANK)):
            sizes.append(self.pick([size for size in range(1, left + 1) if left % size == 0]))
            left //= sizes[-1]
        return Step("Reshape", {"tensor": self.last, "shape": indices([*sizes, left])})

    def reduce(self) -> Step:
        op = self.pick(["Sum", "Max", "Mean"] if self.x.dtype == FLOAT else ["Sum", "Max"])
        operands = {"input": self.last, "axis": indices([self.rng.integers(self.x.ndim)])}
        return Step(op, operands, {"keep_dims": self.rng.random() < 0.3})

    def transpose(self) -> Step:
        return Step("Transpose", {"x": self.last, "perm": indices(self.rng.permutation(self.x.ndim))})

    def slice(self) -> Step:
        begin = [self.rng.integers((size + 1) // 2) for size in self.x.shape]
        size = [self.rng.integers(1, size - start + 1) for size, start in zip(self.x.shape, begin, strict=True)]
        return Step("Slice", {"input": self.last, "begin": indices(begin), "size": indices(size)})

    def concatenate(self) -> Step:
        values = [self.last, self.constant(self.x.dtype, self.x.shape)]
        return Step("ConcatV2", {"values": values, "axis": indices(self.rng.integers(self.x.ndim))})

    def softmax(self) -> Step:
        return Step("Softmax", {"logits": self.last})

    def matmul(self) -> Step:
        return Step("MatMul", {"a": self.last, "b": self.constant(FLOAT, (self.x.shape[1], self.pick(range(1, 9))))})

    def kinds(self) -> Iterator[Callable[[], Step]]:
        """The kinds of op that suit the last result, each as often as its weight."""
        dtype, rank = self.x.dtype, self.x.ndim
        if dtype == BOOL:
            yield from [self.unary, self.binary, self.cast, self.select, self.select]
            return
        yield from [self.unary] * 4 + [self.binary] * 8 + [self.cast, self.reshape]
        yield from [self.reduce, self.slice, self.concatenate] * (rank >= 1)
        yield from [self.transpose] * (rank >= 2)
        yield from [self.softmax] * (dtype == FLOAT and rank >= 1)
        yield from [self.matmul] * 2 * (dtype == FLOAT and rank == 2)


def broadcasts(a: np.ndarray, b: np.ndarray) -> bool:
    return all(1 in (m, n) or m == n for m, n in zip(a.shape[::-1], b.shape[::-1], strict=False))


def depends_on_last(step: Step, results: list[np.ndarray]) -> bool:
    """Whether another value of the last result changes the answer. If none does, a converter may fold the chain."""
    import tensorflow as tf

    last = results[-1]
    others = [~last] if last.dtype == BOOL else [np.asarray(last + shift, last.dtype) for shift in (-7, 1, 7)]
    try:
        answers = [np.asarray(step.apply([*results[:-1], value])) for value in (last, *others)]
    except tf.errors.InvalidArgumentError:
        return False
    return any(not np.array_equal(answer, answers[0]) for answer in answers[1:])


def draw(rng: Generator, first: np.ndarray, count: int) -> list[Step]:
    """Draws `count` ops that start from `first`.

    Runtimes round differently, so an op is drawn again if it would magnify that. To tell, two more copies of the chain
    are computed, in which each float is nudged a little.
    """
    import tensorflow as tf

    def nudged(value: np.ndarray) -> np.ndarray:
        return np.asarray(value * (1 + rng.normal(0, 3e-7, value.shape)), FLOAT) if value.dtype == FLOAT else value

    results, copies, steps = [first], [[nudged(first)], [nudged(first)]], list[Step]()
    while len(steps) < count:
        drawer = Drawer(rng, results)
        step = drawer.pick(list(drawer.kinds()))()
        try:
            value, *others = (np.asarray(step.apply(chain)) for chain in (results, *copies))
        except tf.errors.InvalidArgumentError:  # a divisor of zero, or operands that do not broadcast
            continue
        is_small = value.size <= MAX_ELEMENTS and value.ndim <= MAX_RANK
        if not (is_small and np.all(np.abs(value.astype(float)) < MAX_MAGNITUDE)):
            continue
        is_stable = all(np.allclose(other, value, rtol=1e-5, atol=1e-6) for other in others)
        if is_stable and depends_on_last(step, results):
            steps.append(step)
            results.append(value)
            for chain, other in zip(copies, others, strict=True):
                chain.append(nudged(other))
    return steps
