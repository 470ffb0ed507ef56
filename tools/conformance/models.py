"""Exports models of many kinds, with TensorFlow's answers, and holds chainrt to them.

  models.py fixtures [NAME...]                   rewrites the tiny ones in tests/data/models, for `cargo test`
  models.py export --dir DIR [NAME...]           writes them at realistic sizes
  models.py check --dir DIR --bin PATH [NAME...] runs chainrt on what was exported (needs NumPy only)

A model's folder holds the model, calls.json, and inputN.npz and expectedN.npz for each call.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).resolve().parents[2] / "tests/data/models"
# Of the largest expected magnitude in a result, as in tests/models.rs.
TOLERANCE = 1e-4


def export(names: Sequence[str], folder: Path, is_large: bool) -> None:
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", TF_ENABLE_ONEDNN_OPTS="0", KERAS_BACKEND="tensorflow")
    from .modelcases import exporting

    if unknown := set(names) - set(exporting.MODELS):
        sys.exit(f"no such model: {', '.join(sorted(unknown))}; there are {', '.join(exporting.MODELS)}")
    for name in names or exporting.MODELS:
        exporting.export(name, folder / name, is_large)
        print(f"exported {name}", flush=True)


def pack(folder: Path, destination: Path) -> None:
    destination.parent.mkdir(exist_ok=True)
    draft = destination.with_suffix(".partial")
    with zipfile.ZipFile(draft, "w") as archive:
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            undated = zipfile.ZipInfo(file.relative_to(folder).as_posix())
            archive.writestr(undated, file.read_bytes(), zipfile.ZIP_DEFLATED, 9)
    draft.replace(destination)


def difference(got: np.ndarray, want: np.ndarray) -> float:
    """Only floats may differ at all."""
    if got.shape != want.shape or not (got.dtype == want.dtype or got.dtype.kind == want.dtype.kind == "S"):
        return np.inf
    if np.array_equal(got, want):
        return 0.0
    return float(np.abs(got - want).max() / np.abs(want).max()) if want.dtype.kind == "f" else np.inf


def check_call(command: Sequence[str | Path], expected: Path) -> tuple[bool, str]:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "output.npz")
        done = subprocess.run([*command, "--output", output], capture_output=True, text=True, errors="replace")
        if done.returncode:
            return False, done.stderr.strip()
        got, want = dict(np.load(output)), dict(np.load(expected))
    if set(got) != set(want):
        return False, f"the results are {sorted(got)}, not {sorted(want)}"
    differences = {name: difference(got[name], want[name]) for name in want}
    passed = all(value <= TOLERANCE for value in differences.values())
    return passed, ", ".join(f"{name} {value:.0e}" for name, value in differences.items())


def check(binary: str, folder: Path) -> bool:
    """Each call is a process of its own, so of a model that keeps state only the first is made."""
    facts, verdicts = json.loads((folder / "calls.json").read_text()), []
    command = [binary, "run", folder / facts["file"]]
    command += [f"--{option}={','.join(facts[option])}" for option in ("tags", "outputs") if facts[option]]
    for number, entry in enumerate(facts["entries"][: 1 if facts["keeps_state"] else None]):
        call = [*command, "--entry", entry, "--input", folder / f"input{number}.npz"]
        passed, remark = check_call(call, folder / f"expected{number}.npz")
        print(f"{'ok  ' if passed else 'FAIL'} {folder.name} {number}: {remark}", flush=True)
        verdicts.append(passed)
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["fixtures", "export", "check"])
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--dir", type=Path, help="where the models of realistic size are")
    parser.add_argument("--bin", help="the chainrt executable to check")
    args = parser.parse_intermixed_args()
    if args.command == "fixtures":
        with tempfile.TemporaryDirectory() as scratch:
            export(args.names, Path(scratch), is_large=False)
            for folder in Path(scratch).iterdir():
                pack(folder, FIXTURES / f"{folder.name}.zip")
        return 0
    directory = args.dir or parser.error(f"{args.command} needs --dir")
    if args.command == "export":
        export(args.names, directory, is_large=True)
        return 0
    binary = args.bin or parser.error("check needs --bin")
    folders = [directory / name for name in args.names] or sorted(directory.iterdir())
    verdicts = [check(binary, folder) for folder in folders]
    print(f"{sum(verdicts)} of {len(verdicts)} models match TensorFlow")
    return 0 if verdicts and all(verdicts) else 1
