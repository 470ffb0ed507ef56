"""Checks the workloads on the GPU against the CPU, and then against every way in which the peers run them."""

from __future__ import annotations

import numpy as np

from .. import agreement
from ..host import Failed
from ..peers import Timing
from ..report import FAILED, Section
from ..workloads import label
from .context import Context

TITLE = "Models"
TIME_SHARE = 35
# A peer may convolve by Winograd's method, whose error of about 5e-5 is the whole of chainrt's own tolerance.
PEER_F32_TOLERANCE = 2e-4
PEER_HEADER = ("case", "peer", "precision", "tolerance", "difference from chainrt's optimised f32 result")


def _compare_with_peer(context: Context, section: Section, peer: str, timing: Timing) -> None:
    precision = "TF32" if timing.tf32 else "f32"
    tolerance = agreement.TF32_TOLERANCE if timing.tf32 else PEER_F32_TOLERANCE
    cells = [label(timing.workload, timing.batch), f"{peer} {timing.mode}", precision]
    try:
        ours = agreement.kept_result(context.catalog.workload(timing.workload, timing.batch))
        if not ours.exists():
            raise Failed("chainrt gave no result to compare")
        error = agreement.relative_error(np.load(ours), np.load(timing.result), tolerance)
    except Failed as failure:
        section.fail(", ".join(cells), str(failure))
        section.add_row(PEER_HEADER, [*cells, f"{tolerance:.0e}", FAILED])
    else:
        section.count_passes()
        section.add_row(PEER_HEADER, [*cells, f"{tolerance:.0e}", f"{error:.0e}"])


def run(context: Context, section: Section) -> None:
    def check(key: tuple[str, int]) -> agreement.Findings:
        return agreement.check(context.host, context.catalog.workload(*key), keeps_result=True)

    section.note(agreement.METHOD)
    for key, findings in context.host.in_parallel(check, context.catalog.workload_keys):
        agreement.record(section, label(*key), findings)
    for peer in context.peers.runs(section):
        for timing in peer.timings:
            _compare_with_peer(context, section, peer.name, timing)
