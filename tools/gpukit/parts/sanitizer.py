"""Runs programs under NVIDIA's compute-sanitizer: memcheck for bad accesses, racecheck for races in shared memory."""

from __future__ import annotations

import functools
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass

from ..agreement import VARIANTS
from ..host import Failed, Host, OutOfTime
from ..large_cases import LARGE_CASES
from ..program import Program
from ..report import Section
from ..workloads import WORKLOADS, label
from .context import Context

TITLE = "compute-sanitizer"
TIME_SHARE = 16
# The kernels of these cases may share memory between threads. Racecheck is so slow that they run at their small sizes.
RACE_CASES = (
    "conv_norm_residual_relu f32",
    "conv_few_pixels f32",
    "sum_of_all f32",
    "sum_of_long_columns f32",
    "residual_layer_norm f32",
    "softmax_of_long_rows f32",
    "attention_odd f32",
    "transpose_pad_concat f32",
    "conv_transposed f32",
    "top_k_indices f32",
    "where f32",
    "segment_sum f32",
)
# Only the summary shows that the tool watched the process to its end.
CLEAN_SUMMARY = re.compile(r"ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards")
UNSUPPORTED = "Device not supported"


@dataclass(frozen=True)
class Job:
    tool: str
    name: str
    program: Callable[[], Program]


def _find_sanitizer() -> str | None:
    toolkits = [os.environ.get("CUDA_HOME"), "/usr/local/cuda"]
    folders = [*os.get_exec_path(), *(f"{toolkit}/bin" for toolkit in toolkits if toolkit)]
    return shutil.which("compute-sanitizer", path=os.pathsep.join(folders))


def _jobs(context: Context) -> list[Job]:
    catalog = context.catalog
    return [
        *(Job("memcheck", label(name, 1), functools.partial(catalog.workload, name, 1)) for name in WORKLOADS),
        *(Job("racecheck", name, functools.partial(catalog.large_case, name, shrunk=True)) for name in RACE_CASES),
        *(Job("memcheck", name, functools.partial(catalog.large_case, name)) for name in LARGE_CASES),
    ]


def _sanitize(host: Host, sanitizer: str, job: Job) -> dict[str, str | None]:
    """Gives the problem, if any, of each variant."""
    program = job.program()
    output = program.folder / f"{job.tool}.npz"
    # The driver's errors are chainrt's to report, and some of its queries fail by design.
    prefix = [sanitizer, "--tool", job.tool, "--report-api-errors", "no", "--error-exitcode", "9"]
    problems: dict[str, str | None] = {}
    # A plan's values share an arena, in which an overrun goes unseen. At -O0 each has its own allocation.
    for variant in (variant for variant in VARIANTS if variant.applies_to(program)):
        command = variant.command(host, program, output)
        try:
            done = host.execute([*prefix, *command], {"CHAINRT_CUDA_EXACT_MEMORY": "1"})
            log = done.stdout + done.stderr
            problems[variant.name] = None if CLEAN_SUMMARY.search(log) else f"There is no clean summary:\n{log}"
        except Failed as error:
            problems[variant.name] = str(error)
        output.unlink(missing_ok=True)
    return problems


def run(context: Context, section: Section) -> None:
    sanitizer = _find_sanitizer()
    if sanitizer is None:
        section.mark_not_run("compute-sanitizer is not on PATH, in $CUDA_HOME/bin or in /usr/local/cuda/bin.")
        return
    section.note(
        "With `CHAINRT_CUDA_EXACT_MEMORY=1`, memcheck watches the workloads at batch 1 and the large cases, and "
        f"racecheck watches {len(RACE_CASES)} of those cases at small sizes. Each runs optimised, at -O0, and with "
        "TF32 if it has f32 products."
    )
    sanitize = functools.partial(_sanitize, context.host, sanitizer)
    for job, problems in context.host.in_parallel(sanitize, _jobs(context)):
        if isinstance(problems, OutOfTime):
            section.skip(f"{job.tool}, {job.name}")
            continue
        if isinstance(problems, Exception):
            section.fail(f"{job.tool}, {job.name}", f"{type(problems).__name__}: {problems}")
            continue
        for variant, problem in problems.items():
            if problem is None:
                section.count_passes()
            elif UNSUPPORTED in problem:
                section.mark_not_run(f'compute-sanitizer says "{UNSUPPORTED}", as it does in some sandboxes.')
                return
            else:
                section.fail(f"{job.tool}, {job.name}, {variant}", problem)
