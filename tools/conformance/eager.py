"""Holds the Python package against TensorFlow, with both installed.

eager.py check   gradients of a few networks beside tf.GradientTape
eager.py bench   an eager op beside TensorFlow's, and `run` on tiny_mlp beside `chainrt bench`
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

import chainrt
from benchmarks import zoo

ONES = [1, 1, 1, 1]


def perceptron(ops: Any, x: Any, w: Any, b: Any) -> Any:
    logits = ops.BiasAdd(value=ops.Selu(features=ops.MatMul(a=x, b=w)), bias=b)
    return ops.SparseSoftmaxCrossEntropyWithLogits(features=logits, labels=[2, 0, 1, 1])[0]


def convolutions(ops: Any, x: Any, dense: Any, depthwise: Any) -> Any:
    x = ops.Relu6(features=ops.Conv2D(input=x, filter=dense, strides=[1, 2, 2, 1], padding="SAME"))
    x = ops.MaxPool(input=x, ksize=[1, 2, 2, 1], strides=ONES, padding="SAME")
    x = ops.DepthwiseConv2dNative(input=x, filter=depthwise, strides=ONES, padding="VALID")
    return ops.Tanh(x=ops.AvgPool(value=x, ksize=[1, 2, 2, 1], strides=ONES, padding="SAME"))


def attention(ops: Any, table: Any, w: Any) -> Any:
    x = ops.GatherV2(params=table, indices=[[0, 3, 3], [1, 2, 0]], axis=0)
    centred = x - ops.Mean(input=x, axis=-1, keep_dims=True)
    x = centred * ops.Rsqrt(x=ops.Mean(input=centred**2, axis=-1, keep_dims=True) + 1e-5)
    q, k, v = ops.Split(axis=-1, value=ops.Einsum(inputs=[x, w], equation="btd,de->bte"), num_split=3)
    mixed = ops.Softmax(logits=ops.BatchMatMulV2(x=q, y=k, adj_y=True) / 2) @ v
    return ops.ConcatV2(values=[mixed * (1 + ops.Erf(x=mixed)), x], axis=1)[:, 1::2]


def ties(ops: Any, x: Any, y: Any) -> Any:
    """Where finite differences say nothing."""
    x, y = x - ops.StopGradient(input=x), y - ops.StopGradient(input=y)
    pieces = ops.Maximum(x=x, y=y) + 2 * ops.Minimum(x=x, y=y) + ops.Relu(features=x) + abs(y) + ops.Elu(features=y)
    return pieces + ops.Max(input=x, axis=0) + ops.LeakyRelu(features=x, alpha=0.25)


NETWORKS: list[tuple[Callable[..., Any], list[tuple[int, ...]]]] = [
    (perceptron, [(4, 5), (5, 3), (3,)]),
    (convolutions, [(2, 8, 7, 3), (3, 3, 3, 4), (2, 2, 4, 2)]),
    (attention, [(5, 4), (4, 12)]),
    (ties, [(3,), (3,)]),
]


def gradients(library: Any, ops: Any, network: Callable[..., Any], arrays: list[Any]) -> list[Any]:
    sources = [library.constant(array) for array in arrays]
    with library.GradientTape() as tape:
        tape.watch(sources)
        result = network(ops, *sources)
    # TensorFlow gives the gradient of a gather as slices, which adding makes dense.
    return [np.asarray(ops.AddN(inputs=[it])) for it in (result, *tape.gradient(result, sources))]


def check_operand_names() -> None:
    """Ops with several lists of operands have one here, and so take those by position alone."""
    for name, operands, _ in chainrt._native.op_summaries():
        theirs = op_def_registry.get(name.removeprefix("tf."))
        if theirs and len(theirs.input_arg) == len(operands):
            assert [operand.name for operand in theirs.input_arg] == operands, name


def check() -> None:
    check_operand_names()
    random = np.random.default_rng(0)
    for network, shapes in NETWORKS:
        arrays = [random.standard_normal(shape, np.float32) for shape in shapes]
        ours, theirs = gradients(chainrt, chainrt.ops, network, arrays), gradients(tf, tf.raw_ops, network, arrays)
        for found, expected in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(found, expected, atol=2e-5 * np.abs(expected).max(), err_msg=network.__name__)
        print(f"{network.__name__}: the result and {len(shapes)} gradients agree")


def microseconds(function: Callable[[], Any]) -> float:
    return statistics.median(timeit.repeat(function, number=100, repeat=200)) * 1e4


def bench(binary: Path, folder: Path) -> None:
    ours, theirs = chainrt.constant(1.5), tf.constant(1.5)
    program, x = chainrt.load(folder / "saved_model"), np.load(folder / "input.npz")["x"]
    command = [binary, "bench", folder / "saved_model", "--input", folder / "input.npz", "--iterations=20000", "--json"]
    pairs: dict[str, tuple[Callable[[], float], Callable[[], float]]] = {
        "`x * x`, beside TensorFlow": (
            lambda: microseconds(lambda: ours * ours),
            lambda: microseconds(lambda: theirs * theirs),
        ),
        "`ops.Tanh(x)`, beside `tf.raw_ops`": (
            lambda: microseconds(lambda: chainrt.ops.Tanh(ours)),
            lambda: microseconds(lambda: tf.raw_ops.Tanh(x=theirs)),
        ),
        "`run` on tiny_mlp, beside `chainrt bench`": (
            lambda: microseconds(lambda: program.run(x=x)),
            lambda: float(json.loads(subprocess.check_output([str(it) for it in command]))["median_ms"]) * 1e3,
        ),
    }
    for name, pair in pairs.items():
        rounds = [[measure() for measure in pair] for _ in range(3)]
        print(f"| {name} | " + " | ".join(f"{statistics.median(it):.2f}" for it in zip(*rounds, strict=True)) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["check", "bench"])
    parser.add_argument("--bin", type=Path, default=Path("target/release/chainrt"))
    parser.add_argument("--dir", type=Path, default=zoo.DEFAULT_DIR)
    arguments = parser.parse_args()
    if arguments.job == "check":
        check()
    else:
        bench(arguments.bin, arguments.dir / "tiny_mlp")
