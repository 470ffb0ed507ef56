"""Times models from JAX: beside TensorFlow on the same SavedModel, and beside the same network from Keras.

It also times a step of decoding for several sizes of the cache. It needs tools/requirements-jax.txt.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np
import tensorflow as tf
from flax import linen as nn
from jax import export
from jax.experimental import jax2tf

ROUNDS, CALLS = 9, 10
VOCABULARY, WIDTH, HEADS, DEPTH = 30522, 384, 12, 6
BLOCKS = [
    (64 << stage, block, 2 if stage and not block else 1) for stage, n in enumerate([3, 4, 6, 3]) for block in range(n)
]


def resnet(image: Any, conv_norm: Any, relu: Any, pool: Any, head: Any) -> Any:
    x = pool(relu(conv_norm(image, 64, 7, 2)))
    for channels, block, stride in BLOCKS:
        y = relu(conv_norm(relu(conv_norm(x, channels, 1, 1)), channels, 3, stride))
        x = relu(conv_norm(y, 4 * channels, 1, 1) + (x if block else conv_norm(x, 4 * channels, 1, stride)))
    return head(x)


def flax_resnet(image: Any) -> Any:
    def conv_norm(x: Any, channels: int, side: int, stride: int) -> Any:
        return nn.BatchNorm(use_running_average=True)(nn.Conv(channels, (side, side), stride, use_bias=False)(x))

    pool = partial(nn.max_pool, window_shape=(3, 3), strides=(2, 2), padding="SAME")
    return resnet(image, conv_norm, nn.relu, pool, lambda x: nn.Dense(1000)(x.mean((1, 2))))


def keras_resnet(image: Any) -> Any:
    def conv_norm(x: Any, channels: int, side: int, stride: int) -> Any:
        return keras.layers.BatchNormalization()(keras.layers.Conv2D(channels, side, stride, "same", use_bias=False)(x))

    pool = keras.layers.MaxPool2D(3, 2, "same")
    return resnet(image, conv_norm, keras.ops.relu, pool, lambda x: keras.layers.Dense(1000)(keras.ops.mean(x, (1, 2))))


def flax_encoder(ids: Any) -> Any:
    x = nn.LayerNorm()(nn.Embed(VOCABULARY, WIDTH)(ids) + nn.Embed(512, WIDTH)(jnp.arange(ids.shape[1])))
    for _ in range(DEPTH):
        x = nn.LayerNorm()(x + nn.MultiHeadDotProductAttention(HEADS)(x, mask=(ids > 0)[:, None, None, :]))
        x = nn.LayerNorm()(x + nn.Dense(WIDTH)(nn.gelu(nn.Dense(4 * WIDTH)(x), approximate=False)))
    return x


def keras_encoder(ids: Any) -> Any:
    layers = keras.layers
    positions = layers.Embedding(512, WIDTH)(keras.ops.cumsum(keras.ops.ones_like(ids), 1))
    x = layers.LayerNormalization()(layers.Embedding(VOCABULARY, WIDTH)(ids) + positions)
    for _ in range(DEPTH):
        attended = layers.MultiHeadAttention(HEADS, WIDTH // HEADS)(x, x, attention_mask=(ids > 0)[:, None, :])
        x = layers.LayerNormalization()(x + attended)
        x = layers.LayerNormalization()(x + layers.Dense(WIDTH)(layers.Dense(4 * WIDTH, "gelu")(x)))
    return x


def save_flax(body: Callable[[Any], Any], sample: np.ndarray, shape: str | None, path: Path) -> None:
    class Net(nn.Module):
        @nn.compact
        def __call__(self, x: Any) -> Any:
            return body(x)

    rng = np.random.default_rng(0)

    def drawn(like: Any) -> np.ndarray:
        scale = np.prod(like.shape[:-1]) ** -0.5
        return (rng.uniform(0.5, 1, like.shape) if like.ndim == 1 else scale * rng.normal(size=like.shape)).astype("f4")

    root = tf.Module()
    leaves, tree = jax.tree.flatten(jax.eval_shape(Net().init, jax.random.key(0), sample))
    root.weights = [tf.Variable(drawn(leaf)) for leaf in leaves]
    converted = jax2tf.convert(
        lambda weights, x: Net().apply(jax.tree.unflatten(tree, weights), x),
        polymorphic_shapes=[None, shape],
        with_gradient=False,
    )
    spec = tf.TensorSpec([None] * sample.ndim if shape else sample.shape, sample.dtype, "x")
    function = tf.function(lambda x: converted(list(root.weights), x), autograph=False).get_concrete_function(spec)
    tf.saved_model.save(root, str(path), function, tf.saved_model.SaveOptions(experimental_custom_gradients=False))


def median_ms(binary: Path, model: Path, *arguments: str) -> float:
    command = [str(binary), "bench", str(model), "--json", "--iterations", str(CALLS), "--warm-up", "3", *arguments]
    return float(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["median_ms"])


def tensorflow_ms(function: Any, sample: np.ndarray) -> float:
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        function(x=tf.constant(sample))
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def race(binary: Path, folder: Path) -> None:
    rng = np.random.default_rng(0)
    models = [
        ("resnet50", flax_resnet, keras_resnet, rng.normal(size=(1, 224, 224, 3)).astype("f4"), None),
        ("minilm", flax_encoder, keras_encoder, rng.integers(1, VOCABULARY, (1, 128), np.int32), "b, t"),
    ]
    print("| model | from JAX, ms | TensorFlow on it, ms | from TensorFlow, ms |\n" + "| --- " * 4 + "|")
    for name, in_flax, in_keras, sample, shape in models:
        save_flax(in_flax, sample, shape, folder / name)
        x = keras.Input(sample.shape[1:], dtype=sample.dtype.name, name="x")
        keras.Model(x, in_keras(x)).export(str(folder / f"{name}_twin"), verbose=False)
        np.save(folder / "x.npy", sample)
        loaded = tf.saved_model.load(str(folder / name))
        ours = partial(median_ms, binary)
        given = ["--input", str(folder / "x.npy"), "--entry", "serving_default"]
        timers = [
            partial(ours, folder / name, *given),
            partial(tensorflow_ms, loaded.signatures["serving_default"], sample),
            partial(ours, folder / f"{name}_twin", *given),
        ]
        rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
        print(f"| {name} | " + " | ".join(f"{ms:.1f}" for ms in np.median(rounds, 0)) + " |", flush=True)


def decode(context: int, weights: Any, steps: Any) -> Any:
    """Each step writes one row of the cache, and attends to the last 64."""

    def step(at: Any, state: Any) -> Any:
        x, cache = state
        cache = jax.lax.dynamic_update_slice(cache, (x @ weights)[None], (at, 0))
        recent = jax.lax.dynamic_slice(cache, (jnp.maximum(at - 63, 0), 0), (64, WIDTH))
        return jnp.tanh(jax.nn.softmax(recent @ x) @ recent + 1), cache

    return jax.lax.fori_loop(0, steps, step, (weights[0], jnp.zeros((context, WIDTH))))[0]


def decoding(binary: Path, folder: Path) -> None:
    """The difference between two numbers of steps leaves out the time that clearing the cache takes."""
    weights = np.random.default_rng(0).normal(size=(WIDTH, WIDTH)).astype("f4") / 20
    print("\n| rows in the cache | us for a step |\n| --- | --- |")
    for context in (1024, 8192, 65536):
        file = folder / "decode.mlirbc"
        function = jax.jit(partial(decode, context, jnp.asarray(weights)))
        file.write_bytes(export.export(function)(np.int32(0)).mlir_module_serialized)
        rounds = [[median_ms(binary, file, "--input", f"arg0={n}") for n in (24, 1024)] for _ in range(3)]
        print(f"| {context} | {statistics.median(long - short for short, long in rounds):.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("target/release/chainrt"))
    binary = parser.parse_args().bin.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        race(binary, Path(scratch))
        decoding(binary, Path(scratch))
