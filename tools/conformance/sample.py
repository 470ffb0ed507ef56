"""Picks the cases that `cargo test` replays: for each op, small ones that differ in dtype, and the invalid ones.

opdiff.py --write CASES && sample.py CASES tests/data/tensorflow_answers.zip
"""

from __future__ import annotations

import argparse
import json
import zipfile
from dataclasses import asdict
from pathlib import Path

from .store import Record, Suite, load_arrays

VALID_PER_OP = 5
LARGEST_CASE = 12_000  # bytes; an op whose cases are all larger keeps its smallest
SUFFIXES = ("mlir", "in.npz", "expected.npz")


def files(suite: Suite, record: Record) -> dict[str, bytes]:
    paths = {suffix: suite.path(record.name, suffix) for suffix in SUFFIXES}
    return {suffix: path.read_bytes() for suffix, path in paths.items() if path.exists()}


def choose(suite: Suite) -> list[Record]:
    valid = [record for record in suite.records if not record.raises]
    sizes = {record.name: sum(map(len, files(suite, record).values())) for record in valid}
    small = [record for record in valid if sizes[record.name] <= LARGEST_CASE]
    seen: set[tuple[str, ...]] = set()

    def priority(record: Record) -> tuple[bool, bool]:
        """Cases with elements come first, and among them the first of each dtype."""
        results = load_arrays(suite.path(record.name, "expected.npz")).values()
        kind = (record.about.split("[")[0], *(str(array.dtype) for array in results))
        is_repeat = kind in seen
        seen.add(kind)
        return all(array.size == 0 for array in results), is_repeat

    chosen = sorted(small, key=priority)[:VALID_PER_OP] or sorted(valid, key=lambda record: sizes[record.name])[:1]
    return chosen + [record for record in suite.records if record.raises]


def unpack(archive_path: Path, root: Path) -> list[Suite]:
    """Stores a sample's cases under `root`. A sample records neither families nor the seed, so all get the same."""
    suites = []
    with zipfile.ZipFile(archive_path) as archive:
        for op in archive.namelist():
            suite = Suite(root, family="sample", op=op, seed=0, records=[])
            suite.folder.mkdir(parents=True)
            with archive.open(op) as entry:
                for fields in json.loads(entry.readline()):
                    # An invalid case has no expected results, and so one size fewer.
                    for suffix, size in zip(SUFFIXES, fields.pop("sizes"), strict=False):
                        suite.path(fields["name"], suffix).write_bytes(entry.read(size))
                    suite.records.append(Record.from_json(fields))
            suite.save_index()
            suites.append(suite)
    return suites


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, help="a folder that opdiff.py --write made")
    parser.add_argument("archive", type=Path)
    args = parser.parse_args()
    draft = args.archive.with_suffix(".draft")
    with zipfile.ZipFile(draft, "w") as archive:
        for suite in Suite.find(args.cases):
            # One entry for each op compresses far better than one for each file: an index line, then the files.
            cases = [(record, files(suite, record)) for record in choose(suite)]
            index = [{**asdict(record), "sizes": list(map(len, parts.values()))} for record, parts in cases]
            content = b"".join([json.dumps(index).encode(), b"\n", *(b"".join(parts.values()) for _, parts in cases)])
            archive.writestr(zipfile.ZipInfo(suite.op), content, zipfile.ZIP_DEFLATED, compresslevel=9)
    draft.replace(args.archive)
    print(f"wrote {args.archive.stat().st_size} bytes to {args.archive}")
