"""Compiles a drawn function to a program on disk, beside its inputs, and spells the commands that run it.

The entry `main` is the function itself. The others call it several times in one session, on two sets of inputs in turn,
and return every result. So a CUDA graph that reads stale inputs, or overwrites an earlier result, gives a wrong answer.
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .dialect import CHAIN, TENSOR, Function, Value, dtype_name, tensor_type
from .host import GPU_FLAGS, Failed, Host

INPUT_SETS = ("first", "second")


@dataclass(frozen=True)
class Entry:
    name: str
    calls: int

    @property
    def results(self) -> dict[str, str]:
        """The name of each call's result, with the set of inputs that the call takes."""
        return {f"call{index + 1}": INPUT_SETS[index % len(INPUT_SETS)] for index in range(self.calls)}


PAIR = Entry("pair", calls=2)
# A plan is captured by its third call at the latest, so the last two calls replay its graph on both sets of inputs.
REPEATED = Entry("repeated", calls=5)


@dataclass(frozen=True)
class Source:
    """The body of `main`, with two arrays for each of its parameters."""

    body: Function
    inputs: list[tuple[np.ndarray, np.ndarray]]
    result: Value
    # See `agreement.relative_error`. With 0, results must be equal.
    tolerance: float
    # Whether the function has f32 matmuls or convolutions, which --tf32 changes.
    has_f32_products: bool


def parameter(index: int, array: np.ndarray) -> Value:
    return Value(f"%first{index}", dtype_name(array))


def _declare_inputs(source: Source, input_set: str) -> str:
    return ", ".join(
        f"%{input_set}{index}: {TENSOR} {{chainrt.type = {tensor_type(array)}}}"
        for index, (array, _) in enumerate(source.inputs)
    )


def _add_entry(source: Source, entry: Entry) -> None:
    body = Function(source.body.module)
    call_type = f"({', '.join([CHAIN] + [TENSOR] * len(source.inputs))}) -> {TENSOR}"
    chain = "%after"
    results = []
    for input_set in entry.results.values():
        arguments = ", ".join(f"%{input_set}{index}" for index in range(len(source.inputs)))
        results += body.define(f"tfrt.call @main({chain}, {arguments}) : {call_type}")
        # The chain makes the next call wait for this one, so that it finds the same plan idle.
        [chain] = body.define(f"tfrt.merge.chains {chain}, {results[-1]} : {CHAIN}, {TENSOR}")
    parameters = ", ".join(_declare_inputs(source, input_set) for input_set in INPUT_SETS)
    named = ", ".join(f'{TENSOR} {{tf_saved_model.index_path = ["{name}"]}}' for name in entry.results)
    body.finish(f"@{entry.name}(%after: {CHAIN}, {parameters}) -> ({named})", results, [TENSOR] * entry.calls)


def _finish_module(source: Source) -> None:
    signature = f"@main(%after: {CHAIN}, {_declare_inputs(source, 'first')}) -> {TENSOR}"
    source.body.finish(signature, [source.result.name], [TENSOR])
    _add_entry(source, PAIR)
    _add_entry(source, REPEATED)


@dataclass(frozen=True)
class Program:
    folder: Path
    tolerance: float
    has_f32_products: bool

    @staticmethod
    def compile(host: Host, source: Source) -> Program:
        folder = Path(tempfile.mkdtemp(dir=host.scratch))
        _finish_module(source)
        text = folder / "program.mlir"
        with text.open("w") as file:
            file.writelines(source.body.module.functions)
        # A model's text has hundreds of megabytes, which each later process would otherwise parse again.
        host.execute([host.binary, "compile", text, "-o", folder / "program.crt"])
        text.unlink()
        for position, name in enumerate(INPUT_SETS):
            arrays: dict[str, Any] = {f"{name}{index}": both[position] for index, both in enumerate(source.inputs)}
            np.savez(folder / f"{name}.npz", **arrays)
        return Program(folder, source.tolerance, source.has_f32_products)

    def run_command(self, host: Host, entry: Entry, flags: Sequence[str], output: Path) -> list[str | Path]:
        inputs = [f"--input={self.folder / name}.npz" for name in INPUT_SETS]
        call = [f"--entry={entry.name}", *inputs, f"--output={output}", *flags]
        return [host.binary, "run", self.folder / "program.crt", *call]

    def bench(self, host: Host, flags: Sequence[str], calls: int) -> dict[str, float]:
        """Times `main` on the GPU. A plan that fails is run again op by op, which only this count reveals."""
        call = ["--entry=main", f"--input={self.folder / 'first.npz'}", *GPU_FLAGS, *flags]
        command: list[str | Path] = [host.binary, "bench", self.folder / "program.crt", *call]
        # With exact sizes, every free would wait for the GPU.
        done = host.execute([*command, f"--iterations={calls}", "--json"], {"CHAINRT_CUDA_EXACT_MEMORY": "0"})
        figures = json.loads(done.stdout)
        if figures["plan_fallbacks"]:
            raise Failed(f"{figures['plan_fallbacks']} calls of a plan failed, and ran again op by op\n{done.stderr}")
        return figures
