"""The machine that the kit runs on: its chainrt binary, its scratch folder, and the processes that it starts."""

from __future__ import annotations

import math
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from .settings import Settings

GPU = "GPU:0"
# Without strict placement, an op that ran on the host would pass for a check of the GPU.
GPU_FLAGS = ("--device", GPU, "--strict-placement")
# A process may have to wait for NVRTC, and for all the others that start with it.
TIME_LIMIT_SECONDS = 120

Item = TypeVar("Item")
Result = TypeVar("Result")


class Unusable(Exception):
    """The command cannot do its work. This says nothing about chainrt's correctness."""


class Failed(Exception):
    """A process failed, or gave a wrong result."""


class OutOfTime(Exception):
    """Work was not started, because its part had used up its share of the time limit."""


@dataclass
class Deadline:
    """When the current part stops starting work. What has started may finish, so a late run has no false failures."""

    # The moment is in seconds since the epoch, so that a peer's process can be given it.
    moment: float = math.inf

    @property
    def has_passed(self) -> bool:
        return time.time() >= self.moment


@dataclass(frozen=True)
class Host:
    binary: Path
    scratch: Path
    settings: Settings
    jobs: int
    is_rehearsal: bool
    deadline: Deadline = field(default_factory=Deadline)

    def execute(
        self,
        command: Sequence[str | Path],
        variables: Mapping[str, str] | None = None,
        time_limit: float = TIME_LIMIT_SECONDS,
        folder: Path | None = None,
    ) -> subprocess.CompletedProcess[str]:
        try:
            done = subprocess.run(
                command,
                env={**os.environ, **(variables or {})},
                cwd=folder,
                timeout=time_limit,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
            )
        except subprocess.TimeoutExpired as error:
            raise Failed(f"stopped after {time_limit} s") from error
        except OSError as error:
            raise Failed(str(error)) from error
        if done.returncode != 0:
            ending = f"killed by signal {-done.returncode}" if done.returncode < 0 else f"exit status {done.returncode}"
            raise Failed(f"{ending}\n{done.stdout}{done.stderr}".rstrip())
        return done

    def in_parallel(
        self, task: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result | Exception]]:
        """Gives each item with its result as soon as that is ready. An exception stops only its own item."""

        def start_in_time(item: Item) -> Result:
            if self.deadline.has_passed:
                raise OutOfTime
            return task(item)

        pool = ThreadPoolExecutor(self.jobs)
        try:
            futures = {pool.submit(start_in_time, item): item for item in items}
            for future in as_completed(futures):
                try:
                    outcome: Result | Exception = future.result()
                except Exception as error:
                    outcome = error
                yield futures[future], outcome
        finally:
            pool.shutdown(cancel_futures=True)

    def describe_gpu(self) -> str:
        try:
            listing = self.execute([self.binary, "devices"]).stdout
        except Failed as error:
            raise Unusable(f"{self.binary} does not list its devices: {error}") from error
        gpu = next((line.removeprefix(GPU).strip() for line in listing.splitlines() if line.startswith(GPU)), None)
        if gpu is None:
            raise Unusable(f"chainrt has no {GPU}:\n{listing.rstrip()}")
        if "test double" in gpu and not self.is_rehearsal:
            raise Unusable(f"{GPU} is the test double, which allows only --rehearse")
        return gpu
