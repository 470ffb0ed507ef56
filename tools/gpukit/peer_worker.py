"""The process that runs one peer: `python -m gpukit.peer_worker PEER FOLDER SETTINGS_JSON DEVICE DEADLINE`.

It appends each event to a file as a line of JSON, so that a crash or a time-out loses none that came before.
"""

from __future__ import annotations

import itertools
import json
import statistics
import sys
import time
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from .backends.peer import Call, Peer, Prepared
from .host import Deadline
from .settings import Settings
from .workloads import WORKLOADS, draw_model, input_stream

EVENTS = "events.jsonl"


def load_peer(name: str, on_gpu: bool) -> Peer:
    if name == "PyTorch":
        from .backends.pytorch import TorchPeer

        return TorchPeer(on_gpu)
    from .backends.xla import JaxPeer

    return JaxPeer(on_gpu)


def median_ms(call: Call, calls: int) -> float:
    for _ in range(1 + calls // 10):
        call()
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


class Worker:
    def __init__(self, peer: Peer, folder: Path, settings: Settings) -> None:
        self._peer = peer
        self._folder = folder
        self._settings = settings

    def emit(self, kind: str, **fields: Any) -> None:
        with (self._folder / EVENTS).open("a") as events:
            print(json.dumps({"kind": kind, **fields}), file=events)

    def measure_roofline(self) -> None:
        elements = self._settings.size(1 << 28, 1 << 16)
        side = self._settings.size(8192, 64)
        calls = self._settings.size(20, 2)
        self.emit(
            "roofline",
            bytes_per_ms=8 * elements / median_ms(self._peer.start_copy(elements), calls),
            f32_flops_per_ms=2 * side**3 / median_ms(self._peer.start_matmul(side, tf32=False), calls),
            tf32_flops_per_ms=2 * side**3 / median_ms(self._peer.start_matmul(side, tf32=True), calls),
        )

    def measure_workload(self, name: str) -> None:
        model = draw_model(name, self._settings)
        prepared: dict[tuple[int, bool], Future[Prepared]] = {}
        # Compiling takes most of JAX's time, so the variants compile together. All finish before any is timed.
        with ThreadPoolExecutor() as pool:
            for batch, tf32 in itertools.product(self._settings.batches, (False, True)):
                inputs = model.draw_inputs(input_stream(name, batch, self._settings), batch)
                prepared[batch, tf32] = pool.submit(self._peer.prepare, model, inputs, tf32)
        for (batch, tf32), mode in itertools.product(prepared, self._peer.modes):
            try:
                variant = prepared[batch, tf32].result()
                call = variant.start(mode)
                milliseconds = median_ms(call, self._settings.timed_calls)
                result = self._folder / f"{name}-{batch}-{mode}-{tf32}.npy"
                np.save(result, variant.to_numpy(call()))
            except Exception:
                self.emit("error", subject=f"{name} at batch {batch}, {mode}", text=traceback.format_exc())
            else:
                self.emit("time", workload=name, batch=batch, mode=mode, tf32=tf32, ms=milliseconds, result=str(result))


def main() -> None:
    name, folder, settings, device, deadline = sys.argv[1:]
    peer = load_peer(name, on_gpu=device == "gpu")
    worker = Worker(peer, Path(folder), Settings(**json.loads(settings)))
    worker.emit("start", description=peer.description)
    try:
        worker.measure_roofline()
    except Exception:
        worker.emit("error", subject="the roofline", text=traceback.format_exc())
    for workload in WORKLOADS:
        if Deadline(float(deadline)).has_passed:
            worker.emit("skipped", workload=workload)
        else:
            worker.measure_workload(workload)


if __name__ == "__main__":
    main()
