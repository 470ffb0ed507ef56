"""The Markdown report. Every change rewrites the file, so a run that is killed leaves all that it had found."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from .files import replacing

MAX_FAILURE_LINES = 40
MAX_SKIPPED_NAMES = 12
FAILED = "**FAILED**"
REHEARSAL = (
    "**This is a rehearsal. No time in this report is a measurement.** The sizes are small, the peers run on the CPU, "
    "and the GPU may be the test double."
)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def _excerpt(text: str) -> str:
    lines = text.splitlines()
    if len(lines) > MAX_FAILURE_LINES:
        lines = [*lines[: MAX_FAILURE_LINES // 2], "...", *lines[-MAX_FAILURE_LINES // 2 :]]
    return "\n".join(f"    {line[:300]}" for line in lines)


class Section:
    """The findings of one part. Only the main thread changes a section."""

    def __init__(self, report: Report, title: str) -> None:
        self.title = title
        self.passes = 0
        self.failures: list[tuple[str, str]] = []
        self.is_incomplete = False
        self._report = report
        self._notes: list[str] = []
        self._skipped: list[str] = []
        self._tables: dict[tuple[str, ...], list[list[str]]] = {}
        self._state = "not started"
        self._started = 0.0
        self._seconds = 0.0

    def start(self) -> None:
        self._state = "unfinished"
        self._started = time.monotonic()
        print(f"gpucheck: {self.title}", file=sys.stderr)
        self._report.save()

    def finish(self) -> None:
        if not (self.passes or self.failures or self.is_incomplete):
            self.fail("the part", "It checked nothing.")
        self._state = FAILED if self.failures else "incomplete" if self.is_incomplete else "passed"
        self._seconds = time.monotonic() - self._started
        if self._skipped:
            names = "; ".join(self._skipped[:MAX_SKIPPED_NAMES])
            more = len(self._skipped) - MAX_SKIPPED_NAMES
            self.warn(f"Not run within --time-limit: {names}{f'; and {more} more' if more > 0 else ''}.")
        print(f"gpucheck: {self.passes} passed, {len(self.failures)} failed in {self._seconds:.0f} s", file=sys.stderr)
        self._report.save()

    def leave_out(self, reason: str) -> None:
        self._state = "left out"
        self.warn(f"Left out: {reason}")

    def count_passes(self, count: int = 1) -> None:
        self.passes += count
        self._report.save()

    def fail(self, subject: str, text: str) -> None:
        self.failures.append((subject, text))
        print(f"gpucheck: FAIL {subject}\n{_excerpt(text)}", file=sys.stderr)
        self._report.save()

    def note(self, text: str) -> None:
        self._notes.append(text)
        self._report.save()

    def warn(self, text: str) -> None:
        print(f"gpucheck: {self.title}: {text}", file=sys.stderr)
        self.note(text)

    def mark_not_run(self, reason: str) -> None:
        """Records that something which was asked for cannot run on this host."""
        self.is_incomplete = True
        self.warn(f"Not run: {reason}")

    def skip(self, subject: str) -> None:
        """Records that there was no time left for a check."""
        self.is_incomplete = True
        self._skipped.append(subject)

    def add_row(self, header: Sequence[str], cells: Sequence[str]) -> None:
        """Adds a row to the table that has this header. Rows are sorted by their first cell."""
        rows = self._tables.setdefault(tuple(header), [])
        rows.append(list(cells))
        rows.sort(key=lambda row: row[0])
        self._report.save()

    def summary(self) -> list[str]:
        seconds = f"{self._seconds:.0f}" if self._seconds else ""
        return [self.title, self._state, str(self.passes), str(len(self.failures)), seconds]

    def paragraphs(self) -> list[str]:
        tables = [_table(header, rows) for header, rows in self._tables.items()]
        failures = [f"{FAILED} {subject}:\n\n{_excerpt(text)}" for subject, text in self.failures]
        return [f"## {self.title}", *self._notes, *tables, *failures]


class Report:
    def __init__(self, path: Path, facts: dict[str, str], titles: Iterable[str], is_rehearsal: bool) -> None:
        self.sections = {title: Section(self, title) for title in titles}
        self.verdict = "**Unfinished.** The run is still going, or was stopped."
        self._path = path
        self._facts = facts
        self._is_rehearsal = is_rehearsal
        self.save()

    def finish(self) -> int:
        """Writes the verdict, and gives the exit status."""
        failures = sum(len(section.failures) for section in self.sections.values())
        if failures:
            self.verdict, status = f"Failed checks: {failures}.", 1
        elif any(section.is_incomplete for section in self.sections.values()):
            self.verdict, status = "Nothing failed, but some checks could not run.", 3
        else:
            self.verdict, status = "Every part that was run passed.", 0
        self.save()
        return status

    def save(self) -> None:
        paragraphs = ["# chainrt on a GPU"]
        if self._is_rehearsal:
            paragraphs.append(REHEARSAL)
        paragraphs.append(self.verdict)
        paragraphs.append("\n".join(f"- {name}: {value}" for name, value in self._facts.items()))
        summaries = (section.summary() for section in self.sections.values())
        paragraphs.append(_table(["part", "outcome", "passed", "failed", "seconds"], summaries))
        for section in self.sections.values():
            paragraphs += section.paragraphs()
        with replacing(self._path) as draft:
            draft.write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")
