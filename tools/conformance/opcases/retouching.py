"""Colours, warps and morphology."""

from __future__ import annotations

import numpy as np

from ..case import F32, F64, I32, U8, Case, Results, Tol, f32, i32, invalid, op

COLOR = Tol(rel=16, abs=32)


def pixels(c: Case) -> np.ndarray:
    """Special ones are grey, black or on the border of two hues."""
    shape = [*c.pick([], [2]), *([90, 70] if c.large else [c.between(1, 5), c.between(1, 9)]), 3]
    return c.choose([0, 0.5, 1], shape) if c.special else c.data(shape, span=(0, 1))


op("RGBToHSV HSVToRGB", (F32, F64), COLOR)(lambda c: c.op(pixels(c)))
op("AdjustHue", [F32], COLOR)(lambda c: c.op(pixels(c), c.data([], span=(-1, 1))))
op("AdjustSaturation AdjustContrastv2", [F32], COLOR)(lambda c: c.op(pixels(c), c.data([], span=(0, 3))))


@op("ImageProjectiveTransformV2 ImageProjectiveTransformV3", (F32, U8), Tol(rel=16, abs=64), weight=2)
def warp(c: Case) -> Results:
    batch = c.between(1, 3)
    images = c.data([batch, c.between(1, 7), c.between(1, 7), c.between(1, 3)])
    # Eighths, so that positions have no rounding error that could move them across a border.
    transforms = c.data([c.pick(1, batch), 8], I32, (-8, 8)) / 8 * [2, 1, 16, 1, 2, 16, *[c.chance(0.3)] * 2]
    filler = [np.array(7, F32)] * c.name.endswith("3")
    size = c.meta([c.between(1, 9), c.between(1, 9)], I32)
    modes = {"fill_mode": c.pick("CONSTANT", "REFLECT", "WRAP", "NEAREST")}
    return c.op(images, transforms.astype(F32), size, *filler, interpolation=c.pick("NEAREST", "BILINEAR"), **modes)


@op("Dilation2D", (F32, F64))
def dilation(c: Case) -> Results:
    channels, pair = c.width(), lambda: [1, c.between(1, 2), c.between(1, 2), 1]
    images = c.data([c.between(1, 2), c.between(5, 8), c.between(5, 8), channels])
    taps = c.data([c.between(1, 3), c.between(1, 3), channels])
    return c.op(images, taps, strides=pair(), rates=pair(), padding=c.pick("SAME", "VALID"))


invalid("RGBToHSV HSVToRGB", channels=lambda c: c.op(f32(2, 4)))
invalid("AdjustHue AdjustSaturation AdjustContrastv2", rank=lambda c: c.op(f32(2, 3), f32()))
invalid(
    "ImageProjectiveTransformV2",
    transforms=lambda c: c.op(f32(3, 2, 2, 1), f32(2, 8), i32([2, 2]), interpolation="NEAREST"),
)
invalid(
    "Dilation2D", depth=lambda c: c.op(f32(1, 3, 3, 2), f32(2, 2, 3), strides=[1] * 4, rates=[1] * 4, padding="SAME")
)
