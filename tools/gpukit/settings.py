"""What a run's sizes and data depend on. The peers' processes are given the same settings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Settings:
    seed: int
    is_small: bool

    def size(self, full: T, small: T) -> T:
        return small if self.is_small else full

    @property
    def batches(self) -> list[int]:
        return self.size([1, 32], [1, 2])

    @property
    def timed_calls(self) -> int:
        return self.size(100, 2)
