"""Other versions and gradients of convolution, pooling and normalization, and the forms that TensorFlow's CPU kernels
refuse. For those it answers an equivalent question: with the channels last, and with zeros between a filter's taps.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tensorflow as tf

from ..case import EXACT, F32, F64, FLOATS, HALVES, I32, U8, Case, Results, Shape, Tol, f32, i32, invalid, op, summed
from .matmul import weights
from .nn import ONES, Window, batch_norm, channels, pool_attrs, window

op("FusedBatchNorm", [F32])(batch_norm)
op("FusedBatchNormV2", (F32, *HALVES))(batch_norm)


@op("MaxPoolV2", (*FLOATS, I32, U8), EXACT)
def max_pool_v2(c: Case) -> Results:
    w, depth = window(c), channels(c)
    if c.chance(0.15):
        across = [1, 1, 1, c.pick(2, 3)]
        return c.op(c.data(w.input(depth * across[3])), c.meta(across, I32), c.meta(across, I32), padding="VALID")
    ksize, strides = c.meta([1, *w.kernel, 1], I32), c.meta(w.attrs["strides"], I32)
    return c.op(c.data(w.input(depth)), ksize, strides, padding=w.attrs["padding"])


@op("FusedBatchNormGradV3-volumes", (F32, *HALVES))
def batch_norm_grad_of_volumes(c: Case) -> Results:
    size, depth, layout = [c.between(2, 4) for _ in range(4)], channels(c), c.pick("NDHWC", "NCDHW")
    shape = [*size, depth] if layout == "NDHWC" else [size[0], depth, *size[1:]]
    c.tol = Tol(abs=64, peak=32 + 4 * math.sqrt(math.prod(size)))
    attrs = {"epsilon": 1e-3, "data_format": layout, "is_training": True}
    x, scale, unused = c.argument(c.data(shape)), c.argument(c.data([depth], F32), "scale"), f32(0)
    forward = c.raw("FusedBatchNormV3", x, scale, c.data([depth], F32), unused, unused, **attrs)
    return [forward[0], *c.op(c.data(shape), x, scale, *forward[3:], **attrs)[:3]]


class Form:
    """A window in a layout, and the same window as TensorFlow's CPU kernels take it."""

    def __init__(self, c: Case, w: Window, channels_first: bool) -> None:
        self.c, self.w, self.rank = c, w, len(w.size) + 2
        self.order = [0, self.rank - 1, *range(1, self.rank - 1)] if channels_first else list(range(self.rank))
        self.taps = tuple(slice(None, None, step) for step in w.attrs.get("dilations", [1] * self.rank)[1:-1])
        self.reach = [(k - 1) * taps.step + 1 for k, taps in zip(w.kernel, self.taps, strict=True)]

    def axes(self, values: list[Any]) -> list[Any]:
        return [values[axis] for axis in self.order]

    def image(self, values: np.ndarray) -> tuple[Any, Any]:
        """Each operand is a pair: for the op under test, and for its stand-in."""
        return values.transpose(self.order), tf.constant(values)

    def sizes(self, shape: Shape) -> tuple[Any, Any]:
        return self.c.meta(self.axes(shape), I32), tf.constant(shape)

    def filter(self, *depths: int) -> tuple[Any, Any]:
        values, spread = self.c.terms([*self.w.kernel, *depths]), np.zeros([*self.reach, *depths], self.c.dtype)
        spread[self.taps] = values
        return weights(self.c, values), tf.constant(spread)

    def filter_sizes(self, *depths: int) -> tuple[Any, Any]:
        return self.c.meta([*self.w.kernel, *depths], I32), tf.constant([*self.reach, *depths])

    def op(self, *operands: tuple[Any, Any], **attrs: Any) -> tf.Tensor:
        own = {
            key: self.axes(value) if key in ("ksize", "strides", "dilations") else value for key, value in attrs.items()
        }
        if "explicit_paddings" in attrs:
            own["explicit_paddings"] = np.reshape(attrs["explicit_paddings"], [-1, 2])[self.order].ravel().tolist()
        own["data_format"] = "".join(self.axes(list("NHWC" if self.rank == 4 else "NDHWC")))
        result = self.c.op(*(pair[0] for pair in operands), **own)
        attrs.pop("dilations", None)
        plain = self.c.op(*(pair[1] for pair in operands), **attrs)
        is_filter = self.c.name.endswith("Filter")
        return self.c.answered_by(result, plain[self.taps] if is_filter else tf.transpose(plain, self.order))


