"""What every part is given."""

from __future__ import annotations

from dataclasses import dataclass

from conformance.store import Suite

from ..catalog import Catalog
from ..host import Host
from ..peers import Peers


@dataclass(frozen=True)
class Context:
    host: Host
    catalog: Catalog
    peers: Peers
    stored_suites: list[Suite]
