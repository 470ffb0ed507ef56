"""The back end for chainrt: each layer becomes the ops that TensorFlow exports for it, and each weight a constant."""

from __future__ import annotations

import math

import numpy as np

from ..builder import MASKED_SCORE, NORM_EPSILON, Affine, AttentionShape, BatchNorm, Lstm
from ..dialect import TENSOR, Attribute, Function, Operand, Type, Value

ANY_SHAPE = -1


class TextBuilder(Function):
    def add(self, x: Value, y: Value) -> Value:
        return self.op("AddV2", x, y)

    def relu(self, x: Value) -> Value:
        return self.op("Relu", x)

    def gelu(self, x: Value) -> Value:
        erf = self.op("Erf", self.op("RealDiv", x, math.sqrt(2)))
        return self.op("Mul", self.op("Mul", x, 0.5), self.op("AddV2", erf, 1.0))

    def softmax(self, x: Value) -> Value:
        return self.op("Softmax", x)

    def cast(self, x: Value, dtype: str) -> Value:
        return self.op("Cast", x, SrcT=Type(x.dtype), DstT=Type(dtype))

    def dense(self, x: Value, weights: Affine) -> Value:
        return self.op("BiasAdd", self.op("BatchMatMulV2", x, weights.weight), weights.bias)

    def layer_norm(self, x: Value, weights: Affine) -> Value:
        mean = self.op("Mean", x, [-1], keep_dims=True)
        variance = self.op("Mean", self.op("SquaredDifference", x, mean), [-1], keep_dims=True)
        inverse_deviation = self.op("Rsqrt", self.op("AddV2", variance, NORM_EPSILON))
        normalized = self.op("Mul", self.op("Sub", x, mean), inverse_deviation)
        return self.op("AddV2", self.op("Mul", normalized, weights.weight), weights.bias)

    def embed(self, ids: Value, table: np.ndarray) -> Value:
        return self.op("GatherV2", self.constant(table), ids, 0, Tparams=Type("f32"))

    def attention(self, query: Value, key: Value, value: Value, mask: Value, shape: AttentionShape) -> Value:
        def split_heads(x: Value) -> Value:
            split = self.op("Reshape", x, [-1, shape.tokens, shape.heads, shape.head_size])
            return self.op("Transpose", split, [0, 2, 1, 3])

        is_kept = self.op("Reshape", self.cast(mask, query.dtype), [-1, 1, 1, shape.tokens])
        penalty = self.op("Mul", self.op("Sub", is_kept, 1.0), -MASKED_SCORE)
        scores = self.op("BatchMatMulV2", split_heads(query), split_heads(key), adj_y=True)
        probabilities = self.softmax(self.add(self.op("RealDiv", scores, math.sqrt(shape.head_size)), penalty))
        attended = self.op("Transpose", self.op("BatchMatMulV2", probabilities, split_heads(value)), [0, 2, 1, 3])
        return self.op("Reshape", attended, [-1, shape.tokens, shape.heads * shape.head_size])

    def conv2d(self, x: Value, filters: np.ndarray, stride: int) -> Value:
        strides = [1, stride, stride, 1]
        margin = len(filters) // 2
        if stride == 1 or margin == 0:
            return self.op("Conv2D", x, filters, strides=strides, padding="SAME")
        # With a stride, SAME would pad one side more than the other.
        return self.op("Conv2D", self._pad_images(x, margin), filters, strides=strides, padding="VALID")

    def batch_norm(self, x: Value, weights: BatchNorm) -> Value:
        # The statistics stay f32 whatever the dtype of the images.
        statistics = map(self.constant, (weights.scale, weights.offset, weights.mean, weights.variance))
        attributes: dict[str, Attribute] = {"U": Type("f32"), "epsilon": NORM_EPSILON, "is_training": False}
        return self.op_results("FusedBatchNormV3", 6, [x, *statistics], attributes)[0]

    def max_pool(self, x: Value) -> Value:
        return self.op("MaxPool", self._pad_images(x, 1), ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding="VALID")

    def global_average_pool(self, x: Value) -> Value:
        return self.op("Mean", x, [1, 2])

    def lstm(self, x: Value, hidden: Value, cell: Value, weights: Lstm) -> Value:
        """A `tfrt.while` that reads one tensor list and fills another, as Keras's loop does."""
        element = Type(x.dtype)
        first_step = self.constant(np.array(0, np.int32))
        inputs = self.op("TensorListFromTensor", x, ANY_SHAPE, element_dtype=element)
        any_shape = self.constant(np.array(ANY_SHAPE, np.int32))
        outputs = self.op("TensorListReserve", any_shape, weights.steps, element_dtype=element)
        carried = [first_step, inputs, outputs, hidden, cell]
        types = ", ".join([TENSOR] * len(carried))
        [condition] = self.define("tfrt.constant.i1 true")
        call = f"@{self._define_lstm_step(weights, x.dtype)}({', '.join(value.name for value in carried)})"
        final = self.define(f"tfrt.while {condition} {call} : ({types}) -> ({types})", len(carried))
        return self.op("TensorListStack", Value(final[2], x.dtype), ANY_SHAPE, element_dtype=element)

    def _define_lstm_step(self, weights: Lstm, dtype: str) -> str:
        body = TextBuilder(self.module)
        step = Value("%step", "i32")
        inputs, outputs, hidden, cell = (Value(name, dtype) for name in ("%inputs", "%outputs", "%hidden", "%cell"))
        parameters = ", ".join(f"{value.name}: {TENSOR}" for value in (step, inputs, outputs, hidden, cell))

        x = body.op("TensorListGetItem", inputs, step, ANY_SHAPE, element_dtype=Type(dtype))
        products = body.add(body.op("MatMul", x, weights.input.weight), body.op("MatMul", hidden, weights.recurrent))
        split: list[Operand] = [1, body.op("BiasAdd", products, weights.input.bias)]
        input_gate, forget_gate, candidate, output_gate = body.op_results("Split", 4, split, {"num_split": 4})
        kept = body.op("Mul", body.op("Sigmoid", forget_gate), cell)
        cell = body.add(kept, body.op("Mul", body.op("Sigmoid", input_gate), body.op("Tanh", candidate)))
        hidden = body.op("Mul", body.op("Sigmoid", output_gate), body.op("Tanh", cell))
        outputs = body.op("TensorListSetItem", outputs, step, hidden, element_dtype=Type(dtype))
        step = body.op("AddV2", step, 1)
        [goes_on] = body.define(f"tfrt_fallback_async.predicate {body.op('Less', step, weights.steps).name}")

        name = f"lstm_step_{next(self.module.numbers)}"
        returned = [value.name for value in (step, inputs, outputs, hidden, cell)]
        types = [TENSOR] * len(returned) + ["i1"]
        body.finish(f"private @{name}({parameters}) -> ({', '.join(types)})", [*returned, goes_on], types)
        return name

    def _pad_images(self, x: Value, margin: int) -> Value:
        return self.op("Pad", x, [[0, 0], [margin, margin], [margin, margin], [0, 0]])
