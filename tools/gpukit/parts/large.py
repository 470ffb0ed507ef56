"""Checks the large cases on the GPU against the CPU."""

from __future__ import annotations

from .. import agreement
from ..large_cases import LARGE_CASES
from ..report import Section
from .context import Context

TITLE = "Large cases"
TIME_SHARE = 12


def run(context: Context, section: Section) -> None:
    def check(name: str) -> agreement.Findings:
        return agreement.check(context.host, context.catalog.large_case(name))

    section.note(agreement.METHOD)
    for name, findings in context.host.in_parallel(check, LARGE_CASES):
        agreement.record(section, name, findings)
