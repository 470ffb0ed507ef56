"""Packs the kit: the stripped binary, these scripts, and the stored cases that run on a GPU."""

from __future__ import annotations

import shutil
import subprocess
import tarfile
from pathlib import Path

from conformance.sample import files
from conformance.store import Suite

from .files import replacing
from .host import Unusable
from .stored_cases import PACKED_CASES, ROOT

FOLDER = "chainrt-gpu-kit"
PACKED_BINARY = ROOT / "chainrt"
# The limit is on the compressed archive, which even a debug build fits.
MAX_BYTES = 40_000_000
# The other modules of `conformance` need TensorFlow.
CONFORMANCE_MODULES = ("__init__", "compare", "placement", "replay", "sample", "store")


def _copy_scripts(kit: Path) -> None:
    conformance = [ROOT / "conformance" / f"{module}.py" for module in CONFORMANCE_MODULES]
    for script in [ROOT / "gpucheck.py", *(ROOT / "gpukit").rglob("*.py"), *conformance]:
        copy = kit / script.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(script, copy)


def _copy_cases(suites: list[Suite], root: Path) -> None:
    for suite in suites:
        copy = suite.moved(root)
        copy.folder.mkdir(parents=True)
        copy.save_index()
        for record in suite.records:
            for suffix, content in files(suite, record).items():
                copy.path(record.name, suffix).write_bytes(content)


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def pack(binary: Path, suites: list[Suite], archive: Path, scratch: Path) -> None:
    if not archive.name.endswith((".tar.gz", ".tgz")):
        raise Unusable(f"{archive} must end in .tar.gz or .tgz")
    kit = scratch / FOLDER
    _copy_scripts(kit)
    _copy_cases(suites, kit / PACKED_CASES.name)
    subprocess.run(["strip", "-o", kit / PACKED_BINARY.name, binary], check=True)
    with replacing(archive) as draft:
        with tarfile.open(draft, "w:gz", compresslevel=6) as tar:
            tar.add(kit, FOLDER, filter=_without_owner)
        size = draft.stat().st_size
        if size >= MAX_BYTES:
            limit = f"{size / 1e6:.1f} MB, and must be under {MAX_BYTES / 1e6:.0f} MB"
            raise Unusable(f"the kit would take {limit}: pack a release build, or fewer cases")
    cases = sum(len(suite.records) for suite in suites)
    print(f"Wrote {archive}: {size / 1e6:.1f} MB, with {cases} stored cases. On the GPU's host, run")
    print(f"  tar -xzf {archive.name} && python3 {FOLDER}/gpucheck.py")
