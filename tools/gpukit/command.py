"""Checks and times chainrt on an NVIDIA GPU, and writes a Markdown report. It needs NumPy, and PyTorch or JAX.

  tools/gpucheck.py --bin target/release/chainrt --pack kit.tar.gz   pack a kit for another host (needs NumPy and strip)
  tar -xzf kit.tar.gz && python3 chainrt-gpu-kit/gpucheck.py         run it there
  tools/gpucheck.py --bin target/release/chainrt                     run from a checkout

The parts, in the order in which they run:
  large       large cases drawn from a seed, against CPU:0
  models      ResNet-50, BERT, an LSTM and single layers, against CPU:0 and the peers
  times       those workloads beside the peers and the GPU's roofline, with and without TF32
  sanitizer   compute-sanitizer's memcheck and racecheck
  stored      cases of single ops, against TensorFlow's stored answers

Each part has a share of --time-limit, and what it leaves goes to the later ones. Past its share, a part starts no more
work, and the report lists what was not run.

Exit status: 0 every part that was asked for passed; 1 something failed; 2 wrong usage, no GPU, or the kit is too large;
3 nothing failed, but something could not run.
"""

from __future__ import annotations

import argparse
import hashlib
import math
import os
import platform
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from subprocess import CalledProcessError

import numpy as np

from . import pack, stored_cases
from .catalog import Catalog
from .host import Failed, Host, Unusable
from .parts import large, models, sanitizer, stored, times
from .parts.context import Context
from .peers import Peers
from .report import Report
from .settings import Settings

# The stored cases start a thousand processes, so they come last, and take whatever time the other parts have left.
PARTS = {"large": large, "models": models, "times": times, "sanitizer": sanitizer, "stored": stored}
# Each process has a CUDA context of its own, which takes about half a gigabyte of the GPU's memory.
MAX_DEFAULT_JOBS = 16
# This leaves a minute of the eight that a run should take for the work that is in progress at the limit.
DEFAULT_TIME_LIMIT = 420


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--bin", metavar="PATH", help="the chainrt executable (default: the kit's own)")
    add("--cases", type=Path, metavar="FOLDER", help="use the cases that opdiff.py --write stored, not the sample")
    add("--pack", type=Path, metavar="KIT.tar.gz", help="write a kit, and run nothing")
    add("--report", type=Path, metavar="FILE", help="where to write the report (default: gpu-report.md)")
    add("--parts", nargs="+", choices=PARTS, metavar="PART", help="run only these parts")
    add("--seed", type=int, metavar="N", help="the seed of the drawn data and weights (default: 0)")
    add("--jobs", type=int, metavar="N", help=f"processes at once (default: the cores, up to {MAX_DEFAULT_JOBS})")
    add("--time-limit", type=int, metavar="SECONDS", help=f"0 for none (default: {DEFAULT_TIME_LIMIT}; rehearsal: 0)")
    add("--rehearse", action="store_true", help="use small sizes and peers on the CPU, and allow the test double")
    args = parser.parse_args()
    numbers = (args.seed, args.jobs, args.time_limit)
    if args.pack and (args.report or args.parts or args.rehearse or any(number is not None for number in numbers)):
        parser.error("--pack takes only --bin and --cases")
    for flag, number, least in zip(("--seed", "--jobs", "--time-limit"), numbers, (0, 1, 0), strict=True):
        if number is not None and number < least:
            parser.error(f"{flag} must be at least {least}")
    if args.time_limit is None:
        args.time_limit = 0 if args.rehearse else DEFAULT_TIME_LIMIT
    if args.cases and not args.cases.is_dir():
        parser.error(f"--cases: {args.cases} is not a folder")
    binary = shutil.which(args.bin or pack.PACKED_BINARY)
    if binary is None:
        parser.error(f"{args.bin} is not an executable" if args.bin else "give --bin")
    args.bin = Path(binary).absolute()
    return args


def describe_run(host: Host) -> dict[str, str]:
    gpu = host.describe_gpu()
    version = host.execute([host.binary, "--version"]).stdout.strip()
    digest = hashlib.sha256(host.binary.read_bytes()).hexdigest()
    return {
        "GPU": gpu,
        "Binary": f"{version}, SHA-256 {digest[:16]}",
        "Host": f"{platform.platform()}, {len(os.sched_getaffinity(0))} cores, {host.jobs} processes at once",
        "Python": f"{platform.python_version()}, NumPy {np.__version__}",
        "Seed": str(host.settings.seed),
        "Started": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
    }


def run_parts(args: argparse.Namespace, scratch: Path) -> int:
    end = time.time() + (args.time_limit or math.inf)
    # chainrt looks for NVIDIA's wheels in this environment, where PyTorch and JAX have installed them.
    os.environ["VIRTUAL_ENV"] = os.environ.get("VIRTUAL_ENV") or sys.prefix
    # An empty cache makes this host's NVRTC compile every kernel.
    os.environ["CHAINRT_CUDA_CACHE"] = str(scratch / "cuda-cache")
    jobs = args.jobs or min(len(os.sched_getaffinity(0)), MAX_DEFAULT_JOBS)
    host = Host(args.bin, scratch, Settings(args.seed or 0, is_small=args.rehearse), jobs, args.rehearse)
    facts = describe_run(host)
    context = Context(host, Catalog(host), Peers(host), stored_cases.find(args.cases, args.bin, scratch))
    path = args.report or Path("gpu-report.md")
    report = Report(path, facts, (part.TITLE for part in PARTS.values()), args.rehearse)
    chosen = []
    for name, part in PARTS.items():
        section = report.sections[part.TITLE]
        if args.parts and name not in args.parts:
            section.leave_out("--parts does not name it.")
        elif args.rehearse and not args.parts and part is sanitizer:
            section.leave_out("it needs a real GPU, so a rehearsal runs it only if --parts names it.")
        else:
            chosen.append(part)
    for position, part in enumerate(chosen):
        share = part.TIME_SHARE / sum(later.TIME_SHARE for later in chosen[position:])
        now = time.time()
        host.deadline.moment = now + share * (end - now)
        section = report.sections[part.TITLE]
        section.start()
        try:
            part.run(context, section)
        except Exception:
            section.fail("the part stopped early", traceback.format_exc())
        section.finish()
    status = report.finish()
    print(f"{report.verdict} The report is {path}.")
    return status


def main() -> int:
    args = parse_arguments()
    # Exiting by an exception removes the scratch folder, which holds gigabytes.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with tempfile.TemporaryDirectory(prefix="gpucheck-", ignore_cleanup_errors=True) as folder:
            scratch = Path(folder)
            if not args.pack:
                return run_parts(args, scratch)
            pack.pack(args.bin, stored_cases.find(args.cases, args.bin, scratch), args.pack, scratch)
            return 0
    except (Unusable, Failed, OSError, CalledProcessError) as error:
        print(f"gpucheck: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
