"""Times twenty common ops at the sizes that models use them, beside TensorFlow with oneDNN.

    opbench.py --bin target/release/chainrt [--threads 2] [NAME...]

TensorFlow runs each op as a graph in a session, with its operands in variables and its result left unfetched, so
neither side copies anything in or out. What it takes to run an empty graph is subtracted from TensorFlow's time.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from fixtures import emit

ROUNDS = 3
CALLS = 60
RNG = np.random.default_rng(0)
ops = tf.raw_ops


def normal(*shape: int) -> np.ndarray:
    return RNG.standard_normal(shape, np.float32)


def on(*operands: np.ndarray) -> Callable[[Callable[..., Any]], tuple[Callable[..., Any], list[np.ndarray]]]:
    return lambda build: (build, list(operands))


def workloads() -> dict[str, tuple[Callable[..., Any], list[np.ndarray]]]:
    """By name: how to build the op, and the operands that are not weights."""
    image, tokens, hidden = normal(1, 56, 56, 256), normal(1, 197, 768), normal(197, 3072)
    unit, halving = [1, 1, 1, 1], [1, 2, 2, 1]
    moments = {name: np.abs(normal(256)) for name in ("scale", "offset", "mean", "variance")}
    return {
        "MatMul": on(normal(197, 768))(lambda x: ops.MatMul(a=x, b=normal(768, 3072))),
        "BatchMatMulV2": on(normal(12, 197, 64), normal(12, 197, 64))(
            lambda x, y: ops.BatchMatMulV2(x=x, y=y, adj_y=True)
        ),
        "Conv2D": on(normal(1, 56, 56, 64))(
            lambda x: ops.Conv2D(input=x, filter=normal(3, 3, 64, 64), strides=unit, padding="SAME")
        ),
        "DepthwiseConv2dNative": on(normal(1, 56, 56, 144))(
            lambda x: ops.DepthwiseConv2dNative(input=x, filter=normal(3, 3, 144, 1), strides=unit, padding="SAME")
        ),
        "MaxPool": on(normal(1, 112, 112, 64))(
            lambda x: ops.MaxPool(input=x, ksize=[1, 3, 3, 1], strides=halving, padding="SAME")
        ),
        "AvgPool": on(image)(lambda x: ops.AvgPool(value=x, ksize=halving, strides=halving, padding="VALID")),
        "FusedBatchNormV3": on(image)(lambda x: ops.FusedBatchNormV3(x=x, is_training=False, **moments)[0]),
        "BiasAdd": on(hidden)(lambda x: ops.BiasAdd(value=x, bias=normal(3072))),
        "Relu": on(image)(lambda x: ops.Relu(features=x)),
        "AddV2": on(image, normal(1, 56, 56, 256))(lambda x, y: ops.AddV2(x=x, y=y)),
        "Mul": on(image, normal(1, 1, 1, 256))(lambda x, y: ops.Mul(x=x, y=y)),
        "Sigmoid": on(image)(lambda x: ops.Sigmoid(x=x)),
        "Tanh": on(hidden)(lambda x: ops.Tanh(x=x)),
        "Softmax": on(normal(12, 197, 197))(lambda x: ops.Softmax(logits=x)),
        "Mean": on(tokens)(lambda x: ops.Mean(input=x, axis=[-1], keep_dims=True)),
        "Transpose": on(normal(1, 197, 12, 64))(lambda x: ops.Transpose(x=x, perm=[0, 2, 3, 1])),
        "ConcatV2": on(image, normal(1, 56, 56, 32))(lambda x, y: ops.ConcatV2(values=[x, y], axis=3)),
        "Pad": on(image)(lambda x: ops.Pad(input=x, paddings=[[0, 0], [1, 1], [1, 1], [0, 0]])),
        "GatherV2": on(RNG.integers(8000, size=(8, 128), dtype=np.int32))(
            lambda x: ops.GatherV2(params=normal(8000, 384), indices=x, axis=0)
        ),
        "ResizeBilinear": on(normal(1, 64, 64, 64))(
            lambda x: ops.ResizeBilinear(images=x, size=[128, 128], half_pixel_centers=True)
        ),
    }


def tensorflow_timer(build: Callable[..., Any], operands: list[np.ndarray], threads: int) -> Callable[[], float]:
    """Gives a function that measures the median of one round, in milliseconds."""
    config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=1)
    # Or Grappler would see that nothing uses the result.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default():
        reads = [tf.Variable(operand).read_value() for operand in operands]
        result = build(*reads)
        session = tf.compat.v1.Session(config=config)
        session.run(tf.compat.v1.global_variables_initializer())
        call, empty = (session.make_callable(target) for target in (result.op, tf.group(reads)))

    def median(function: Callable[[], None]) -> float:
        times = []
        for _ in range(10 + CALLS):
            start = time.perf_counter()
            function()
            times.append(time.perf_counter() - start)
        return 1e3 * statistics.median(times[10:])

    return lambda: median(call) - median(empty)


def chainrt_timer(
    build: Callable[..., Any], operands: list[np.ndarray], command: list[str], folder: Path
) -> Callable[[], float]:
    arrays = {f"x{index}": operand for index, operand in enumerate(operands)}
    with tf.Graph().as_default():
        inputs = {name: ops.Placeholder(dtype=array.dtype, shape=array.shape) for name, array in arrays.items()}
        module = emit.Module()
        module.add("main", inputs, {"y": build(*inputs.values())})
    (folder / "op.mlir").write_text(module.text())
    np.savez(folder / "in.npz", allow_pickle=False, **arrays)
    command = [
        *command,
        str(folder / "op.mlir"),
        "--input",
        str(folder / "in.npz"),
        "--iterations",
        str(CALLS),
        "--json",
    ]
    return lambda: json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["median_ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", required=True, help="the chainrt executable")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these ops")
    args = parser.parse_args()
    command = [args.bin, "bench", "--threads", str(args.threads)]
    print("| op | operands | chainrt, ms | TensorFlow, ms | ratio |\n| --- | --- | --- | --- | --- |")
    for name, (build, operands) in workloads().items():
        if args.names and name not in args.names:
            continue
        with tempfile.TemporaryDirectory() as folder:
            timers = (
                chainrt_timer(build, operands, command, Path(folder)),
                tensorflow_timer(build, operands, args.threads),
            )
            ours, theirs = (
                min(times) for times in zip(*([timer() for timer in timers] for _ in range(ROUNDS)), strict=True)
            )
        shapes = ", ".join("×".join(map(str, operand.shape)) for operand in operands)
        print(f"| {name} | {shapes} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} |", flush=True)
