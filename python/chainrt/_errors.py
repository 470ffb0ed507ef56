"""The exceptions, and when Ctrl-C is one."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps its answers in enums, which takes microseconds.
import threading
from typing import NamedTuple


class Diagnostic(NamedTuple):
    """A message about one place in a program. The line is 0 if it is about the whole file."""

    file: str
    line: int
    column: int
    message: str


class Error(RuntimeError):
    """A program or an op has failed. Its text is what the command would print."""

    code: str
    """TensorFlow's name for the kind of failure, such as `"NOT_FOUND"`."""
    diagnostics: tuple[Diagnostic, ...]


class InvalidArgumentError(Error, ValueError):
    """An `Error` whose code is `"INVALID_ARGUMENT"`."""


def make(message: str, code: str, places: list[tuple[str, int, int, str]]) -> Error:
    error = InvalidArgumentError(message) if code == "INVALID_ARGUMENT" else Error(message)
    error.code, error.diagnostics = code, tuple(Diagnostic(*place) for place in places)
    return error


def is_interruptible() -> bool:
    """Whether Ctrl-C would raise `KeyboardInterrupt` on this thread."""
    is_default = _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler
    return is_default and threading.get_ident() == threading.main_thread().ident
