"""Every op, by its name in `tf.raw_ops`.

Operands are given by position or by name, and other keywords are attributes. An op gives `None`, a tensor, or a list.

>>> import chainrt
>>> chainrt.ops.MatMul([[1.0, 2.0]], [[3.0, 4.0]], transpose_b=True)
<Tensor f32[1,1] [[11.0]]>
"""

import difflib as _difflib
import functools as _functools
from collections.abc import Callable as _Callable
from typing import Any as _Any

from . import _native

_SUMMARIES = {
    name.removeprefix("tf."): f"{name}({', '.join([*operands, '**attributes'])})\n\n{summary}"
    for name, operands, summary in _native.op_summaries()
    if name.startswith("tf.")
}

# The keywords of `tf.raw_ops` that are not the names in the op's definition.
_RENAMED = {
    **dict.fromkeys(["All", "Any", "Max", "Mean", "Min", "Prod", "Sum"], {"axis": "reduction_indices"}),
    **dict.fromkeys(["Split", "SplitV"], {"axis": "split_dim"}),
    "ExpandDims": {"axis": "dim"},
    "Select": {"x": "t", "y": "e"},
    "Squeeze": {"axis": "squeeze_dims"},
    "Where": {"condition": "input"},
}


def _call_renaming(name: str, /, *operands: _Any, **keywords: _Any) -> _Any:
    renamed = _RENAMED[name]
    return _native.call_op(name, *operands, **{renamed.get(key, key): value for key, value in keywords.items()})


def __getattr__(name: str) -> _Callable[..., _Any]:
    if name not in _SUMMARIES:
        hints = _difflib.get_close_matches(name, _SUMMARIES, n=1)
        raise AttributeError(f"there is no op {name!r}" + "".join(f"; did you mean {hint!r}?" for hint in hints))
    op = globals()[name] = _functools.partial(_call_renaming if name in _RENAMED else _native.call_op, name)
    op.__doc__ = _SUMMARIES[name]
    return op


def __dir__() -> list[str]:
    return sorted(_SUMMARIES)
