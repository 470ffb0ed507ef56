"""What `peer_worker` needs of a framework that chainrt is compared with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ..workloads import Model

# A call whose inputs are on the device already. It leaves its result there, and returns once the device is idle.
Call = Callable[[], Any]


class Prepared(Protocol):
    """A model with its weights and inputs on the device."""

    def start(self, mode: str) -> Call:
        """Gives a call, which is valid until anything else is started."""

    def to_numpy(self, result: Any) -> np.ndarray: ...


class Peer(Protocol):
    description: str
    modes: list[str]

    def prepare(self, model: Model, inputs: list[np.ndarray], tf32: bool) -> Prepared:
        """Uploads and compiles. Several threads may do so at once."""

    def start_copy(self, elements: int) -> Call:
        """Gives a call that reads and writes that many f32 elements."""

    def start_matmul(self, side: int, tf32: bool) -> Call:
        """Gives a call that multiplies two square f32 matrices."""
