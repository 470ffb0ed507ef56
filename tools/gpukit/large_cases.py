"""Cases that are too large to store, and reach what small ones cannot: every tile shape, split sums, grid-stride loops,
and cuBLASLt on odd sizes and addresses. Each size is given in full and for a rehearsal.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .agreement import TOLERANCES
from .backends.text import ANY_SHAPE, TextBuilder
from .builder import AttentionShape
from .dialect import Attribute, Module, Type, Value, convert
from .draw import Draw
from .program import Source, parameter
from .settings import Settings

UNIT_STRIDES = [1, 1, 1, 1]


class Case(TextBuilder):
    """A function that is being written, with the inputs that have been drawn for it."""

    def __init__(self, draw: Draw, settings: Settings, dtype: str) -> None:
        super().__init__(Module())
        self.draw = draw
        self.size = settings.size
        self.dtype = dtype
        self.inputs: list[tuple[np.ndarray, np.ndarray]] = []

    def input(self, *shape: int, mean: float = 0.0) -> Value:
        return self._parameter(lambda: convert(self.draw.normal(shape, mean), self.dtype))

    def integers(self, *shape: int, below: int) -> Value:
        return self._parameter(lambda: self.draw.integers(shape, 0, below))

    def sorted_integers(self, count: int, below: int) -> Value:
        return self._parameter(lambda: np.sort(self.draw.integers([count], 0, below)))

    def misaligned_input(self, rows: int, columns: int) -> Value:
        """A matrix that starts one element into its buffer."""
        elements = rows * columns
        return self.op("Reshape", self.op("Slice", self.input(elements + 1), [1], [elements]), [rows, columns])

    def _parameter(self, draw_array: Callable[[], np.ndarray]) -> Value:
        self.inputs.append((draw_array(), draw_array()))
        return parameter(len(self.inputs) - 1, self.inputs[-1][0])


Writer = Callable[[Case], Value]


@dataclass(frozen=True)
class LargeCase:
    name: str
    write: Writer
    dtype: str
    is_exact: bool
    has_products: bool

    def source(self, settings: Settings) -> Source:
        case = Case(Draw(settings.seed, self.name), settings, self.dtype)
        result = self.write(case)
        tolerance = 0.0 if self.is_exact else TOLERANCES[self.dtype]
        return Source(case, case.inputs, result, tolerance, self.has_products and self.dtype == "f32")


LARGE_CASES: dict[str, LargeCase] = {}


def large(dtypes: str, exact: bool = False, products: bool = False) -> Callable[[Writer], Writer]:
    """Registers a case in each of the space-separated dtypes."""

    def register(write: Writer) -> Writer:
        for dtype in dtypes.split():
            name = f"{write.__name__} {dtype}"
            LARGE_CASES[name] = LargeCase(name, write, dtype, exact, products)
        return write

    return register


@large("f32 f16 bf16", products=True)
def matmul_odd(c: Case) -> Value:
    rows, depth, columns = c.size((1021, 1531, 773), (21, 31, 13))
    return c.op("MatMul", c.input(depth, rows), c.input(columns, depth), transpose_a=True, transpose_b=True)


@large("f32 f16", products=True)
def matmul_misaligned(c: Case) -> Value:
    """The sizes alone would allow aligned vector loads."""
    side = c.size(512, 16)
    return c.op("MatMul", c.misaligned_input(side, side), c.misaligned_input(side, side))


@large("f32", products=True)
def matmul_one_row(c: Case) -> Value:
    depth, columns = c.size((4099, 1001), (99, 11))
    return c.relu(c.dense(c.input(1, depth), c.draw.dense(depth, columns)))


@large("f32 bf16", products=True)
def batch_matmul_stride_0(c: Case) -> Value:
    """One left operand serves the whole batch, and the odd sizes misalign every other matrix."""
    batch, rows, depth, columns = c.size((37, 129, 255, 67), (3, 9, 15, 7))
    return c.op("BatchMatMulV2", c.input(1, rows, depth), c.input(batch, depth, columns))


@large("f32", products=True)
def batch_matmul_crossed(c: Case) -> Value:
    """Each operand broadcasts along a batch axis of the other."""
    rows, depth, columns = c.size((65, 127, 33), (5, 7, 3))
    return c.op("BatchMatMulV2", c.input(7, 1, rows, depth), c.input(1, 5, columns, depth), adj_y=True)


@large("f32", products=True)
def einsum_interleaved(c: Case) -> Value:
    batch, tokens, heads, size = c.size((3, 197, 12, 65), (2, 7, 3, 5))
    probabilities = c.input(batch, heads, tokens, tokens)
    return c.op("Einsum", probabilities, c.input(batch, tokens, heads, size), equation="bhqk,bkhd->bqhd", N=2)


@large("f32 f16", products=True)
def dense_residual_gelu(c: Case) -> Value:
    rows, depth, columns = c.size((1023, 384, 1535), (9, 24, 35))
    return c.gelu(c.add(c.dense(c.input(rows, depth), c.draw.dense(depth, columns)), c.input(rows, columns)))


def _residual_block(c: Case, images: tuple[int, int, int, int], filter_size: int) -> Value:
    channels = images[-1]
    x = c.input(*images)
    convolved = c.conv2d(x, c.draw.weights(filter_size, filter_size, channels, channels), stride=1)
    return c.relu(c.add(c.batch_norm(convolved, c.draw.batch_norm(channels)), x))


@large("f32 f16 bf16", products=True)
def conv_norm_residual_relu(c: Case) -> Value:
    """There are enough pixels to give every multiprocessor several of the largest tiles."""
    return _residual_block(c, c.size((16, 55, 57, 128), (2, 5, 7, 16)), filter_size=3)


@large("f32", products=True)
def conv_few_pixels(c: Case) -> Value:
    """So few pixels fill a GPU only if the sum over the channels is split."""
    return _residual_block(c, c.size((1, 7, 7, 512), (1, 3, 3, 64)), filter_size=3)


@large("f32", products=True)
def conv_pointwise(c: Case) -> Value:
    return _residual_block(c, c.size((5, 27, 29, 257), (2, 3, 5, 9)), filter_size=1)


@large("f32 f16", products=True)
def conv_strided_odd(c: Case) -> Value:
    batch, height, width, outputs = c.size((3, 225, 223, 67), (1, 15, 13, 7))
    return c.conv2d(c.input(batch, height, width, 3), c.draw.weights(7, 7, 3, outputs), stride=2)


@large("f32", products=True)
def conv_dilated(c: Case) -> Value:
    """The filters are an input, so they cannot be packed beforehand."""
    side, inputs, outputs = c.size((65, 37, 131), (9, 5, 3))
    x = c.input(2, side, side, inputs)
    filters = c.input(3, 5, inputs, outputs)
    return c.op("Conv2D", x, filters, strides=UNIT_STRIDES, dilations=[1, 3, 2, 1], padding="SAME")


def _grouped_conv(c: Case, filter_size: int) -> Value:
    side, groups, inputs, outputs = c.size((29, 8, 13, 19), (5, 2, 3, 5))
    filters = c.draw.weights(filter_size, filter_size, inputs, groups * outputs)
    return c.conv2d(c.input(3, side, side, groups * inputs), filters, stride=1)


@large("f32 f16", products=True)
def conv_grouped(c: Case) -> Value:
    return _grouped_conv(c, filter_size=3)


@large("f32 bf16", products=True)
def conv_grouped_pointwise(c: Case) -> Value:
    return _grouped_conv(c, filter_size=1)


@large("f32 f16")
def depthwise_relu6(c: Case) -> Value:
    side, channels = c.size((113, 99), (9, 7))
    x = c.input(4, side, side, channels)
    filters = c.draw.normal([3, 3, channels, 2])
    return c.op("Relu6", c.op("DepthwiseConv2dNative", x, filters, strides=[1, 2, 2, 1], padding="SAME"))


@large("f32")
def pooling(c: Case) -> Value:
    pooled = c.max_pool(c.input(*c.size((4, 113, 111, 67), (1, 9, 7, 3))))
    return c.op("AvgPool", pooled, ksize=[1, 3, 2, 1], strides=UNIT_STRIDES, padding="SAME")


@large("f32")
def sum_of_all(c: Case) -> Value:
    # The terms have a mean of 1, so that the sum is no accident of cancellation.
    return c.op("Sum", c.input(c.size(8_388_617, 5003), mean=1.0), [0])


@large("f32 f16")
def mean_of_long_rows(c: Case) -> Value:
    return c.op("Mean", c.input(5, c.size(1_000_003, 4099), mean=1.0), [1])


@large("f32 bf16")
def sum_of_long_columns(c: Case) -> Value:
    return c.op("Sum", c.input(3, c.size(50_021, 301), 33), [1])


@large("f32", exact=True)
def argmax_of_long_rows(c: Case) -> Value:
    return c.op("ArgMax", c.input(7, c.size(500_009, 1009)), 1)


@large("f32")
def cumsum(c: Case) -> Value:
    return c.op("Cumsum", c.input(*c.size((67, 5003), (3, 301)), mean=1.0), 1)


@large("f32 f16")
def residual_layer_norm(c: Case) -> Value:
    rows, features = c.size((2049, 769), (5, 69))
    return c.layer_norm(c.add(c.input(rows, features), c.input(rows, features)), c.draw.layer_norm(features))


@large("f32 bf16")
def masked_softmax(c: Case) -> Value:
    rows, columns = c.size((4099, 197), (9, 37))
    mask = c.cast(c.integers(columns, below=2), c.dtype)
    return c.softmax(c.add(c.op("Mul", c.input(rows, columns), 0.5), c.op("Mul", mask, -1e4)))


@large("f32")
def softmax_of_long_rows(c: Case) -> Value:
    return c.softmax(c.input(3, c.size(50_257, 4099)))


@large("f32", products=True)
def attention_odd(c: Case) -> Value:
    shape = c.size(AttentionShape(tokens=197, heads=6, head_size=40), AttentionShape(19, 2, 5))
    query, key, value = (c.input(3, shape.tokens, shape.heads * shape.head_size) for _ in range(3))
    return c.attention(query, key, value, c.integers(3, shape.tokens, below=2), shape)


@large("f32 f16")
def gelu_misaligned(c: Case) -> Value:
    rows, columns = c.size((2048, 1024), (8, 32))
    return c.gelu(c.add(c.misaligned_input(rows, columns), c.input(columns)))


@large("f32 bf16", exact=True)
def broadcast(c: Case) -> Value:
    outer, middle, inner = c.size((131, 127, 129), (5, 3, 7))
    return c.op("Maximum", c.op("Mul", c.input(outer, 1, inner), c.input(middle, 1)), c.input(outer, middle, 1))


@large("f32", exact=True)
def casts_to_halves(c: Case) -> Value:
    """The conversions that a GPU does in hardware are the ones that the test double cannot run."""
    x = c.input(c.size(2_000_003, 1003))
    return c.op("Sub", c.cast(c.cast(x, "f16"), "f32"), c.cast(c.cast(x, "bf16"), "f32"))


@large("f32 f16", exact=True)
def transpose_pad_concat(c: Case) -> Value:
    outer, middle, inner = c.size((67, 129, 131), (3, 5, 33))
    padded = c.op("Pad", c.op("Transpose", c.input(outer, middle, inner), [2, 0, 1]), [[0, 0], [1, 2], [0, 0]])
    return c.op("ConcatV2", padded, c.input(inner, outer + 3, 3), 2, N=2)


@large("f16", exact=True)
def gather_rows(c: Case) -> Value:
    rows, columns, picks = c.size((30_011, 129, 16_411), (31, 9, 41))
    return c.op("GatherV2", c.input(rows, columns), c.integers(picks, below=rows), 0, Tparams=Type(c.dtype))


@large("f32", exact=True)
def gather_nd(c: Case) -> Value:
    side, columns, picks = c.size((257, 67, 40_009), (7, 5, 41))
    return c.op("GatherNd", c.input(side, side, columns), c.integers(picks, 2, below=side), Tparams=Type(c.dtype))


@large("f32", exact=True)
def mirror_pad(c: Case) -> Value:
    x = c.input(*c.size((3, 257, 255, 13), (2, 5, 7, 3)))
    reflected = c.op("MirrorPad", x, [[0, 0], [4, 3], [2, 4], [0, 0]], mode="REFLECT")
    return c.op("MirrorPad", reflected, [[1, 0], [0, 2], [0, 0], [3, 1]], mode="SYMMETRIC")


@large("f32", exact=True)
def band_part(c: Case) -> Value:
    batch, rows, columns, below = c.size((13, 515, 387, 101), (2, 9, 7, 2))
    return c.op("MatrixBandPart", c.input(batch, rows, columns), below, 1)


@large("f32")
def range_of_drawn_length(c: Case) -> Value:
    """The start is an input, so a call with other inputs may have a result of another length."""
    return c.op("Range", c.input(), c.size(4096.0, 4.0), c.size(2.0**-9, 2.0**-7), Tidx=Type(c.dtype))


@large("f32", exact=True)
def where(c: Case) -> Value:
    """The data decide the shape of the result, which no graph can have recorded."""
    is_large = c.op("Greater", c.input(*c.size((67, 129, 257), (3, 19, 37))), 0.5)
    return c.op("Where", is_large, T=Type("i1"))


def _top_k(c: Case, x: Value) -> list[Value]:
    return c.op_results("TopKV2", 2, [x, c.size(101, 5)], {"sorted": True})


@large("f32", exact=True)
def top_k_values(c: Case) -> Value:
    return _top_k(c, c.input(*c.size((33, 50_257), (3, 1009))))[0]


@large("f32", exact=True)
def top_k_indices(c: Case) -> Value:
    """Each value occurs many times in a row, and among equal ones the lowest index must come first."""
    rows, columns, distinct = c.size((515, 4099, 200), (3, 301, 20))
    return _top_k(c, c.cast(c.integers(rows, columns, below=distinct), c.dtype))[1]


@large("f32")
def segment_sum(c: Case) -> Value:
    rows, columns, segments = c.size((50_021, 65, 301), (301, 5, 7))
    return c.op("SegmentSum", c.input(rows, columns), c.sorted_integers(rows, below=segments))


@large("f32")
def unsorted_segment_sum(c: Case) -> Value:
    """The last segment is empty."""
    rows, columns, segments = c.size((50_021, 65, 301), (301, 5, 7))
    return c.op("UnsortedSegmentSum", c.input(rows, columns), c.integers(rows, below=segments - 1), segments)


def _transposed_conv(c: Case, filter_size: int, padding: str) -> Value:
    batch, side, inputs, outputs = c.size((3, 57, 131, 67), (1, 4, 5, 3))
    result_side = 2 * side if padding == "SAME" else 2 * (side - 1) + filter_size
    filters = c.draw.normal([filter_size, filter_size, outputs, inputs], deviation=inputs**-0.5)
    attributes: dict[str, Attribute] = {"strides": [1, 2, 2, 1], "padding": padding}
    sizes = [batch, result_side, result_side, outputs]
    return c.op_results("Conv2DBackpropInput", 1, [sizes, filters, c.input(batch, side, side, inputs)], attributes)[0]


@large("f32", products=True)
def conv_transposed(c: Case) -> Value:
    """The windows overlap, so the pixels of the result have different numbers of terms."""
    return _transposed_conv(c, filter_size=3, padding="SAME")


@large("f32", products=True)
def conv_transposed_tiling(c: Case) -> Value:
    """The windows tile the result, as in U-Net."""
    return _transposed_conv(c, filter_size=2, padding="VALID")


@large("f32", exact=True)
def tensor_list(c: Case) -> Value:
    """The odd size of the items misaligns most of them."""
    items, rows, columns = c.size((33, 129, 257), (4, 3, 5))
    element = Type(c.dtype)
    unstacked = c.op("TensorListFromTensor", c.input(items, rows, columns), ANY_SHAPE, element_dtype=element)
    item = c.op("TensorListGetItem", unstacked, 1, ANY_SHAPE, element_dtype=element)
    changed = c.op("TensorListSetItem", unstacked, items - 1, c.op("Neg", item), element_dtype=element)
    return c.op("TensorListStack", changed, ANY_SHAPE, element_dtype=element)
