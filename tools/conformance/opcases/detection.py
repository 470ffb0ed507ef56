"""The oldest and the batched kinds of non-maximum suppression."""

from __future__ import annotations

import math

import numpy as np

from ..case import F32, I32, Case, Results, f32, i32, invalid, op
from .image import boxes

HALF = np.float32(0.5)


@op("NonMaxSuppressionV2", [F32])
def without_score_threshold(c: Case) -> Results:
    count = 0 if c.empty else 2000 if c.large else c.width()
    scores = c.choose([-math.inf, -1, 0.5, 1, math.inf, math.nan], [count]) if c.special else c.data([count])
    return c.op(boxes(c, count), scores, c.meta(c.pick(0, 1, 5, 20, 100), I32), c.meta(c.pick(0, 0.3, 0.5, 1), F32))


@op("CombinedNonMaxSuppression", [F32], weight=2)
def combined(c: Case) -> Results:
    batch, classes, count = c.between(1, 3), c.between(1, 5), 0 if c.empty else 1000 if c.large else c.width()
    variants, total = c.pick(1, classes), batch * count * classes
    corners = boxes(c, batch * count * variants).reshape(batch, count, variants, 4)
    # No two scores are equal, since TensorFlow leaves the order of ties to an unstable sort.
    scores = (c.rng.permutation(total) / max(total, 1)).astype(F32).reshape(batch, count, classes)
    limits = [c.meta(c.pick(1, 3, 10, 100), I32) for _ in range(2)]
    thresholds = [c.meta(c.pick(0, 0.3, 0.5, 1), F32), c.meta(c.pick(-math.inf, 0, 0.5, 0.9), F32)]
    return c.op(corners, scores, *limits, *thresholds, pad_per_class=c.chance(), clip_boxes=c.chance())


invalid(
    "NonMaxSuppressionV2",
    scores=lambda c: c.op(f32(2, 4), f32(3), i32(1), HALF),
    limit=lambda c: c.op(f32(2, 4), f32(2), i32(-1), HALF),
    threshold=lambda c: c.op(f32(2, 4), f32(2), i32(1), np.float32(1.5)),
)
invalid(
    "CombinedNonMaxSuppression",
    batch=lambda c: c.op(f32(2, 2, 1, 4), f32(1, 2, 3), i32(1), i32(1), HALF, HALF),
    count=lambda c: c.op(f32(1, 2, 1, 4), f32(1, 3, 3), i32(1), i32(1), HALF, HALF),
    classes=lambda c: c.op(f32(1, 2, 2, 4), f32(1, 2, 3), i32(1), i32(1), HALF, HALF),
    per_class=lambda c: c.op(f32(1, 2, 1, 4), f32(1, 2, 3), i32(0), i32(1), HALF, HALF),
    total=lambda c: c.op(f32(1, 2, 1, 4), f32(1, 2, 3), i32(1), i32(0), HALF, HALF),
    threshold=lambda c: c.op(f32(1, 2, 1, 4), f32(1, 2, 3), i32(1), i32(1), np.float32(2), HALF),
)