def convolution(c: Case, refused: bool) -> Results:
    """Any convolution, or either of its gradients."""
    depthwise, rank = c.name.startswith("Depthwise"), 3 if c.name == "Conv3D" else 2
    w = window(c, rank, dilate=refused, explicit=rank == 2, one_stride=depthwise)
    is_dilated = max(w.attrs.get("dilations", ONES)) > 1
    form, depth = Form(c, w, refused and (not is_dilated or c.chance())), channels(c)
    filters = c.pick(1, 1, 2, 3) if depthwise else channels(c)
    source, gradient = (
        form.image(c.terms(s)) for s in (w.input(depth), w.output(filters * (depth if depthwise else 1)))
    )
    if c.name.endswith("Filter"):
        c.tol = summed(math.prod(w.output(1)))
        result = form.op(source, form.filter_sizes(depth, filters), gradient, **w.attrs)
        # Over an empty batch, TensorFlow's depthwise kernel returns memory that it never wrote.
        zeros = tf.zeros([*w.kernel, depth, filters], c.dtype)
        return c.answered_by(result, zeros) if depthwise and c.empty else result
    if c.name.endswith("Input"):
        c.tol = summed(math.prod(w.kernel) * filters)
        return form.op(form.sizes(w.input(depth)), form.filter(depth, filters), gradient, **w.attrs)
    c.tol = summed(math.prod(w.kernel) * (1 if depthwise else depth))
    if c.name != "_FusedConv2D":
        return form.op(source, form.filter(depth, filters), **w.attrs)
    bias, fused = c.terms([filters]), ["BiasAdd", *c.pick([], ["Relu"], ["Relu6"], ["Elu"], ["LeakyRelu"])]
    args = [bias], [tf.constant(bias)]
    return form.op(source, form.filter(depth, filters), args, ([], []), num_args=1, fused_ops=fused, **w.attrs)


def layouts(names: str) -> str:
    return " ".join(f"{name}-layouts" for name in names.split())


DEPTHWISE_GRADIENTS = "DepthwiseConv2dNativeBackpropInput DepthwiseConv2dNativeBackpropFilter"
CONVOLUTIONS = "Conv2D _FusedConv2D Conv3D DepthwiseConv2dNative Conv2DBackpropInput Conv2DBackpropFilter"

op(DEPTHWISE_GRADIENTS, FLOATS, weight=2)(lambda c: convolution(c, refused=False))
op(layouts(f"{CONVOLUTIONS} {DEPTHWISE_GRADIENTS}"), (F32, F64), weight=2)(lambda c: convolution(c, refused=True))


@op(layouts("MaxPool MaxPoolV2 MaxPool3D"), [F32], EXACT)
@op(layouts("AvgPool AvgPool3D"), [F32], Tol(rel=8, abs=8))
@op(layouts("AvgPoolGrad"), [F32], Tol(rel=8, abs=16))
@op(layouts("MaxPoolGrad"), (F32, I32), summed(16))
def pool_channels_first(c: Case) -> Results:
    w = window(c, 3 if c.name.endswith("3D") else 2, explicit=c.name in ("MaxPool", "MaxPoolGrad"))
    form, depth, attrs = Form(c, w, channels_first=True), channels(c), pool_attrs(w)
    source, gradient = form.image(c.data(w.input(depth))), form.image(c.data(w.output(depth)))
    if c.name == "MaxPoolV2":
        return form.op(source, form.sizes(attrs["ksize"]), form.sizes(attrs["strides"]), padding=attrs["padding"])
    if c.name == "AvgPoolGrad":
        return form.op(form.sizes(w.input(depth)), gradient, **attrs)
    if c.name == "MaxPoolGrad":  # which finds the maxima again, and reads only the shape of the forward result
        return form.op(source, form.image(np.zeros(w.output(depth), c.dtype)), gradient, **attrs)
    return form.op(source, **attrs)


SAME: dict[str, Any] = {"strides": ONES, "padding": "SAME"}

invalid(
    "FusedBatchNorm FusedBatchNormV2",
    scale=lambda c: c.op(f32(1, 2, 2, 3), f32(2), f32(3), f32(3), f32(3), is_training=False)[0],
    rank=lambda c: c.op(f32(2, 3), f32(3), f32(3), f32(3), f32(3))[0],
)
invalid(
    "MaxPoolV2",
    ksize=lambda c: c.op(f32(1, 2, 2, 1), i32([2, 2]), i32(ONES), padding="SAME"),
    batch=lambda c: c.op(f32(2, 2, 2, 1), i32([2, 1, 1, 1]), i32(ONES), padding="SAME"),
    window=lambda c: c.op(f32(1, 2, 2, 1), i32([1, 5, 5, 1]), i32(ONES), padding="VALID"),
)
invalid(
    "DepthwiseConv2dNativeBackpropInput",
    sizes=lambda c: c.op(i32([1, 4, 4, 1]), f32(2, 2, 1, 1), f32(1, 2, 2, 1), **SAME),
    depth=lambda c: c.op(i32([1, 2, 2, 2]), f32(1, 1, 3, 1), f32(1, 2, 2, 2), **SAME),
    only_space=lambda c: c.op(i32([2, 2]), f32(1, 1, 2, 1), f32(1, 2, 2, 2), **SAME),
)
invalid(
    "DepthwiseConv2dNativeBackpropFilter",
    sizes=lambda c: c.op(f32(1, 4, 4, 1), i32([2, 2, 1, 1]), f32(1, 2, 2, 1), **SAME),
    multiplier=lambda c: c.op(f32(1, 2, 2, 2), i32([1, 1, 2, 2]), f32(1, 2, 2, 2), **SAME),
)
