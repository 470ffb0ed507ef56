"""The models and single layers that are checked against the peers and timed. Each is described once, on a `Builder`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .builder import AttentionShape, BatchNorm, Builder, Lstm, T
from .draw import Draw
from .settings import Settings


@dataclass(frozen=True)
class Model:
    # Given a batch size, this draws the inputs.
    draw_inputs: Callable[[Draw, int], list[np.ndarray]]
    # Given a builder and the inputs, this gives the one result.
    forward: Callable[..., Any]


@dataclass(frozen=True)
class NormalizedConv:
    filters: np.ndarray
    norm: BatchNorm
    stride: int

    @staticmethod
    def draw(draw: Draw, size: int, inputs: int, outputs: int, stride: int = 1, gain: float = 1.4) -> NormalizedConv:
        """The default gain makes up for the variance that a ReLU removes."""
        return NormalizedConv(draw.weights(size, size, inputs, outputs), draw.batch_norm(outputs, gain), stride)

    def apply(self, b: Builder[T], x: T) -> T:
        return b.batch_norm(b.conv2d(x, self.filters, self.stride), self.norm)


class Bottleneck:
    """A block of ResNet v1.5, which has its stride in the 3x3 convolution."""

    def __init__(self, draw: Draw, inputs: int, width: int, stride: int) -> None:
        outputs = 4 * width
        self.reduce = NormalizedConv.draw(draw, 1, inputs, width)
        self.spatial = NormalizedConv.draw(draw, 3, width, width, stride)
        self.expand = NormalizedConv.draw(draw, 1, width, outputs, gain=0.4)
        self.projection = NormalizedConv.draw(draw, 1, inputs, outputs, stride) if inputs != outputs else None

    def apply(self, b: Builder[T], x: T) -> T:
        shortcut = self.projection.apply(b, x) if self.projection else x
        x = b.relu(self.reduce.apply(b, x))
        x = b.relu(self.spatial.apply(b, x))
        return b.relu(b.add(self.expand.apply(b, x), shortcut))


def resnet50(draw: Draw, settings: Settings) -> Model:
    side = settings.size(224, 32)
    base_width = settings.size(64, 8)
    stem = NormalizedConv.draw(draw, 7, 3, base_width, stride=2)
    channels = base_width
    blocks = []
    for stage, depth in enumerate(settings.size([3, 4, 6, 3], [2, 1])):
        width = base_width * 2**stage
        for index in range(depth):
            blocks.append(Bottleneck(draw, channels, width, stride=2 if stage > 0 and index == 0 else 1))
            channels = 4 * width
    classifier = draw.dense(channels, settings.size(1000, 10))

    def forward(b: Builder[T], images: T) -> T:
        x = b.max_pool(b.relu(stem.apply(b, images)))
        for block in blocks:
            x = block.apply(b, x)
        return b.dense(b.global_average_pool(x), classifier)

    return Model(lambda draw, batch: [draw.normal([batch, side, side, 3])], forward)


class EncoderLayer:
    def __init__(self, draw: Draw, shape: AttentionShape) -> None:
        features = shape.heads * shape.head_size
        self.shape = shape
        self.query, self.key, self.value, self.output = (draw.dense(features, features) for _ in range(4))
        self.attention_norm = draw.layer_norm(features)
        self.expand = draw.dense(features, 4 * features)
        self.reduce = draw.dense(4 * features, features)
        self.output_norm = draw.layer_norm(features)

    def apply(self, b: Builder[T], x: T, mask: T) -> T:
        attended = b.attention(b.dense(x, self.query), b.dense(x, self.key), b.dense(x, self.value), mask, self.shape)
        x = b.layer_norm(b.add(b.dense(attended, self.output), x), self.attention_norm)
        hidden = b.gelu(b.dense(x, self.expand))
        return b.layer_norm(b.add(b.dense(hidden, self.reduce), x), self.output_norm)


def bert(draw: Draw, settings: Settings) -> Model:
    """BERT with 6 layers of 384 features, on 128 tokens."""
    shape = settings.size(AttentionShape(tokens=128, heads=12, head_size=32), AttentionShape(12, 2, 16))
    features = shape.heads * shape.head_size
    vocabulary = settings.size(30522, 100)
    words = draw.normal([vocabulary, features])
    positions = draw.normal([shape.tokens, features])
    embedding_norm = draw.layer_norm(features)
    layers = [EncoderLayer(draw, shape) for _ in range(settings.size(6, 1))]

    def draw_inputs(draw: Draw, batch: int) -> list[np.ndarray]:
        lengths = draw.integers([batch, 1], shape.tokens // 2, shape.tokens)
        mask = (np.arange(shape.tokens) < lengths).astype(np.int32)
        return [draw.integers([batch, shape.tokens], 0, vocabulary), mask]

    def forward(b: Builder[T], ids: T, mask: T) -> T:
        x = b.layer_norm(b.add(b.embed(ids, words), b.constant(positions)), embedding_norm)
        for layer in layers:
            x = layer.apply(b, x, mask)
        return x

    return Model(draw_inputs, forward)


def lstm(draw: Draw, settings: Settings) -> Model:
    """A tagger: an embedding, an LSTM of 256 units over 64 steps, and a dense layer."""
    steps = settings.size(64, 4)
    units = settings.size(256, 16)
    vocabulary = settings.size(10000, 50)
    words = draw.normal([vocabulary, units // 2])
    layer = Lstm(steps, draw.dense(units // 2, 4 * units), draw.weights(units, 4 * units))
    tags = draw.dense(units, 17)

    def draw_inputs(draw: Draw, batch: int) -> list[np.ndarray]:
        return [draw.integers([steps, batch], 0, vocabulary), draw.normal([batch, units]), draw.normal([batch, units])]

    def forward(b: Builder[T], ids: T, hidden: T, cell: T) -> T:
        return b.dense(b.lstm(b.embed(ids, words), hidden, cell, layer), tags)

    return Model(draw_inputs, forward)


def conv3x3(draw: Draw, settings: Settings) -> Model:
    """A layer of ResNet-50's second stage, which arithmetic bounds."""
    side = settings.size(28, 6)
    channels = settings.size(128, 8)
    layer = NormalizedConv.draw(draw, 3, channels, channels)
    return Model(
        lambda draw, batch: [draw.normal([batch, side, side, channels])], lambda b, x: b.relu(layer.apply(b, x))
    )


