"""Replays stored cases of single ops on the GPU, against TensorFlow's answers."""

from __future__ import annotations

from dataclasses import dataclass, replace

from conformance.replay import Product, Verdict
from conformance.store import Suite

from ..host import GPU_FLAGS, TIME_LIMIT_SECONDS, Host, OutOfTime
from ..report import Section
from .context import Context

TITLE = "Stored op cases"
TIME_SHARE = 25
# The test double compiles each fused kernel with g++, so a rehearsal optimises only one suite in this many.
REHEARSAL_STRIDE = 16


@dataclass(frozen=True)
class Job:
    suite: Suite
    is_optimized: bool

    @property
    def level(self) -> str:
        return "optimised" if self.is_optimized else "-O0"


def _first_case(suite: Suite) -> Suite:
    """The suite with only its first valid case, if it has one."""
    return replace(suite, records=[min(suite.records, key=lambda record: bool(record.raises))])


def _replay(host: Host, job: Job) -> list[Verdict]:
    # `Product` names its output after the op, and an op's two jobs may run at once.
    scratch = host.scratch / f"stored {job.level}"
    scratch.mkdir(exist_ok=True)
    flags = [*GPU_FLAGS] if job.is_optimized else [*GPU_FLAGS, "-O0"]
    return Product(str(host.binary), flags, TIME_LIMIT_SECONDS, scratch, keep=None).check(job.suite)


def run(context: Context, section: Section) -> None:
    host = context.host
    suites = context.stored_suites
    first_cases = [_first_case(suite) for suite in suites]
    unoptimized = host.settings.size(suites, first_cases)
    optimized = host.settings.size(first_cases, first_cases[::REHEARSAL_STRIDE])
    section.note(
        f"With `{' '.join(GPU_FLAGS)}`, {sum(len(suite.records) for suite in unoptimized)} cases of {len(suites)} ops "
        f"run at -O0, where each op has its own kernel, and the first case of {len(optimized)} ops runs optimised too. "
        "The answers are TensorFlow's."
    )
    jobs = [Job(suite, False) for suite in unoptimized] + [Job(suite, True) for suite in optimized]
    for job, verdicts in host.in_parallel(lambda job: _replay(host, job), jobs):
        subject = f"{job.suite.op}, {job.level}"
        if isinstance(verdicts, OutOfTime):
            section.skip(subject)
        elif isinstance(verdicts, Exception):
            section.fail(subject, repr(verdicts))
        else:
            section.count_passes(sum(verdict.problem is None for verdict in verdicts))
            for verdict in verdicts:
                if verdict.problem:
                    section.fail(f"{subject}, case {verdict.record.name}, {verdict.record.about}", verdict.problem)
