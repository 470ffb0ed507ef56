"""Less common elementwise ops, gradients, rankings and Fourier transforms."""

from __future__ import annotations

import math

import numpy as np

from ..case import (
    C64,
    C128,
    ELEMENTARY,
    EXACT,
    F16,
    F32,
    F64,
    FLOATS,
    I32,
    INDICES,
    NUMBERS,
    RELATIVE,
    ROUNDED,
    SPECIAL,
    Case,
    Results,
    Tol,
    f32,
    i32,
    invalid,
    op,
)
from .elementwise import TIES, TINY, _of_one, division
from .spectral import FOURIER, PARTNER, frames

UNARY = [  # ops, dtypes, tolerance, span, special values
    ("Acos Asin", (*FLOATS, C64, C128), ELEMENTARY, (-1, 1), (*SPECIAL, *TINY, 1, -1, 2)),
    ("Sinh Cosh", (*FLOATS, C64, C128), RELATIVE, (-8, 8), (*SPECIAL, *TINY, 1000, -1000)),
    ("Asinh", (*FLOATS, C64, C128), RELATIVE, (-9, 9), (*SPECIAL, *TINY, 6e4, -6e4)),
    ("Acosh", (*FLOATS, C64, C128), RELATIVE, (1, 9), (*SPECIAL, 1, 1.001, 0.5, -2, -6e4, 6e4)),
    ("Atanh", (*FLOATS, C64, C128), RELATIVE, (-1, 1), (*SPECIAL, *TINY, 1, -1, 2)),
    ("Rint", (F32, F64), EXACT, (-9, 9), TIES),
    ("Inv", (*FLOATS, C64, C128), ROUNDED, (-9, 9), SPECIAL),
]
for names, dtypes, tol, span, special in UNARY:
    op(names, dtypes, tol)(_of_one(span, special))


@op("MulNoNan Xdivy", (*FLOATS, C64, C128), ROUNDED)
@op("Xlogy Xlog1py", (*FLOATS, C64, C128), ELEMENTARY)
def guarded(c: Case) -> Results:
    left, right = c.broadcast_shapes()
    x, y = c.data(left, special=SPECIAL), c.data(right, span=(0.01, 9), special=(*SPECIAL, -1))
    guard = y if c.name == "MulNoNan" else x
    guard[c.rng.random(guard.shape) < 0.2] = 0
    return c.op(x, y)


@op("Lgamma", (F32, F64, F16), Tol(rel=16, abs=16))
def log_gamma(c: Case) -> Results:
    return c.op(c.data(c.shape(), span=c.pick((0.01, 4), (-5, 0), (1, 900)), special=(*SPECIAL, -1)))


@op("Mod TruncateMod", (F32, F64, *INDICES), EXACT)
def mod(c: Case) -> Results:
    left, right = c.broadcast_shapes()
    divisors = [1, 2, 3, 7, 100, -2, -3, -7] + [0.3, -1.25, 0, math.inf] * (c.dtype in FLOATS)
    return c.op(c.data(left, span=(-100, 100), special=SPECIAL), c.choose(divisors, right))


op("TruncateDiv", NUMBERS, EXACT)(division)


@op("EluGrad LeakyReluGrad", FLOATS, ROUNDED)
@op("SeluGrad SoftplusGrad SoftsignGrad", FLOATS, Tol(rel=16, abs=4, half=4))
def activation_grad(c: Case) -> Results:
    shape = c.shape()
    attrs = {"alpha": c.pick(0.2, 0.01, 1.5, -0.5)} if c.name == "LeakyReluGrad" else {}
    return c.op(c.data(shape), c.data(shape, span=(-4, 4), special=(*SPECIAL, 100, -100)), **attrs)


@op("ReciprocalGrad InvGrad", (*FLOATS, C64, C128), ROUNDED)
def reciprocal_grad(c: Case) -> Results:
    shape = c.shape()
    return c.op(c.data(shape, special=SPECIAL), c.data(shape, special=(0,)))


