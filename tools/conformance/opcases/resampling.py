"""Resizing with wide filters, and the gradients of resizing."""

from __future__ import annotations

import numpy as np

from ..case import F16, F32, F64, FLOATS, I32, U8, Case, Results, Shape, Tol, f32, i32, invalid, op, summed

FILTERS = ("box", "gaussian", "keyscubic", "lanczos1", "lanczos3", "lanczos5", "mitchellcubic", "triangle")


def two_shapes(c: Case, smallest: int = 1) -> tuple[Shape, Shape]:
    """Of images before and after."""
    size = [c.between(30, 60) if c.large else c.between(smallest, 12) for _ in range(2)]
    target = [c.pick(2 * n, max(n // 3, 1), c.between(1, 2 * n + 3), c.between(1, n)) for n in size]
    batch, depth = 0 if c.empty else c.between(1, 2), c.pick(1, 3, 4, 17)
    c.tol = Tol(rel=8, abs=(16 + 4 * max(size)) * (1 if c.dtype in FLOATS else 50))
    return [batch, *size, depth], [batch, *target, depth]


@op("ResizeArea", (F32, F64, F16, U8, I32))
def area(c: Case) -> Results:
    before, after = two_shapes(c, 2)
    return c.op(c.data(before), c.meta(after[1:3], I32), align_corners=c.chance(0.3))


@op("ScaleAndTranslate", (F32, F64, F16, U8, I32), weight=4)
def scale_and_translate(c: Case) -> Results:
    before, after = two_shapes(c)
    scale, shift = np.array(after[1:3], F32) / np.array(before[1:3], F32), np.zeros(2, F32)
    if c.special:
        scale, shift = c.data([2], F32, (0.3, 3)), c.data([2], F32, (-3, 3))
    attrs = {"kernel_type": c.pick(*FILTERS), "antialias": c.chance(0.7)}
    return c.op(c.data(before), c.meta(after[1:3], I32), scale, shift, **attrs)


@op("ResizeBilinearGrad", (F32, F16), weight=2)
@op("ResizeNearestNeighborGrad", (F32, F64, F16), weight=2)
def gradient(c: Case) -> Results:
    before, after = two_shapes(c)
    corners, centers = c.pick((False, False), (True, False), (False, True), (False, True))
    attrs = {"align_corners": corners, "half_pixel_centers": centers}
    if c.name == "ResizeBilinearGrad":
        return c.op(c.data(after, F32), c.data(before), **attrs)
    c.tol = summed(25)
    return c.op(c.terms(after), c.meta(before[1:3], I32), **attrs)


invalid("ResizeArea ResizeNearestNeighborGrad", zero_size=lambda c: c.op(f32(1, 2, 2, 1), i32([0, 2])))
invalid("ResizeBilinearGrad", rank=lambda c: c.op(f32(2, 2, 1), f32(1, 2, 2, 1)))
invalid("ScaleAndTranslate", scale=lambda c: c.op(f32(1, 2, 2, 1), i32([2, 2]), -f32(2), f32(2)))
