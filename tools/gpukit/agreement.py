"""Checks a program's results on the GPU, in each way that it can run there, against `CPU:0` at -O0."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from conformance.compare import Bound, difference, flat
from conformance.store import load_arrays

from .host import GPU_FLAGS, Failed, Host, OutOfTime
from .program import PAIR, REPEATED, Entry, Program
from .report import FAILED, Section

# These bound `relative_error`. That of f32 is well below the error of TF32, which has the precision of f16, so that a
# product which uses TF32 unasked fails. Those of the halves are 4 epsilons.
TOLERANCES = {"f32": 5e-5, "f16": 4 * 2.0**-10, "bf16": 4 * 2.0**-7}
TF32_TOLERANCE = 2e-2

METHOD = (
    "Each figure is the largest abs(got - want) / (abs(want) + RMS of want) of any call, where want comes from `CPU:0` "
    f"at -O0. Calls take two sets of inputs in turn. `optimised` and `TF32` make {REPEATED.calls} calls in one "
    "session, so that the later ones replay CUDA graphs. `plans` passes if `bench` counts no plan that fell back to "
    f"running op by op. The tolerance with TF32 is {TF32_TOLERANCE:.0e}."
)


@dataclass(frozen=True)
class Variant:
    name: str
    entry: Entry
    flags: list[str]

    def command(self, host: Host, program: Program, output: Path) -> list[str | Path]:
        return program.run_command(host, self.entry, [*GPU_FLAGS, *self.flags], output)

    def applies_to(self, program: Program) -> bool:
        return self is not TF32 or program.has_f32_products


OPTIMIZED = Variant("optimised", REPEATED, [])
UNOPTIMIZED = Variant("-O0", PAIR, ["-O0"])
TF32 = Variant("TF32", REPEATED, ["--tf32"])
VARIANTS = (OPTIMIZED, UNOPTIMIZED, TF32)
HEADER = ("case", "tolerance", *(variant.name for variant in VARIANTS), "plans")


def relative_error(got: np.ndarray, want: np.ndarray, tolerance: float) -> float:
    """The largest |got - want| / (|want| + RMS of want). It raises if that exceeds the tolerance."""
    wanted = flat(want).astype(np.float64, copy=False)
    rms = float(np.sqrt(np.mean(np.square(wanted))))
    if not 0 < rms < np.inf:
        raise Failed("the reference is all zeros or is not finite, so agreeing with it would prove nothing")
    if problem := difference(got, want, Bound(rtol=tolerance, atol=tolerance * rms)):
        raise Failed(problem)
    return float(np.max(np.abs(flat(got) - wanted) / (np.abs(wanted) + rms)))


def kept_result(program: Program) -> Path:
    """The file of the GPU's last optimised result for the first set of inputs, which the peers are compared with."""
    return program.folder / "result.npy"


@dataclass
class Findings:
    cells: list[str]
    passes: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    warnings: set[str] = field(default_factory=set)

    def add_pass(self, cell: str) -> None:
        self.cells.append(cell)
        self.passes += 1

    def add_failure(self, column: str, error: Failed) -> None:
        self.cells.append(FAILED)
        self.failures[column] = str(error)


def _run_reference(host: Host, program: Program) -> dict[str, np.ndarray]:
    """Gives the CPU's result for each set of inputs."""
    output = program.folder / "reference.npz"
    # Other programs are being checked at the same time, so the reference takes only a few cores.
    host.execute(program.run_command(host, PAIR, ["-O0", f"--threads={min(4, host.jobs)}"], output))
    results = load_arrays(output)
    output.unlink()
    first, second = (results[name] for name in PAIR.results)
    if first.tobytes() == second.tobytes():
        raise Failed("both sets of inputs give one result, so a stale result would pass")
    return {input_set: results[name] for name, input_set in PAIR.results.items()}


def _worst_error(entry: Entry, got: dict[str, np.ndarray], want: dict[str, np.ndarray], tolerance: float) -> float:
    worst = 0.0
    checked: dict[str, np.ndarray] = {}
    for name, input_set in entry.results.items():
        # Most calls repeat the bits of an earlier one, and comparing millions of elements as f64 is slow.
        if input_set in checked and _is_identical(got[name], checked[input_set]):
            continue
        try:
            worst = max(worst, relative_error(got[name], want[input_set], tolerance))
        except Failed as error:
            raise Failed(f"{name} of {entry.calls}: {error}") from error
        checked[input_set] = got[name]
    return worst


def _is_identical(x: np.ndarray, y: np.ndarray) -> bool:
    return x.dtype == y.dtype and x.shape == y.shape and x.tobytes() == y.tobytes()


def check(host: Host, program: Program, keeps_result: bool = False) -> Findings:
    want = _run_reference(host, program)
    findings = Findings([f"{program.tolerance:.0e}" if program.tolerance else "exact"])
    output = program.folder / "output.npz"
    for variant in VARIANTS:
        if not variant.applies_to(program):
            findings.cells.append("")
            continue
        tolerance = TF32_TOLERANCE if variant is TF32 else program.tolerance
        try:
            done = host.execute(variant.command(host, program, output))
            findings.warnings.update(_warnings(done.stderr))
            got = load_arrays(output)
            if keeps_result and variant is OPTIMIZED:
                on_first = [name for name, input_set in variant.entry.results.items() if input_set == "first"]
                np.save(kept_result(program), got[on_first[-1]])
            findings.add_pass(f"{_worst_error(variant.entry, got, want, tolerance):.0e}")
        except Failed as error:
            findings.add_failure(variant.name, error)
        output.unlink(missing_ok=True)
    try:
        program.bench(host, [], calls=1)
        findings.add_pass("ok")
    except Failed as error:
        findings.add_failure("plans", error)
    return findings


def _warnings(stderr: str) -> list[str]:
    return [line[line.index("warning:") :] for line in stderr.splitlines() if "warning:" in line]


def record(section: Section, name: str, findings: Findings | Exception) -> None:
    if isinstance(findings, OutOfTime):
        section.skip(name)
        return
    if isinstance(findings, Exception):
        section.add_row(HEADER, [name, FAILED, *[""] * (len(HEADER) - 2)])
        section.fail(name, f"{type(findings).__name__}: {findings}")
        return
    section.add_row(HEADER, [name, *findings.cells])
    section.count_passes(findings.passes)
    for warning in sorted(findings.warnings):
        section.warn(f"{name}: {warning}")
    for column, text in findings.failures.items():
        section.fail(f"{name}, {column}", text)