@op("LinSpace", (F32, F64), Tol(peak=4))
def lin_space(c: Case) -> Results:
    return c.op(c.data([]), c.data([], span=(-50, 50)), c.meta(50_000 if c.large else c.pick(1, 2, c.width())))


@op("InTopK InTopKV2", INDICES)
def in_top_k(c: Case) -> Results:
    batch, classes = c.shape(2, 2)
    predictions = np.round(c.data([batch, classes], F32), c.pick(0, 3))
    if c.special and classes:
        predictions[::2, c.between(0, classes - 1)] = c.pick(math.nan, math.inf, -math.inf)
    targets, k = c.data([batch], span=(-1, classes)), c.pick(1, classes // 2, c.between(-1, classes + 1))
    return c.op(predictions, targets, k=k) if c.name == "InTopK" else c.op(predictions, targets, c.meta(k, c.dtype))


@op("CheckNumerics", FLOATS)
def check_numerics(c: Case) -> Results:
    return c.op(c.data(c.shape()), message="checked")


def volumes(c: Case) -> tuple[list[int], list[int]]:
    batch, lengths = frames(c, 2)
    return batch, [c.between(1, 3)] * c.name.endswith("3D") + lengths


@op("IFFT2D FFT3D IFFT3D", (C64, C128), FOURIER)
def fft(c: Case) -> Results:
    batch, lengths = volumes(c)
    return c.op(c.data(batch + lengths))


@op("RFFT3D", (F32, F64), FOURIER)
def rfft(c: Case) -> Results:
    batch, lengths = volumes(c)
    return c.op(c.data(batch + [n + c.pick(0, 0, 3) for n in lengths]), c.meta(lengths, I32), Tcomplex=PARTNER[c.dtype])


@op("IRFFT2D IRFFT3D", (C64, C128), FOURIER)
def irfft(c: Case) -> Results:
    batch, lengths = volumes(c)
    bins = [*lengths[:-1], lengths[-1] // 2 + 1]
    return c.op(c.data(batch + [n + c.pick(0, 0, 2) for n in bins]), c.meta(lengths, I32), Treal=PARTNER[c.dtype])


invalid("MulNoNan Xdivy Xlogy Mod TruncateDiv TruncateMod", shapes=lambda c: c.op(f32(2, 3), f32(4)))
invalid("Mod TruncateDiv TruncateMod", by_zero=lambda c: c.op(i32([4, 5, 6]), i32([2, 0, 1])))
invalid(
    "CheckNumerics",
    nan=lambda c: c.op(np.array([1, math.nan], F32), message="checked"),
    infinity=lambda c: c.op(np.array([[-math.inf]], F16), message="checked"),
)
invalid(
    "EluGrad SeluGrad LeakyReluGrad SoftplusGrad SoftsignGrad ReciprocalGrad InvGrad",
    no_broadcast=lambda c: c.op(f32(2, 3), f32(3)),
)
invalid(
    "LinSpace",
    none=lambda c: c.op(f32(), f32(), i32(0)),
    negative=lambda c: c.op(f32(), f32(), i32(-1)),
    vector=lambda c: c.op(f32(1), f32(), i32(3)),
)
invalid("InTopK", batch=lambda c: c.op(f32(2, 3), i32([0]), k=1))
invalid(
    "InTopKV2",
    batch=lambda c: c.op(f32(2, 3), i32([0]), i32(1)),
    rank=lambda c: c.op(f32(3), i32([0]), i32(1)),
    vector_k=lambda c: c.op(f32(1, 3), i32([0]), i32([1])),
)
invalid("IFFT2D FFT3D IFFT3D", rank=lambda c: c.op(c.data([4])))
invalid("RFFT3D", short=lambda c: c.op(f32(2, 2, 4), i32([2, 3, 4])))
invalid("IRFFT2D IRFFT3D", lengths=lambda c: c.op(c.data([2, 2, 3]), i32([4])))
