"""Quantization. An .npy file has no quantized dtypes, so codes travel as floats, converted at a scale of 1."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..case import BF16, EXACT, F32, I8, I16, I32, U8, U16, Case, Results, Shape, f32, invalid, op

QUANTIZED = {tf.quint8: U8, tf.qint8: I8, tf.quint16: U16, tf.qint16: I16, tf.qint32: I32}
MODES = ("MIN_COMBINED", "MIN_FIRST", "SCALED")


def extremes(dtype: tf.DType) -> tuple[int, int]:
    limits = np.iinfo(QUANTIZED[dtype])
    return limits.min, limits.max


def unit_range(c: Case, dtype: tf.DType) -> list[tf.Tensor]:
    return [c.constant(np.array(bound, F32)) for bound in extremes(dtype)]


def ranges(c: Case, shape: Shape) -> list[np.ndarray]:
    low = c.data(shape, F32, c.pick((-3, -0.5), (-3, -0.5), (-1, 1)))
    return [low, np.array(low + c.data(shape, F32, (0.1, 5)), F32)]


def values(c: Case, shape: Shape) -> np.ndarray:
    return c.coarse(shape, 3, 0.25) if c.special else c.data(shape)


def scheme(c: Case, shape: Shape) -> tuple[list[np.ndarray], dict[str, Any]]:
    """The ranges, and the attributes that both directions have."""
    attrs: dict[str, Any] = {"mode": c.pick(*MODES), "narrow_range": c.chance()}
    if shape and not c.empty and attrs["mode"] != "MIN_FIRST" and c.chance():
        attrs["axis"] = c.between(0, len(shape) - 1)
        return ranges(c, [shape[attrs["axis"]]]), attrs
    return ranges(c, []), attrs


@op("QuantizeV2", [F32], EXACT, weight=6)
def quantize(c: Case) -> Results:
    shape, dtype = c.shape(), c.pick(*QUANTIZED)
    (low, high), attrs = scheme(c, shape)
    x = values(c, shape)
    if attrs["mode"] == "SCALED" and c.chance():
        attrs["round_mode"] = "HALF_TO_EVEN"
    if c.chance(0.3):
        high, attrs["ensure_minimum_range"] = low, c.pick(0.01, 0.5)
    if dtype == tf.qint32 and attrs["mode"] != "MIN_FIRST":  # TensorFlow wraps around at the top of the range
        x, high = np.array(np.minimum(x, 0.5), F32), np.array(np.maximum(high, 1), F32)
    codes, *used = c.op(x, low, high, T=dtype, **attrs)
    return [c.raw("Dequantize", codes, *unit_range(c, dtype), mode="SCALED"), used]


@op("Dequantize", [F32], EXACT, weight=6)
def dequantize(c: Case) -> Results:
    shape, dtype = c.shape(), c.pick(*QUANTIZED)
    bounds, attrs = scheme(c, shape)
    if attrs["mode"] == "MIN_COMBINED" and c.chance(0.3):
        attrs["dtype"] = BF16
    floats = c.data(shape, span=extremes(dtype))
    codes = c.raw("QuantizeV2", floats, *unit_range(c, dtype), T=dtype, mode="SCALED")[0]
    codes.set_shape([None] * len(shape))  # TensorFlow refuses an axis of an unknown rank
    return c.op(codes, *bounds, **attrs)


def precision(c: Case) -> dict[str, Any]:
    return c.pick({}, {"num_bits": c.between(2, 16), "narrow_range": c.chance()})


@op("FakeQuantWithMinMaxArgs", [F32], EXACT, weight=2)
def fixed_range(c: Case) -> Results:
    low, high = map(float, ranges(c, []))
    return c.op(values(c, c.shape()), **c.pick({}, {"min": low, "max": high}, {"min": 0, "max": 1}), **precision(c))


@op("FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel", [F32], EXACT, weight=2)
def given_range(c: Case) -> Results:
    per_channel = c.name.endswith("PerChannel")
    shape = c.shape(int(per_channel), 4)
    low, high = ranges(c, shape[-1:] if per_channel else [])
    zeros, ones = np.zeros_like(low), np.ones_like(low)
    return c.op(values(c, shape), *c.pick((low, high), (low, high), (zeros, ones), (zeros, zeros)), **precision(c))


def quantized(c: Case, low: np.ndarray, high: np.ndarray, **attrs: Any) -> Results:
    return c.op(f32(2, 3), low, high, T=tf.quint8, **attrs)[1]


invalid(
    "QuantizeV2",
    reversed=lambda c: quantized(c, f32(), -f32()),
    ranges=lambda c: quantized(c, f32(2), f32(2)),
    channels=lambda c: quantized(c, f32(2), f32(2), axis=1),
    axis=lambda c: quantized(c, f32(2), f32(2), axis=2),
    min_first=lambda c: quantized(c, f32(2), f32(2), axis=0, mode="MIN_FIRST"),
)
invalid("Dequantize", ranges=lambda c: c.op(c.raw("QuantizeV2", f32(3), f32(), f32(), T=tf.qint8)[0], f32(2), f32(2)))
invalid("FakeQuantWithMinMaxVars", rank=lambda c: c.op(f32(3), f32(2), f32()))
invalid("FakeQuantWithMinMaxVarsPerChannel", channels=lambda c: c.op(f32(2, 3), f32(2), f32(2)))


@op("QuantizeAndDequantizeV2 QuantizeAndDequantizeV4", [F32])
def round_trip(c: Case) -> Results:
    shape = c.shape(1, 3, empty=False)
    axis = c.between(-1, len(shape) - 1)
    low, high = (c.rng.uniform(0.1, 3, shape[axis : axis + 1] if axis >= 0 else []) * sign for sign in (-1, 1))
    flags = {name: c.chance() for name in ("signed_input", "range_given", "narrow_range")}
    mode, bounds = c.pick("HALF_TO_EVEN", "HALF_UP"), [np.array(bound, F32) for bound in (low, high)]
    return c.op(c.data(shape), *bounds, num_bits=c.pick(4, 8), round_mode=mode, axis=axis, **flags)
