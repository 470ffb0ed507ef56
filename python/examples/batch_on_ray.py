"""Scores the shards of a Parquet dataset on two workers of Ray Data. The program reaches them by being pickled.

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
import pyarrow as pa
import pyarrow.parquet as pq
import ray
from numpy.typing import NDArray

import chainrt

SHARDS, ROWS, WORKERS = 20, 100, 2


class Scorer:
    def __init__(self, program: chainrt.Program) -> None:
        self.program = program

    def __call__(self, batch: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        images = np.stack(list(batch["pixels"])).reshape(-1, 8, 8)
        return {"id": batch["id"], "digit": self.program.run(images)["digit"].numpy()}


@contextmanager
def local_cluster() -> Iterator[None]:
    # Unless it finds this file in the home folder, Ray asks the clouds' metadata addresses where it is running.
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home)
        # One CPU is left for the tasks that read and write.
        ray.init("local", num_cpus=WORKERS + 1, include_dashboard=False, object_store_memory=100 << 20)
        try:
            yield
        finally:
            ray.shutdown()


def main() -> None:
    program = chainrt.load(Path(__file__).parents[2] / "examples/digits/model.mlir", threads=1)
    images = np.random.default_rng(0).uniform(0, 16, (SHARDS * ROWS, 8, 8)).astype(np.float32)
    with tempfile.TemporaryDirectory() as shards, tempfile.TemporaryDirectory() as scores, local_cluster():
        for shard, ids in enumerate(np.arange(len(images)).reshape(SHARDS, ROWS)):
            table = pa.table({"id": ids, "pixels": list(images[ids].reshape(ROWS, -1))})
            pq.write_table(table, Path(shards, f"{shard}.parquet"))
        pool = ray.data.ActorPoolStrategy(size=WORKERS)
        dataset = ray.data.read_parquet(shards)
        dataset.map_batches(Scorer, fn_constructor_args=[program], compute=pool, batch_size=ROWS).write_parquet(scores)
        digits = pq.read_table(scores).sort_by("id")["digit"].to_numpy()
    is_same = np.array_equal(digits, program.run(images)["digit"])
    print(f"{len(digits)} images in {SHARDS} shards; the same as here: {is_same}")


if __name__ == "__main__":
    main()
