"""Finds the cases that the product says it can run wholly on a GPU."""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Iterable
from dataclasses import replace

from .store import Suite

OP = re.compile(r'"(tf\.\w+)"\([^)]*\)(.*)')
# The attributes that state the dtype an op computes in, or converts to.
DTYPE = re.compile(r"\b(?:T|dtype|Tparams|Tout|SrcT|DstT) = (?!\[)([^,}]+)")
SPELLINGS = {"i1": "bool", "complex<f32>": "complex64", "complex<f64>": "complex128"}


def wholly_on_gpu(suites: Iterable[Suite], binary: str) -> list[Suite]:
    """The suites with only those cases whose every op, in its dtype, is listed on the GPU by `ops`."""
    listing = subprocess.run([binary, "ops", "--json"], capture_output=True, check=True).stdout
    dtypes = {op["name"]: op["gpu_dtypes"] for op in json.loads(listing) if op["gpu_dtypes"]}

    def is_listed(op: str, attributes: str) -> bool:
        stated = (SPELLINGS.get(name, re.sub("^ui", "u", name)) for name in DTYPE.findall(attributes))
        return op in dtypes and all(name in dtypes[op] for name in stated)

    def narrowed(suite: Suite) -> Suite:
        programs = ((record, suite.path(record.name, "mlir").read_text()) for record in suite.records)
        return replace(suite, records=[r for r, text in programs if all(is_listed(*op) for op in OP.findall(text))])

    return [suite for suite in map(narrowed, suites) if suite.records]