def _on_rows(settings: Settings, features: int, forward: Callable[..., Any]) -> Model:
    rows = settings.size(512, 5)
    return Model(lambda draw, batch: [draw.normal([batch, rows, features])], forward)


def dense_gelu(draw: Draw, settings: Settings) -> Model:
    features = settings.size(384, 16)
    weights = draw.dense(features, 4 * features)
    return _on_rows(settings, features, lambda b, x: b.gelu(b.dense(x, weights)))


def norm_softmax(draw: Draw, settings: Settings) -> Model:
    """A layer norm and a softmax, which memory bounds."""
    features = settings.size(1024, 40)
    weights = draw.layer_norm(features)
    return _on_rows(settings, features, lambda b, x: b.softmax(b.layer_norm(x, weights)))


WORKLOADS = {make.__name__: make for make in (resnet50, bert, lstm, conv3x3, dense_gelu, norm_softmax)}


def draw_model(name: str, settings: Settings) -> Model:
    return WORKLOADS[name](Draw(settings.seed, name), settings)


def label(name: str, batch: int) -> str:
    return f"{name} at batch {batch}"


def input_stream(name: str, batch: int, settings: Settings) -> Draw:
    """The stream of a workload's inputs. The peers use the first set that it gives."""
    return Draw(settings.seed, label(name, batch))
