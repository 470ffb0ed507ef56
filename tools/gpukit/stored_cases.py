"""Finds the stored cases of TensorFlow's answers that a binary says it can run wholly on a GPU."""

from __future__ import annotations

from json import JSONDecodeError
from pathlib import Path
from subprocess import CalledProcessError
from zipfile import BadZipFile

from conformance import sample
from conformance.placement import wholly_on_gpu
from conformance.store import Suite

from .host import Unusable

# This is the root of an unpacked kit, or `tools` in a checkout.
ROOT = Path(__file__).resolve().parents[1]
PACKED_CASES = ROOT / "cases"
COMMITTED_SAMPLE = ROOT.parent / "tests/data/tensorflow_answers.zip"


def find(folder: Path | None, binary: Path, scratch: Path) -> list[Suite]:
    """The cases come from `folder` if it is given, or else from the kit, or else from the checkout's sample."""
    source = folder or (PACKED_CASES if PACKED_CASES.is_dir() else COMMITTED_SAMPLE)
    try:
        suites = Suite.find(source) if source.is_dir() else sample.unpack(source, scratch / "sample")
    except (ValueError, KeyError, TypeError, BadZipFile) as error:
        raise Unusable(f"the cases in {source} are damaged: {type(error).__name__}: {error}") from error
    try:
        suites = wholly_on_gpu(suites, str(binary))
    except (CalledProcessError, JSONDecodeError) as error:
        raise Unusable(f"{binary} does not list its ops as chainrt does: {error}") from error
    if not suites:
        raise Unusable(f"{source} has no case that runs wholly on a GPU")
    return suites
