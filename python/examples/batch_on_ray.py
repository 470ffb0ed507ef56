"""Scores batches on two Ray workers. The program is loaded once, and reaches them by being pickled.

It starts a cluster of its own on loopback; to use yours, call `ray.init` in place of `local_cluster`.
"""

import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Ray reads this when it is imported. Without it, a local cluster listens on every network of the machine.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import numpy as np
import ray
from numpy.typing import NDArray

import chainrt


class Scorer:
    def __init__(self, program: chainrt.Program) -> None:
        self.program = program

    def score(self, images: NDArray[np.float32]) -> tuple[int, NDArray[np.int32]]:
        return os.getpid(), np.asarray(self.program.run(images)["digit"])


@contextmanager
def local_cluster() -> Iterator[None]:
    # Unless it finds this file in the home folder, Ray asks the clouds' metadata addresses where it is running.
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home)
        ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
        try:
            yield
        finally:
            ray.shutdown()


def main() -> None:
    program = chainrt.load(Path(__file__).parents[2] / "examples/digits/model.mlir", threads=1)
    batches = np.random.default_rng(0).uniform(0, 16, (20, 100, 8, 8)).astype(np.float32)
    with local_cluster():
        workers: list[Any] = [ray.remote(Scorer).remote(program) for _ in range(2)]
        results = ray.get([workers[index % 2].score.remote(batch) for index, batch in enumerate(batches)])
    digits = np.concatenate([digits for _, digits in results])
    is_same = np.array_equal(digits, program.run(np.concatenate(batches))["digit"])
    print(f"{len(digits)} images on {len({pid for pid, _ in results})} workers; the same as here: {is_same}")


if __name__ == "__main__":
    main()
