"""The interface that a workload is written against.

Its operations are whole layers, so that each back end can spell one as its own users would: PyTorch with its fused
kernels, and dialect text with the ops that TensorFlow exports. Weights are NumPy arrays, and images are NHWC.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

T = TypeVar("T")

NORM_EPSILON = 1e-5
# Attention adds this to the score of each key that the mask excludes.
MASKED_SCORE = -1e4


@dataclass(frozen=True)
class Affine:
    """The weights of a dense layer (a matrix of inputs by outputs), or of a layer norm (a vector)."""

    weight: np.ndarray
    bias: np.ndarray


@dataclass(frozen=True)
class BatchNorm:
    scale: np.ndarray
    offset: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True)
class AttentionShape:
    tokens: int
    heads: int
    head_size: int


@dataclass(frozen=True)
class Lstm:
    """An LSTM layer. The columns of its weights are the input, forget, cell and output gates, in that order."""

    steps: int
    input: Affine
    recurrent: np.ndarray


class Builder(Protocol[T]):
    """Computes on, or records operations on, values of the back end's type `T`."""

    def constant(self, array: np.ndarray) -> T: ...

    def add(self, x: T, y: T) -> T:
        """Adds `y`, which may broadcast to the shape of `x`."""

    def relu(self, x: T) -> T: ...

    def gelu(self, x: T) -> T:
        """The exact GELU, with the error function."""

    def softmax(self, x: T) -> T: ...

    def dense(self, x: T, weights: Affine) -> T: ...

    def layer_norm(self, x: T, weights: Affine) -> T: ...

    def embed(self, ids: T, table: np.ndarray) -> T: ...

    def attention(self, query: T, key: T, value: T, mask: T, shape: AttentionShape) -> T:
        """Multi-head attention on [batch, tokens, features]. The mask is [batch, tokens], with 0 for padding."""

    def conv2d(self, x: T, filters: np.ndarray, stride: int) -> T:
        """Convolves with square HWIO filters of odd size, after padding each side by half of that size."""

    def batch_norm(self, x: T, weights: BatchNorm) -> T: ...

    def max_pool(self, x: T) -> T:
        """Pools 3x3 windows with stride 2 and padding 1. The padding may be zeros, so `x` must not be negative."""

    def global_average_pool(self, x: T) -> T: ...

    def lstm(self, x: T, hidden: T, cell: T, weights: Lstm) -> T:
        """Gives the hidden state after each step of `x`, which is [steps, batch, features]."""
