"""The PyTorch back end, which runs eagerly or replays a CUDA graph of the eager kernels.

Between the inputs and the result, images are NCHW tensors in the channels-last memory format.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..builder import MASKED_SCORE, NORM_EPSILON, Affine, AttentionShape, BatchNorm, Lstm
from ..workloads import Model
from .peer import Call

EAGER = "eager"
CUDA_GRAPH = "CUDA graph"
CALLS_BEFORE_CAPTURE = 3


class TorchBuilder:
    """Computes at once. A weight is uploaded in the first call, and found by its identity in later ones."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._uploaded: dict[int, Any] = {}

    def constant(self, array: np.ndarray) -> Tensor:
        return self._upload(array, lambda tensor: tensor)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        return x + y

    def relu(self, x: Tensor) -> Tensor:
        return functional.relu(x)

    def gelu(self, x: Tensor) -> Tensor:
        return functional.gelu(x)

    def softmax(self, x: Tensor) -> Tensor:
        return functional.softmax(x, dim=-1)

    def dense(self, x: Tensor, weights: Affine) -> Tensor:
        matrix = self._upload(weights.weight, lambda tensor: tensor.T.contiguous())
        return functional.linear(x, matrix, self.constant(weights.bias))

    def layer_norm(self, x: Tensor, weights: Affine) -> Tensor:
        scale = self.constant(weights.weight)
        return functional.layer_norm(x, scale.shape, scale, self.constant(weights.bias), NORM_EPSILON)

    def embed(self, ids: Tensor, table: np.ndarray) -> Tensor:
        return functional.embedding(ids, self.constant(table))

    def attention(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, shape: AttentionShape) -> Tensor:
        heads = [x.unflatten(-1, (shape.heads, shape.head_size)).transpose(1, 2) for x in (query, key, value)]
        penalty = (1.0 - mask[:, None, None, :]) * MASKED_SCORE
        return functional.scaled_dot_product_attention(*heads, attn_mask=penalty).transpose(1, 2).flatten(2)

    def conv2d(self, x: Tensor, filters: np.ndarray, stride: int) -> Tensor:
        oihw = self._upload(filters, lambda hwio: hwio.permute(3, 2, 0, 1).clone(memory_format=torch.channels_last))
        return functional.conv2d(x, oihw, stride=stride, padding=len(filters) // 2)

    def batch_norm(self, x: Tensor, weights: BatchNorm) -> Tensor:
        statistics = map(self.constant, (weights.mean, weights.variance, weights.scale, weights.offset))
        return functional.batch_norm(x, *statistics, training=False, eps=NORM_EPSILON)

    def max_pool(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(x, kernel_size=3, stride=2, padding=1)

    def global_average_pool(self, x: Tensor) -> Tensor:
        return x.mean(dim=(2, 3))

    def lstm(self, x: Tensor, hidden: Tensor, cell: Tensor, weights: Lstm) -> Tensor:
        if id(weights) not in self._uploaded:
            layer = torch.nn.LSTM(len(weights.input.weight), len(weights.recurrent))
            state = {
                "weight_ih_l0": weights.input.weight.T,
                "weight_hh_l0": weights.recurrent.T,
                "bias_ih_l0": weights.input.bias,
                "bias_hh_l0": np.zeros_like(weights.input.bias),
            }
            layer.load_state_dict({name: torch.from_numpy(array) for name, array in state.items()})
            self._uploaded[id(weights)] = layer.to(self._device).eval()
        return self._uploaded[id(weights)](x, (hidden[None], cell[None]))[0]

    def _upload(self, array: np.ndarray, arrange: Callable[[Tensor], Tensor]) -> Tensor:
        if id(array) not in self._uploaded:
            self._uploaded[id(array)] = arrange(torch.from_numpy(array).to(self._device))
        return self._uploaded[id(array)]


def _allow_tf32(tf32: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = tf32
    torch.backends.cudnn.allow_tf32 = tf32


def _waiting(device: torch.device, launch: Callable[[], Tensor]) -> Call:
    def call() -> Tensor:
        result = launch()
        torch.cuda.synchronize()
        return result

    return call if device.type == "cuda" else launch


def _capture(launch: Callable[[], Tensor]) -> Callable[[], Tensor]:
    # Uploads, cuDNN's search and the creation of handles are not allowed in a capture, so earlier calls on the same
    # stream do them.
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(CALLS_BEFORE_CAPTURE):
            launch()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        result = launch()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


class TorchModel:
    def __init__(self, device: torch.device, model: Model, inputs: list[np.ndarray], tf32: bool) -> None:
        self._device = device
        self._model = model
        self._tf32 = tf32
        self._builder = TorchBuilder(device)
        uploaded = (torch.from_numpy(array).to(device) for array in inputs)
        self._inputs = [x.permute(0, 3, 1, 2) if x.ndim == 4 else x for x in uploaded]

    def start(self, mode: str) -> Call:
        _allow_tf32(self._tf32)
        return _waiting(self._device, _capture(self._launch) if mode == CUDA_GRAPH else self._launch)

    def to_numpy(self, result: Tensor) -> np.ndarray:
        return (result.permute(0, 2, 3, 1) if result.ndim == 4 else result).cpu().numpy()

    def _launch(self) -> Tensor:
        with torch.no_grad():
            return self._model.forward(self._builder, *self._inputs)


class TorchPeer:
    def __init__(self, on_gpu: bool) -> None:
        self._device = torch.device("cuda:0" if on_gpu else "cpu")
        # PyTorch raises here if it has no GPU.
        where = torch.cuda.get_device_name(self._device) if on_gpu else "the CPU"
        self.description = f"PyTorch {torch.__version__} on {where}"
        self.modes = [EAGER, CUDA_GRAPH] if on_gpu else [EAGER]
        torch.backends.cudnn.benchmark = True

    def prepare(self, model: Model, inputs: list[np.ndarray], tf32: bool) -> TorchModel:
        return TorchModel(self._device, model, inputs, tf32)

    def start_copy(self, elements: int) -> Call:
        source = torch.randn(elements, device=self._device)
        destination = torch.empty_like(source)
        return _waiting(self._device, lambda: destination.copy_(source))

    def start_matmul(self, side: int, tf32: bool) -> Call:
        _allow_tf32(tf32)
        matrix = torch.randn(side, side, device=self._device)
        return _waiting(self._device, lambda: matrix @ matrix.T)
