"""Calling the user's function for a `PyFunc` op."""

import functools
import traceback
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from . import _arrays
from ._native import Tensor, constant

# TensorFlow's status codes. Any other exception is UNKNOWN.
_CODES = {ValueError: 3, TypeError: 3, MemoryError: 8, StopIteration: 11, NotImplementedError: 12}
_UNKNOWN = 2

Failure = tuple[int, str, str]
Wrapped = Callable[[list[Tensor], list[str], bool], list[Tensor] | Failure]


class Registry:
    """Functions by token. The native module refers to it weakly, so that one of them may refer to its program."""

    def __init__(self, functions: Mapping[str, Callable[..., Any]] | None) -> None:
        self.functions = dict(functions or {})
        for token, function in self.functions.items():
            if not callable(function):
                raise TypeError(f"the callback {token!r} is not callable")

    def wrapped(self) -> list[tuple[str, Wrapped]]:
        return [(token, functools.partial(_invoke, weakref.ref(self), token)) for token in self.functions]


def _invoke(
    registry: weakref.ref[Registry], token: str, inputs: list[Tensor], dtypes: list[str], is_eager: bool
) -> list[Tensor] | Failure:
    try:
        if (alive := registry()) is None:
            raise RuntimeError("its program is gone")
        returned = alive.functions[token](*(inputs if is_eager else [input.numpy() for input in inputs]))
        results = _as_list(returned, len(dtypes))
        wanted = [*dtypes, *[None] * len(results)]
        return [_as_tensor(result, dtype, is_eager) for result, dtype in zip(results, wanted, strict=False)]
    except BaseException as error:
        code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), _UNKNOWN)
        frames = error.__traceback__ and error.__traceback__.tb_next
        summary = f"{type(error).__name__}: {error}".splitlines()[0]
        return code, _encodable(summary), _encodable("".join(traceback.format_exception(type(error), error, frames)))


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _as_list(returned: Any, count: int) -> list[Any]:
    """Where one result is wanted, a list of numbers is that result."""
    if isinstance(returned, list) and count == 1:
        return returned if any(isinstance(item, np.ndarray | Tensor) for item in returned) else [returned]
    return [] if returned is None else list(returned) if isinstance(returned, list | tuple) else [returned]


def _as_tensor(result: Any, dtype: str | None, is_eager: bool) -> Tensor:
    """As in TensorFlow, an array is converted only for `EagerPyFunc`, and a tensor never."""
    if isinstance(result, Tensor):
        return result
    return constant(result, dtype if is_eager or _arrays.is_literal(result) else None)
