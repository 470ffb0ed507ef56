"""Starts `peer_worker` for each framework that is installed, and reads what it measured."""

from __future__ import annotations

import importlib.util
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .host import Failed, Host
from .peer_worker import EVENTS
from .report import Section

MODULES = {"PyTorch": "torch", "JAX": "jax"}
TIME_LIMIT_SECONDS = 300


@dataclass(frozen=True)
class Timing:
    workload: str
    batch: int
    mode: str
    tf32: bool
    ms: float
    # The path of the last call's result.
    result: str


@dataclass(frozen=True)
class Roofline:
    bytes_per_ms: float
    f32_flops_per_ms: float
    tf32_flops_per_ms: float


@dataclass
class PeerRun:
    name: str
    # The description is empty if the peer could not start, and `problems` then says why.
    description: str = ""
    roofline: Roofline | None = None
    timings: list[Timing] = field(default_factory=list)
    problems: list[tuple[str, str]] = field(default_factory=list)
    skipped_workloads: list[str] = field(default_factory=list)


class Peers:
    """Runs each peer once, for both the check of the models and the table of times."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._runs: dict[str, PeerRun] = {}

    def runs(self, section: Section) -> Iterator[PeerRun]:
        """Gives the peers that started, and records in `section` what went wrong with any."""
        has_peer = False
        for name, module in MODULES.items():
            if not importlib.util.find_spec(module):
                section.warn(f"{name} is not installed.")
                continue
            if name not in self._runs:
                self._runs[name] = self._run(name)
            run = self._runs[name]
            if not run.description:
                reason = run.problems[0][1].splitlines()[-1]
                section.mark_not_run(f"{name} is installed but cannot start: {reason}")
                continue
            has_peer = True
            section.note(f"Peer: {run.description}.")
            for subject, text in run.problems:
                section.fail(f"{name}: {subject}", text)
            for workload in run.skipped_workloads:
                section.skip(f"{name}: {workload}")
            yield run
        if not has_peer:
            section.mark_not_run("There is no peer to compare with: install PyTorch or JAX.")

    def _run(self, name: str) -> PeerRun:
        folder = self._host.scratch / name
        folder.mkdir()
        (folder / EVENTS).touch()
        settings = json.dumps(asdict(self._host.settings))
        device = "cpu" if self._host.is_rehearsal else "gpu"
        deadline = str(self._host.deadline.moment)
        command = [sys.executable, "-m", "gpukit.peer_worker", name, str(folder), settings, device, deadline]
        run = PeerRun(name)
        try:
            # JAX would otherwise reserve most of the GPU's memory, and fail on a GPU that is shared.
            variables = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
            self._host.execute(command, variables, TIME_LIMIT_SECONDS, folder=Path(__file__).resolve().parents[1])
        except Failed as error:
            run.problems.append(("its process", str(error)))
        for event in map(json.loads, (folder / EVENTS).read_text().splitlines()):
            match event.pop("kind"):
                case "start":
                    run.description = event["description"]
                case "roofline":
                    run.roofline = Roofline(**event)
                case "time":
                    run.timings.append(Timing(**event))
                case "skipped":
                    run.skipped_workloads.append(event["workload"])
                case "error":
                    run.problems.append((event["subject"], event["text"]))
        return run
