"""Times the workloads, one process at a time, beside the peers and the roofline."""

from __future__ import annotations

import itertools

from ..backends.cost import Cost
from ..host import Failed
from ..peers import PeerRun, Roofline
from ..report import FAILED, REHEARSAL, Section
from ..workloads import label
from .context import Context

TITLE = "Times"
TIME_SHARE = 12
METHOD = (
    "Times are in milliseconds, and each is the median of {calls} calls after a warm-up. Inputs and results stay on "
    "the device, and every call waits for it. `ratio` is chainrt's time over the fastest peer's. PyTorch runs "
    "channels-last with cuDNN's search on, without folding batch norm and without `torch.compile`. The roofline is the "
    "longer of two times: the direct matmuls and convolutions at the rate of a large matmul, and one pass over the "
    "inputs, weights and result at the rate of a large copy. Data that fits in the L2 cache can beat it."
)


def _best_roofline(peers: list[PeerRun]) -> Roofline | None:
    measured = [peer.roofline for peer in peers if peer.roofline]
    if not measured:
        return None
    return Roofline(
        bytes_per_ms=max(roofline.bytes_per_ms for roofline in measured),
        f32_flops_per_ms=max(roofline.f32_flops_per_ms for roofline in measured),
        tf32_flops_per_ms=max(roofline.tf32_flops_per_ms for roofline in measured),
    )


def _roofline_cells(roofline: Roofline, cost: Cost, tf32: bool, chainrt_ms: float) -> dict[str, str]:
    arithmetic_ms = cost.flops / (roofline.tf32_flops_per_ms if tf32 else roofline.f32_flops_per_ms)
    memory_ms = cost.bytes / roofline.bytes_per_ms
    least_ms = max(arithmetic_ms, memory_ms)
    return {
        "roofline": f"{least_ms:.4f}",
        "bound by": "arithmetic" if arithmetic_ms > memory_ms else "memory",
        "reached": f"{least_ms / chainrt_ms:.0%}",
    }


def run(context: Context, section: Section) -> None:
    host = context.host
    if host.is_rehearsal:
        section.note(REHEARSAL)
    section.note(METHOD.format(calls=host.settings.timed_calls))
    peers = list(context.peers.runs(section))
    roofline = _best_roofline(peers)
    if roofline:
        section.note(
            f"Best rates of the peers: copy {roofline.bytes_per_ms / 1e6:.0f} GB/s, read and written; matmul "
            f"{roofline.f32_flops_per_ms / 1e9:.2f} TFLOP/s in f32, {roofline.tf32_flops_per_ms / 1e9:.2f} in TF32."
        )
    else:
        section.mark_not_run("There is no roofline, because no peer measured it.")
    timings = [(f"{peer.name} {timing.mode}", timing) for peer in peers for timing in peer.timings]
    peer_columns = list(dict.fromkeys(column for column, _ in timings))
    header = ["case", "precision", "chainrt", *peer_columns, "ratio", "roofline", "bound by", "reached", "first call"]

    for (name, batch), tf32 in itertools.product(context.catalog.workload_keys, (False, True)):
        precision = "TF32" if tf32 else "f32"
        if host.deadline.has_passed:
            section.skip(f"{label(name, batch)}, {precision}")
            continue
        peer_ms = {
            column: timing.ms
            for column, timing in timings
            if (timing.workload, timing.batch, timing.tf32) == (name, batch, tf32)
        }
        row = {"case": label(name, batch), "precision": precision, "chainrt": FAILED}
        row |= {column: f"{ms:.3f}" for column, ms in peer_ms.items()}
        try:
            program = context.catalog.workload(name, batch)
            figures = program.bench(host, ["--tf32"] if tf32 else [], host.settings.timed_calls)
        except Failed as error:
            section.fail(f"{row['case']}, {row['precision']}", str(error))
        else:
            section.count_passes()
            median_ms = figures["median_ms"]
            row |= {"chainrt": f"{median_ms:.3f}", "first call": f"{figures['first_ms']:.0f}"}
            if peer_ms:
                row["ratio"] = f"{median_ms / min(peer_ms.values()):.2f}"
            if roofline:
                row |= _roofline_cells(roofline, context.catalog.cost(name, batch), tf32, median_ms)
        section.add_row(header, [row.get(column, "") for column in header])
