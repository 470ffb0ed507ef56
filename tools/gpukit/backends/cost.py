"""The back end for the roofline: it follows shapes, and counts the work that no implementation of a model can avoid.

That is the FLOPs of the matmuls and direct convolutions, and one pass over the inputs, the weights and the result.
Intermediate values count for nothing, since a fused kernel need not store them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..builder import Affine, AttentionShape, BatchNorm, Lstm
from ..workloads import Model

Shape = tuple[int, ...]
F32_BYTES = 4


@dataclass
class Cost:
    flops: int = 0
    bytes: int = 0

    @staticmethod
    def of(model: Model, inputs: list[np.ndarray]) -> Cost:
        cost = Cost()
        result = model.forward(cost, *map(cost.constant, inputs))
        cost.bytes += F32_BYTES * math.prod(result)
        return cost

    def constant(self, array: np.ndarray) -> Shape:
        self._read(array)
        return array.shape

    def add(self, x: Shape, y: Shape) -> Shape:
        return x

    def relu(self, x: Shape) -> Shape:
        return x

    def gelu(self, x: Shape) -> Shape:
        return x

    def softmax(self, x: Shape) -> Shape:
        return x

    def dense(self, x: Shape, weights: Affine) -> Shape:
        self._read(weights.bias)
        return self._multiply(x[:-1], weights.weight)

    def layer_norm(self, x: Shape, weights: Affine) -> Shape:
        self._read(weights.weight, weights.bias)
        return x

    def embed(self, ids: Shape, table: np.ndarray) -> Shape:
        self._read(table[: math.prod(ids)])
        return (*ids, table.shape[1])

    def attention(self, query: Shape, key: Shape, value: Shape, mask: Shape, shape: AttentionShape) -> Shape:
        self.flops += 4 * math.prod(query) * shape.tokens
        return query

    def conv2d(self, x: Shape, filters: np.ndarray, stride: int) -> Shape:
        return self._multiply(_strided(x, stride)[:-1], filters)

    def batch_norm(self, x: Shape, weights: BatchNorm) -> Shape:
        # Folded into the convolution before it, a batch norm leaves only a bias.
        self._read(weights.offset)
        return x

    def max_pool(self, x: Shape) -> Shape:
        return _strided(x, 2)

    def global_average_pool(self, x: Shape) -> Shape:
        return (x[0], x[-1])

    def lstm(self, x: Shape, hidden: Shape, cell: Shape, weights: Lstm) -> Shape:
        self.dense(x, weights.input)
        self._multiply(x[:-1], weights.recurrent)
        return (weights.steps, *hidden)

    def _read(self, *arrays: np.ndarray) -> None:
        self.bytes += sum(array.nbytes for array in arrays)

    def _multiply(self, rows: Shape, weights: np.ndarray) -> Shape:
        self._read(weights)
        self.flops += 2 * math.prod(rows) * weights.size
        return (*rows, weights.shape[-1])


def _strided(images: Shape, stride: int) -> Shape:
    batch, height, width, channels = images
    return (batch, math.ceil(height / stride), math.ceil(width / stride), channels)
