"""Draws data and weights from a seed, at scales that keep a deep network's activations near 1."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence

import numpy as np

from .builder import Affine, BatchNorm


class Draw:
    """A random stream that depends only on the seed and a label, so that every process draws the same arrays."""

    def __init__(self, seed: int, label: str) -> None:
        self._rng = np.random.default_rng([seed, zlib.crc32(label.encode())])

    def normal(self, shape: Sequence[int], mean: float = 0.0, deviation: float = 1.0) -> np.ndarray:
        return self._rng.standard_normal(shape, np.float32) * np.float32(deviation) + np.float32(mean)

    def integers(self, shape: Sequence[int], low: int, high: int) -> np.ndarray:
        return self._rng.integers(low, high, shape, np.int32)

    def weights(self, *shape: int) -> np.ndarray:
        """Weights that keep the variance of their input. The last axis is that of the outputs."""
        return self.normal(shape, deviation=math.prod(shape[:-1]) ** -0.5)

    def bias(self, size: int) -> np.ndarray:
        return self.normal([size], deviation=0.1)

    def dense(self, inputs: int, outputs: int) -> Affine:
        return Affine(self.weights(inputs, outputs), self.bias(outputs))

    def layer_norm(self, size: int) -> Affine:
        return Affine(1 + self.bias(size), self.bias(size))

    def batch_norm(self, channels: int, gain: float = 1.0) -> BatchNorm:
        return BatchNorm(
            scale=gain * (1 + self.bias(channels)),
            offset=self.bias(channels),
            mean=self.bias(channels),
            variance=np.exp(self.bias(channels)),
        )
