"""Runs a straight-line TensorFlow graph in JAX, so that a peer is timed on the same ops with the same weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
from jax import lax

from fixtures import emit

# Constants with more elements are passed to the compiled function, as a JAX program passes its weights.
LARGEST_LITERAL = 16


class Unsupported(Exception):
    """The graph has an op, or a form of one, that is not translated."""


def _require(condition: bool, op: tf.Operation, what: str) -> None:
    if not condition:
        raise Unsupported(f"{op.name}: {op.type} is translated to JAX only {what}")


_TRANSPOSES = {"MatMul": ("transpose_a", "transpose_b"), "BatchMatMulV2": ("adj_x", "adj_y")}


def _multiply(op: tf.Operation, *operands: Any) -> Any:
    flags = map(op.get_attr, _TRANSPOSES[op.type])
    return jnp.matmul(*(x.mT if flag else x for x, flag in zip(operands, flags, strict=True)))


def _convolve(op: tf.Operation, x: Any, kernel: Any) -> Any:
    if op.type == "DepthwiseConv2dNative":
        kernel = kernel.reshape(*kernel.shape[:2], 1, -1)
    padding = op.get_attr("padding").decode()
    if padding == "EXPLICIT":
        padding = np.reshape(op.get_attr("explicit_paddings"), (4, 2))[1:3].tolist()
    return lax.conv_general_dilated(
        x,
        kernel,
        op.get_attr("strides")[1:3],
        padding,
        rhs_dilation=op.get_attr("dilations")[1:3],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[3] // kernel.shape[2],
    )


def _pool(op: tf.Operation, x: Any) -> Any:
    window = op.get_attr("ksize"), op.get_attr("strides"), op.get_attr("padding").decode()
    if op.type == "MaxPool":
        return lax.reduce_window(x, -np.inf, lax.max, *window)
    _require(window[2] == "VALID", op, "without padding")
    return lax.reduce_window(x, 0.0, lax.add, *window) / math.prod(window[0])


def _normalize(op: tf.Operation, x: Any, scale: Any, offset: Any, mean: Any, variance: Any) -> Any:
    _require(not op.get_attr("is_training"), op, "for inference")
    return (x - mean) * (scale * lax.rsqrt(variance + op.get_attr("epsilon"))) + offset


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda op, x, axes: function(x, np.ravel(axes).tolist(), keepdims=op.get_attr("keep_dims"))


def _gather(op: tf.Operation, table: Any, indices: Any, axis: Any) -> Any:
    _require(op.get_attr("batch_dims") == 0, op, "without batch dimensions")
    return jnp.take(table, indices, int(axis))


def _slice(op: tf.Operation, x: Any, begin: Any, end: Any, strides: Any) -> Any:
    def item(axis: int) -> Any:
        def has(mask: str) -> bool:
            return bool(op.get_attr(f"{mask}_mask") >> axis & 1)

        if has("ellipsis") or has("new_axis"):
            return ... if has("ellipsis") else None
        if has("shrink_axis"):
            return begin[axis]
        return slice(None if has("begin") else begin[axis], None if has("end") else end[axis], strides[axis])

    return x[tuple(map(item, range(len(begin))))]


def _resize(op: tf.Operation, x: Any, size: Any) -> Any:
    _require(op.get_attr("half_pixel_centers"), op, "with half-pixel centers")
    return jax.image.resize(x, (x.shape[0], *size.tolist(), x.shape[3]), "bilinear", antialias=False)


def _cast(op: tf.Operation, x: Any) -> Any:
    return x.astype(op.get_attr("DstT").as_numpy_dtype)


def _squeeze(op: tf.Operation, x: Any) -> Any:
    return jnp.squeeze(x, op.get_attr("squeeze_dims") or None)


def _split(op: tf.Operation, axis: Any, x: Any) -> Any:
    return jnp.split(x, op.get_attr("num_split"), int(axis))


def _shape(op: tf.Operation, x: Any) -> Any:
    return np.array(x.shape, op.get_attr("out_type").as_numpy_dtype)


_WITHOUT_ATTRIBUTES: dict[str, Callable[..., Any]] = {
    "AddV2": jnp.add, "BiasAdd": jnp.add, "Sub": jnp.subtract, "Mul": jnp.multiply, "RealDiv": jnp.divide,
    "Maximum": jnp.maximum, "Pow": jnp.power, "SquaredDifference": lambda x, y: jnp.square(x - y),
    "Neg": jnp.negative, "Square": jnp.square, "Sqrt": jnp.sqrt, "Rsqrt": lax.rsqrt, "Erf": lax.erf, "Erfc": lax.erfc,
    "Tanh": jnp.tanh, "Sigmoid": jax.nn.sigmoid, "Relu": jax.nn.relu, "Relu6": jax.nn.relu6, "Softmax": jax.nn.softmax,
    "Identity": lambda x: x, "StopGradient": lambda x: x, "Pad": jnp.pad,
    "Reshape": lambda x, shape: jnp.reshape(x, shape.tolist()),
    "Transpose": lambda x, order: jnp.transpose(x, order.tolist()),
    "Tile": lambda x, counts: jnp.tile(x, counts.tolist()),
    "ExpandDims": lambda x, axis: jnp.expand_dims(x, axis.item()),
    "ConcatV2": lambda *operands: jnp.concatenate(operands[:-1], int(operands[-1])),
}  # fmt: skip

_WITH_ATTRIBUTES: dict[str, Callable[..., Any]] = {
    "MatMul": _multiply, "BatchMatMulV2": _multiply,
    "Conv2D": _convolve, "DepthwiseConv2dNative": _convolve, "MaxPool": _pool, "AvgPool": _pool,
    "FusedBatchNormV3": _normalize, "Mean": _reduction(jnp.mean), "Sum": _reduction(jnp.sum),
    "GatherV2": _gather, "StridedSlice": _slice, "ResizeBilinear": _resize,
    "Cast": _cast, "Squeeze": _squeeze, "Split": _split, "Shape": _shape,
}  # fmt: skip


def _fold(op: tf.Operation, operands: Sequence[Any]) -> list[Any]:
    """TensorFlow itself computes what depends on shapes and literals alone."""
    with tf.Graph().as_default() as graph:
        inputs = [tf.constant(operand) for operand in operands]
        copy = graph.create_op(op.type, inputs, [output.dtype for output in op.outputs], attrs=op.node_def.attr)
        with tf.compat.v1.Session() as session:
            return list(map(np.asarray, session.run(copy.outputs)))


def _apply(op: tf.Operation, operands: Sequence[Any]) -> list[Any]:
    if op.type == "Const":
        return [_constant(op)]
    if all(isinstance(operand, np.ndarray) for operand in operands):
        return _fold(op, operands)
    _require("data_format" not in op.node_def.attr or op.get_attr("data_format") == b"NHWC", op, "in NHWC")
    if op.type in _WITHOUT_ATTRIBUTES:
        return [_WITHOUT_ATTRIBUTES[op.type](*operands)]
    if op.type not in _WITH_ATTRIBUTES:
        raise Unsupported(f"{op.name}: {op.type} has no translation to JAX")
    results = _WITH_ATTRIBUTES[op.type](op, *operands)
    return list(results) if isinstance(results, list | tuple) else [results]


def _constant(op: tf.Operation) -> np.ndarray:
    return tf.make_ndarray(op.get_attr("value"))


def _flops(op: tf.Operation, operands: Sequence[Any], result: Any) -> int:
    """Of products and direct convolutions. The rest is small beside them, or bound by memory."""
    if op.type in _TRANSPOSES:
        return 2 * result.size * operands[0].shape[-2 if op.get_attr(_TRANSPOSES[op.type][0]) else -1]
    if op.type in ("Conv2D", "DepthwiseConv2dNative"):
        return 2 * result.size * operands[1].size // result.shape[-1]
    return 0


class Compiled:
    """A graph, compiled by XLA for some inputs. They and the weights stay on JAX's default device."""

    def __init__(self, inputs: dict[str, tf.Tensor], outputs: dict[str, tf.Tensor], arrays: dict[str, np.ndarray]):
        self._ops = emit.needed(list(inputs.values()), list(outputs.values()), ())
        self._outputs = outputs
        constants = {op.outputs[0]: _constant(op) for op in self._ops if op.type == "Const"}
        given = {tensor: x for tensor, x in constants.items() if x.dtype == np.float32 and x.size > LARGEST_LITERAL}
        given |= {inputs[name]: array for name, array in arrays.items()}
        self._given = jax.device_put({tensor.name: array for tensor, array in given.items()})
        self.flops = 0
        # chainrt does not use TF32.
        with jax.default_matmul_precision("highest"):
            self._run = jax.jit(self._trace).lower(self._given).compile()
        # What must cross the memory bus at least once. Only a part of a table does.
        whole = [x for tensor, x in given.items() if not all(_is_table_of(op, tensor) for op in tensor.consumers())]
        self.bytes = sum(array.nbytes for array in [*whole, *self().values()])

    def __call__(self) -> dict[str, Any]:
        return jax.block_until_ready(self._run(self._given))

    def _trace(self, given: dict[str, Any]) -> dict[str, Any]:
        values = dict(given)
        # An assertion is ordered before the outputs, but no value of theirs comes from it.
        wanted = {tensor.op for tensor in self._outputs.values()}
        for op in reversed(self._ops):
            wanted |= {tensor.op for tensor in op.inputs} if op in wanted else set()
        for op in self._ops:
            if op in wanted and op.outputs[0].name not in values:
                operands = [values[tensor.name] for tensor in op.inputs]
                results = _apply(op, operands)
                values |= {tensor.name: result for tensor, result in zip(op.outputs, results, strict=False)}
                self.flops += _flops(op, operands, results[0])
        return {name: values[tensor.name] for name, tensor in self._outputs.items()}


def _is_table_of(op: tf.Operation, tensor: tf.Tensor) -> bool:
    if op.type == "Identity":
        return all(_is_table_of(user, op.outputs[0]) for user in op.outputs[0].consumers())
    return op.type == "GatherV2" and op.inputs[0] is tensor
