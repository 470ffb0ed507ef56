import re
import subprocess
import sys
from pathlib import Path

import pytest

import chainrt

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def at_the_root(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.fixture
def write(tmp_path):
    """Writes a program in which `!T` and `!C` are the types, and `exec` or `exec.seq(%c)` begins an op."""

    def write(text, device="CPU:0"):
        clauses = f'tfrt_fallback_async.executeop\\1 key(0) cost(1) device("{device}") "'
        path = tmp_path / "test.mlir"
        path.write_text("!T = !tfrt_fallback.tf_tensor !C = !tfrt.chain " + re.sub(r'exec(\S*) "', clauses, text))
        return path

    return write


@pytest.fixture
def load(write):
    return lambda text, **options: chainrt.load(write(text), **options)


@pytest.fixture
def python():
    """Runs a fresh interpreter, and gives what it prints."""

    def python(*arguments):
        done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=600)
        assert done.returncode == 0 and "panicked" not in done.stderr, done.stderr
        return done.stdout

    return python
