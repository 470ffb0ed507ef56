"""Networks of other shapes than the zoo's, to show whether the optimiser's rewrites pay there too.

networks.py build [NAME...]              writes them, as zoo.py does
networks.py check --bin PATH [NAME...]   runs chainrt on each
race.py --dir ~/.cache/chainrt-networks  races them
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks import zoo
from benchmarks.zoo import Model


def densenet121(rng: Generator) -> Model:
    """Every layer reads the concatenation of all before it."""
    import tf_keras

    return zoo.classifier(tf_keras.applications.DenseNet121, rng, zoo.images(224))


def unet(rng: Generator) -> Model:
    """Transposed convolutions on the way up, with windows that overlap and windows that do not."""
    from tf_keras import Input, layers
    from tf_keras import Model as Network

    def block(x: Any, width: int) -> Any:
        for _ in range(2):
            x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(width, 3, padding="same")(x)))
        return x

    x = image = Input((128, 128, 3))
    skips = []
    for width in (32, 64, 128):
        skips.append(block(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = block(x, 256)
    for skip, taps in zip(reversed(skips), (2, 3, 4), strict=True):
        x = layers.Conv2DTranspose(skip.shape[-1], taps, 2, "same", activation="relu")(x)
        x = block(layers.Concatenate()([x, skip]), skip.shape[-1])
    feed = zoo.images(128)
    net = zoo.seed(Network(image, layers.Conv2D(4, 1)(x)), rng, feed(rng, 4)["image"])
    return Model(lambda image: {"logits": net(image, training=False)}, feed, [(1,), (2,)])


def convnext(rng: Generator) -> Model:
    """ConvNeXt at half of the tiny model's width: 7x7 depthwise convolutions, layer norm and GELU."""
    from tf_keras import Input, layers
    from tf_keras import Model as Network

    x = image = Input((224, 224, 3))
    for width, depth, patch in ((48, 2, 4), (96, 2, 2), (192, 6, 2), (384, 2, 2)):
        x = layers.LayerNormalization(epsilon=1e-6)(layers.Conv2D(width, patch, patch)(x))
        for _ in range(depth):
            y = layers.LayerNormalization(epsilon=1e-6)(layers.DepthwiseConv2D(7, padding="same")(x))
            x = x + layers.Dense(width)(layers.Dense(4 * width, "gelu")(y))
    net = zoo.seed(Network(image, layers.Dense(1000)(layers.GlobalAveragePooling2D()(x))), rng)
    return Model(lambda image: {"logits": net(image, training=False)}, zoo.images(224), [(1,), (2,)])


def audio_encoder(rng: Generator) -> Model:
    """One-dimensional convolutions over a second of sound: strided ones, then dilated ones with gates."""
    from tf_keras import Input, layers
    from tf_keras import Model as Network

    x = sound = Input((None, 1))
    for taps, stride in ((10, 5), (3, 2), (3, 2), (3, 2)):
        x = layers.Conv1D(128, taps, stride, activation="gelu")(x)
    for rate in (1, 2, 4, 8):
        tone, gate = (layers.Conv1D(128, 3, 1, "causal", dilation_rate=rate, activation=f) for f in ("tanh", "sigmoid"))
        x = x + layers.Conv1D(128, 1)(tone(x) * gate(x))
    net = zoo.seed(Network(sound, layers.Dense(32)(x)), rng)
    feed = lambda rng, length: {"sound": rng.normal(size=(1, length, 1)).astype(np.float32)}  # noqa: E731
    return Model(lambda sound: {"logits": net(sound, training=False)}, feed, [(16_000,), (9_001,)])


def mobilenet_v2_batch_8(rng: Generator) -> Model:
    return replace(zoo.mobilenet_v2(rng), sizes=[(8,), (1,)])


def minilm_batch_8(rng: Generator) -> Model:
    return replace(zoo.minilm(rng), sizes=[(8, 128), (1, 16)])


NETWORKS = [densenet121, unet, convnext, audio_encoder, mobilenet_v2_batch_8, minilm_batch_8]


def main() -> int:
    return zoo.main(NETWORKS, Path.home() / ".cache/chainrt-networks", __doc__)
