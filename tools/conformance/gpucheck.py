"""Checks and times chainrt on an NVIDIA card, beside JAX and the card's roofline.

    pip install -r tools/requirements.txt 'jax[cuda12]'
    gpucheck.py --bin target/release/chainrt [--models FOLDER...]

1. Every case of opdiff.py runs on GPU:0.
2. The roofline is measured, with JAX: the bandwidth of a large copy, and the rate of a large f32 product.
3. The ops of opbench.py, and the models, are timed at each batch size with --strict-placement. JAX compiles the same
   graph with the same weights, and the two results must agree. Both sides compute in f32 without TF32, keep their
   inputs and outputs on the card, and wait for it after each call.

A model's folder holds model.mlir, with one entry; frozen.pb, which is the same graph; and input.npz and expected.npz,
whose keys name its placeholders and sinks.

Exit status: 0 everything passed; 1 something failed; 2 wrong usage, or something is missing.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Or JAX would take most of the card's memory from chainrt.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

try:
    import jax
    import numpy as np
    import tensorflow as tf

    from benchmarks import jaxgraph, opbench
    from fixtures import emit
except ModuleNotFoundError as error:
    print(f"gpucheck: error: {error}: run pip install -r tools/requirements.txt 'jax[cuda12]'", file=sys.stderr)
    sys.exit(2)

DEVICE = "GPU:0"
# Of the largest difference, relative to the largest magnitude. TF32 would be off by about ten times as much.
TOLERANCE = 1e-4
MODEL_FILES = ("model.mlir", "frozen.pb", "input.npz", "expected.npz")
COLUMNS = ("workload", "batch", "difference", "chainrt, ms", "JAX, ms", "ratio", "roofline, ms", "bound by", "reached")


class Unusable(Exception):
    """The run cannot take place; says nothing about the product."""


class Failed(Exception):
    """The product gave an error or a wrong result."""


@dataclass(frozen=True)
class Effort:
    warm_up: int
    calls: int
    copy_bytes: int
    product_side: int


MEASUREMENT = Effort(warm_up=10, calls=100, copy_bytes=1 << 30, product_side=8192)
REHEARSAL = Effort(warm_up=0, calls=1, copy_bytes=1 << 24, product_side=512)


@dataclass
class Workload:
    name: str
    program: Path
    inputs: dict[str, tf.Tensor]
    outputs: dict[str, tf.Tensor]
    arrays: dict[str, np.ndarray]


@dataclass
class Roofline:
    bytes_per_ms: float
    flops_per_ms: float

    @classmethod
    def measure(cls, effort: Effort) -> Roofline:
        key, side = jax.random.key(0), effort.product_side
        vector, matrix = jax.random.normal(key, [effort.copy_bytes // 4]), jax.random.normal(key, [side, side])
        # XLA would drop a plain copy.
        negate, square = jax.jit(lambda x: -x), jax.jit(lambda x: jax.numpy.matmul(x, x, precision="highest"))
        copy_ms = median_ms(lambda: negate(vector).block_until_ready(), effort)
        product_ms = median_ms(lambda: square(matrix).block_until_ready(), effort)
        return cls(2 * effort.copy_bytes / copy_ms, 2 * side**3 / product_ms)

    def least_ms(self, work: jaxgraph.Compiled) -> tuple[float, str]:
        return max((work.bytes / self.bytes_per_ms, "memory"), (work.flops / self.flops_per_ms, "arithmetic"))


def median_ms(call: Callable[[], Any], effort: Effort) -> float:
    call()
    times = []
    for _ in range(effort.warm_up + effort.calls):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[effort.warm_up :])


def chainrt(binary: str, *arguments: object) -> str:
    done = subprocess.run([binary, *map(str, arguments)], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Failed(f"exit status {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def find_card(args: argparse.Namespace) -> str:
    """Describes the card, once it is sure that both sides will use one."""
    try:
        listing = chainrt(args.bin, "devices")
    except (OSError, Failed) as error:
        raise Unusable(f"{args.bin} does not list its devices: {error}") from error
    card = next((line.removeprefix(DEVICE).strip() for line in listing.splitlines() if line.startswith(DEVICE)), None)
    if card is None:
        raise Unusable(f"chainrt has no {DEVICE}:\n{listing.rstrip()}")
    if not args.rehearse and "test double" in card:
        raise Unusable(f"{DEVICE} is the test double, which allows only --rehearse")
    if not args.rehearse and jax.default_backend() != "gpu":
        raise Unusable("JAX has no GPU: run pip install 'jax[cuda12]'")
    return card


def op_workloads(names: list[str], scratch: Path) -> Iterator[Workload]:
    for name, (build, operands) in opbench.workloads().items():
        if names and name not in names:
            continue
        arrays = {f"x{index}": operand for index, operand in enumerate(operands)}
        with tf.Graph().as_default():
            inputs = {
                key: tf.raw_ops.Placeholder(dtype=x.dtype, shape=[None, *x.shape[1:]]) for key, x in arrays.items()
            }
            outputs = {"y": build(*inputs.values())}
        module = emit.Module()
        module.add("main", inputs, outputs)
        (scratch / "op.mlir").write_text(module.text())
        yield Workload(name, scratch / "op.mlir", inputs, outputs, arrays)


def model_workload(folder: Path) -> Workload:
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString((folder / "frozen.pb").read_bytes()), name="")
    arrays, expected = (dict(np.load(folder / name)) for name in ("input.npz", "expected.npz"))
    inputs, outputs = ({key: graph.get_tensor_by_name(f"{key}:0") for key in keys} for keys in (arrays, expected))
    return Workload(folder.name, folder / "model.mlir", inputs, outputs, arrays)


def difference(ours: dict[str, np.ndarray], theirs: dict[str, Any]) -> float:
    shapes = [{name: array.shape for name, array in side.items()} for side in (ours, theirs)]
    if shapes[0] != shapes[1]:
        raise Failed(f"the outputs are {shapes[0]}, and JAX's are {shapes[1]}")
    pairs = ((ours[name], np.asarray(theirs[name], np.float64)) for name in ours)
    worst = float(np.max([np.abs(got - wanted).max() / np.abs(wanted).max() for got, wanted in pairs]))
    if not worst <= TOLERANCE:
        raise Failed(f"the result differs from JAX's by {worst:.1e}")
    return worst


def measure(work: Workload, batch: int, roofline: Roofline, args: argparse.Namespace, scratch: Path) -> list[str]:
    """The cells of a row, after its name and batch size."""
    arrays = {name: np.concatenate([array] * batch) for name, array in work.arrays.items()}
    np.savez(scratch / "in.npz", allow_pickle=False, **arrays)
    call = [work.program, "--input", scratch / "in.npz", "--device", DEVICE, "--strict-placement"]
    chainrt(args.bin, "run", *call, "--output", scratch / "out.npz")
    peer = jaxgraph.Compiled(work.inputs, work.outputs, arrays)
    apart = difference(dict(np.load(scratch / "out.npz")), peer())
    ours = json.loads(chainrt(args.bin, "bench", *call, "--iterations", args.effort.calls, "--json"))["median_ms"]
    theirs, (least, bound) = median_ms(peer, args.effort), roofline.least_ms(peer)
    times = [f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}", f"{least:.4f}"]
    return [f"{apart:.0e}", *times, bound, f"{least / ours:.0%}"]


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def time_everything(args: argparse.Namespace, scratch: Path) -> list[str]:
    """Prints the table, and gives the failures."""
    roofline, failures = Roofline.measure(args.effort), []
    print(f"\nCopy: {roofline.bytes_per_ms / 1e6:.0f} GB/s. Product: {roofline.flops_per_ms / 1e9:.2f} TFLOP/s.\n")
    print_row(*COLUMNS)
    print_row(*["---"] * len(COLUMNS))
    for workloads in (op_workloads(args.ops, scratch), map(model_workload, args.models)):
        for work in workloads:
            for batch in args.batches:
                try:
                    print_row(work.name, batch, *measure(work, batch, roofline, args, scratch))
                except (Failed, jaxgraph.Unsupported) as error:
                    print_row(work.name, batch, "FAILED", *[""] * (len(COLUMNS) - 3))
                    failures.append(f"{work.name} at batch {batch}: {error}")
    return failures


def check_ops(args: argparse.Namespace) -> list[str]:
    command = [sys.executable, str(Path(__file__).parents[1] / "opdiff.py"), "--bin", args.bin]
    # The first case that needs a module also waits for NVRTC.
    command += [f"--run-args=--device {DEVICE}", "--timeout", "120"]
    command += ["--ops", ",".join(args.ops)] if args.ops else []
    command += ["--cases", str(args.cases)] if args.cases else []
    status = subprocess.run(command).returncode
    return [f"opdiff.py ended with status {status}"] if status else []


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--bin", required=True, metavar="PATH", help="the chainrt executable")
    add("--models", nargs="+", type=Path, default=[], metavar="FOLDER")
    add("--ops", nargs="+", default=[], metavar="NAME", help="check and time only these of opbench.py's ops")
    add("--batches", nargs="+", type=int, default=[1, 32], metavar="N", help="copies of the inputs (default: 1 32)")
    add("--cases", type=int, metavar="N", help="passed on to opdiff.py")
    add("--rehearse", action="store_true", help="allow the test double and JAX on the CPU; the times mean nothing")
    args = parser.parse_args()
    if min(args.batches) < 1 or (args.cases is not None and args.cases < 1):
        parser.error("--batches and --cases must be at least 1")
    if unknown := set(args.ops) - set(opbench.workloads()):
        parser.error(f"opbench.py does not time {', '.join(sorted(unknown))}")
    if missing := [folder / name for folder in args.models for name in MODEL_FILES if not (folder / name).is_file()]:
        parser.error(f"{missing[0]} is missing")
    args.effort = REHEARSAL if args.rehearse else MEASUREMENT
    return args


def main() -> int:
    args = parse_arguments()
    try:
        card = find_card(args)
    except Unusable as error:
        print(f"gpucheck: error: {error}", file=sys.stderr)
        return 2
    print(f"chainrt on {card}; JAX {jax.__version__} on {jax.devices()[0].device_kind}", flush=True)
    if args.rehearse:
        print("A rehearsal: none of the times below is a measurement of a card.", flush=True)
    with tempfile.TemporaryDirectory(prefix="gpucheck-") as scratch:
        failures = check_ops(args) + time_everything(args, Path(scratch))
    print(*(f"\nFAIL {failure}" for failure in failures), sep="")
    print(f"{len(failures)} failed" if failures else "Everything passed.", "" if args.models else "No model was given.")
    return 1 if failures else 0
