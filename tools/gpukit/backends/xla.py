"""The JAX back end, which compiles a whole model with `jit`."""

from __future__ import annotations

import math
from collections.abc import Callable

import jax
import numpy as np
from jax import Array, lax
from jax import numpy as jnp

from ..builder import MASKED_SCORE, NORM_EPSILON, Affine, AttentionShape, BatchNorm, Lstm
from ..workloads import Model
from .peer import Call


def _precision(tf32: bool) -> lax.Precision:
    """On a GPU that has TF32, JAX's default precision uses it."""
    return lax.Precision.DEFAULT if tf32 else lax.Precision.HIGHEST


class JaxBuilder:
    def __init__(self, find_weight: Callable[[np.ndarray], Array], tf32: bool) -> None:
        self._find_weight = find_weight
        self._precision = _precision(tf32)

    def constant(self, array: np.ndarray) -> Array:
        return self._find_weight(array)

    def add(self, x: Array, y: Array) -> Array:
        return x + y

    def relu(self, x: Array) -> Array:
        return jax.nn.relu(x)

    def gelu(self, x: Array) -> Array:
        return jax.nn.gelu(x, approximate=False)

    def softmax(self, x: Array) -> Array:
        return jax.nn.softmax(x)

    def dense(self, x: Array, weights: Affine) -> Array:
        return jnp.matmul(x, self.constant(weights.weight), precision=self._precision) + self.constant(weights.bias)

    def layer_norm(self, x: Array, weights: Affine) -> Array:
        normalized = (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + NORM_EPSILON)
        return normalized * self.constant(weights.weight) + self.constant(weights.bias)

    def embed(self, ids: Array, table: np.ndarray) -> Array:
        return self.constant(table)[ids]

    def attention(self, query: Array, key: Array, value: Array, mask: Array, shape: AttentionShape) -> Array:
        queries, keys, values = (x.reshape(-1, shape.tokens, shape.heads, shape.head_size) for x in (query, key, value))
        scores = jnp.einsum("bqhd,bkhd->bhqk", queries, keys, precision=self._precision) / math.sqrt(shape.head_size)
        probabilities = jax.nn.softmax(scores + (1.0 - mask[:, None, None, :]) * MASKED_SCORE)
        return jnp.einsum("bhqk,bkhd->bqhd", probabilities, values, precision=self._precision).reshape(query.shape)

    def conv2d(self, x: Array, filters: np.ndarray, stride: int) -> Array:
        margin = len(filters) // 2
        return lax.conv_general_dilated(
            x,
            self.constant(filters),
            window_strides=(stride, stride),
            padding=[(margin, margin)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            precision=self._precision,
        )

    def batch_norm(self, x: Array, weights: BatchNorm) -> Array:
        factor = self.constant(weights.scale) * lax.rsqrt(self.constant(weights.variance) + NORM_EPSILON)
        return (x - self.constant(weights.mean)) * factor + self.constant(weights.offset)

    def max_pool(self, x: Array) -> Array:
        return lax.reduce_window(x, -math.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)])

    def global_average_pool(self, x: Array) -> Array:
        return x.mean((1, 2))

    def lstm(self, x: Array, hidden: Array, cell: Array, weights: Lstm) -> Array:
        recurrent = self.constant(weights.recurrent)

        def step(state: tuple[Array, Array], projected: Array) -> tuple[tuple[Array, Array], Array]:
            hidden, cell = state
            gates = projected + jnp.matmul(hidden, recurrent, precision=self._precision)
            input_gate, forget_gate, candidate, output_gate = jnp.split(gates, 4, axis=-1)
            cell = jax.nn.sigmoid(forget_gate) * cell + jax.nn.sigmoid(input_gate) * jnp.tanh(candidate)
            hidden = jax.nn.sigmoid(output_gate) * jnp.tanh(cell)
            return (hidden, cell), hidden

        return lax.scan(step, (hidden, cell), self.dense(x, weights.input))[1]


class JaxModel:
    """The weights are arguments, as in Flax, because XLA is slow to compile a hundred megabytes of constants."""

    def __init__(self, model: Model, inputs: list[np.ndarray], tf32: bool) -> None:
        weights: dict[int, np.ndarray] = {}

        def collect(array: np.ndarray) -> Array:
            weights[id(array)] = array
            return jnp.zeros(array.shape, array.dtype)

        def forward(weight_arguments: list[Array], input_arguments: list[Array]) -> Array:
            by_identity = dict(zip(weights, weight_arguments, strict=True))
            return model.forward(JaxBuilder(lambda array: by_identity[id(array)], tf32), *input_arguments)

        jax.eval_shape(lambda *arguments: model.forward(JaxBuilder(collect, tf32), *arguments), *inputs)
        self._arguments = jax.device_put((list(weights.values()), inputs))
        self._compiled = jax.jit(forward).lower(*self._arguments).compile()

    def start(self, mode: str) -> Call:
        return lambda: self._compiled(*self._arguments).block_until_ready()

    def to_numpy(self, result: Array) -> np.ndarray:
        return np.asarray(result)


class JaxPeer:
    def __init__(self, on_gpu: bool) -> None:
        if not on_gpu:
            jax.config.update("jax_platforms", "cpu")
        device = jax.devices()[0]
        if on_gpu and device.platform != "gpu":
            raise RuntimeError("JAX finds no GPU: install jax[cuda12] or jax[cuda13]")
        self.description = f"JAX {jax.__version__} on {device.device_kind if on_gpu else 'the CPU'}"
        self.modes = ["jit"]

    def prepare(self, model: Model, inputs: list[np.ndarray], tf32: bool) -> JaxModel:
        return JaxModel(model, inputs, tf32)

    def start_copy(self, elements: int) -> Call:
        source = jax.random.normal(jax.random.key(0), [elements])
        # XLA would drop a plain copy.
        negate = jax.jit(jnp.negative)
        return lambda: negate(source).block_until_ready()

    def start_matmul(self, side: int, tf32: bool) -> Call:
        matrix = jax.random.normal(jax.random.key(0), [side, side])
        multiply = jax.jit(lambda x: jnp.matmul(x, x.T, precision=_precision(tf32)))
        return lambda: multiply(matrix).block_until_ready()
