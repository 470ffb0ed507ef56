"""Writes a file so that it appears whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .host import Unusable


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which takes the place of `path` unless the block raises."""
    if not path.parent.is_dir():
        raise Unusable(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise Unusable(f"cannot write {path}: it is not a regular file")
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
