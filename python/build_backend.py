"""Builds the package with maturin, and puts the `chainrt` command in its wheel.

maturin builds either an extension or a program, so it runs twice, with the same `build-args`.
"""

import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import build_editable, build_sdist, get_requires_for_build_editable, get_requires_for_build_sdist

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

Settings = Mapping[str, Any] | None

PACKAGE = Path(__file__).resolve().parent
# maturin copies a folder of this name into the wheel, and installers put its `scripts` on the PATH.
DATA = PACKAGE / "chainrt._native.data"


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    linkers = ["ziglang>=0.13,<0.16"] if "--zig" in maturin.get_maturin_pep517_args(config_settings) else []
    return maturin.get_requires_for_build_wheel(config_settings) + linkers


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    arguments = maturin.get_maturin_pep517_args(config_settings)
    for flag, default in {"--profile": "release", "--compatibility": "off"}.items():
        if not any(argument.startswith(flag) for argument in arguments):
            arguments.append(f"{flag}={default}")
    try:
        with tempfile.TemporaryDirectory() as out:
            build = ["maturin", "build", "--bindings=bin", "--locked", "--strip", f"--out={out}", *arguments]
            subprocess.run(build, cwd=PACKAGE.parent, check=True)
            with zipfile.ZipFile(next(Path(out).glob("*.whl"))) as wheel:
                name = next(name for name in wheel.namelist() if ".data/scripts/" in name)
                command = DATA / "scripts" / Path(name).name
                command.parent.mkdir(parents=True, exist_ok=True)
                command.write_bytes(wheel.read(name))
                command.chmod(0o755)
        return maturin.build_wheel(wheel_directory, config_settings, metadata_directory)
    finally:
        shutil.rmtree(DATA, ignore_errors=True)
