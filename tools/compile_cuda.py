#!/usr/bin/env python3
"""Compiles every CUDA module with a given NVRTC, which needs no card. A warning counts as a failure.

compile_cuda.py .../libnvrtc.so.12 sm_80 sm_90
"""

from __future__ import annotations

import argparse
import ctypes
import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "kernels/cuda"
OPTIONS = ["--std=c++17"]


def strings(items: Iterable[bytes]) -> ctypes.Array[ctypes.c_char_p]:
    listed = list(items)
    return (ctypes.c_char_p * len(listed))(*listed)


def load(path: Path) -> ctypes.CDLL:
    # NVRTC opens this one by name, and a wheel's folder is not on the loader's path.
    for builtins in path.parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(str(builtins))
    return ctypes.CDLL(str(path))


def compile_module(nvrtc: ctypes.CDLL, module: Path, target: str) -> tuple[bytes, str]:
    """Gives the cubin, and what went wrong if anything did."""
    headers, program = sorted(SOURCES.glob("*.cuh")), ctypes.c_void_p()
    texts, names = strings(h.read_bytes() for h in headers), strings(h.name.encode() for h in headers)
    source, name = module.read_bytes(), module.name.encode()
    if status := nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, name, len(headers), texts, names):
        return b"", f"nvrtcCreateProgram returned {status}"

    def fetch(get_size: Callable[..., int], get: Callable[..., int]) -> bytes:
        size = ctypes.c_size_t()
        get_size(program, ctypes.byref(size))
        get(program, buffer := ctypes.create_string_buffer(size.value))
        return buffer.raw

    options = strings(option.encode() for option in [f"--gpu-architecture={target}", *OPTIONS])
    status = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).decode(errors="replace").strip("\0\n")
    cubin = b"" if status else fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return cubin, log or ("" if cubin else f"nvrtcCompileProgram returned {status}, and no cubin")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", type=Path, help="the path of libnvrtc")
    parser.add_argument("targets", nargs="+", metavar="sm_NN")
    parser.add_argument("--quiet", action="store_true", help="print only failures")
    args = parser.parse_args()
    try:
        nvrtc = load(args.library.absolute())
    except OSError as error:
        parser.error(str(error))
    jobs = [(module, target) for module in sorted(SOURCES.glob("*.cu")) for target in args.targets]
    if not jobs:
        parser.error(f"{SOURCES} has no modules")
    failed = False
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda job: compile_module(nvrtc, *job), jobs)
        for (module, target), (cubin, problem) in zip(jobs, results, strict=True):
            if problem:
                failed = True
                print(f"FAIL {module.name} for {target}\n{problem}", flush=True)
            elif not args.quiet:
                print(f"ok   {module.name} for {target}: {len(cubin)} bytes", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
