"""The transfer guard."""

import contextlib
from collections.abc import Iterator
from typing import Literal

from . import _native

Level = Literal["allow", "log", "disallow", "log_explicit", "disallow_explicit"]
Direction = Literal["host_to_device", "device_to_device", "device_to_host"]


@contextlib.contextmanager
def transfer_guard(level: Level, direction: Direction | None = None) -> Iterator[None]:
    """Logs or refuses this thread's copies between devices, in one direction or in all three.

    >>> import chainrt
    >>> x = chainrt.device_put([1.0], "CPU:1")
    >>> with chainrt.transfer_guard("disallow"):
    ...     chainrt.device_get(x + x)
    <Tensor f32[1] [2.0]>
    """
    scope = _native.enter_guard(level, direction)
    try:
        yield
    finally:
        _native.leave_guard(scope)


def set_transfer_guard(level: Level, direction: Direction | None = None) -> None:
    """Sets the level for every thread that is in no `transfer_guard` of that direction."""
    _native.set_guard(level, direction)
