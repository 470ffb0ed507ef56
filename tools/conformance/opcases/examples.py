"""The older ops that parse examples. ParseExampleV2 is with the strings."""

from __future__ import annotations

import numpy as np

from ..case import F32, I64, STRING, Case, Results, invalid, op, text
from .strings import REQUIRED_PAIR, Dense, Features, example


def parse(c: Case, records: list[bytes], sparse: Features, dense: Dense) -> Results:
    defaults = [c.meta(default, default.dtype) for _, default in dense.values()]
    attrs = {"sparse_types": list(sparse.values()), "dense_shapes": [shape for shape, _ in dense.values()]}
    if c.name == "ParseSingleExample":
        keys = {"num_sparse": len(sparse), "sparse_keys": list(sparse), "dense_keys": list(dense)}
        return c.op(text(records[0]), defaults, **keys, **attrs)
    names = text([f"record {n}" for n in range(c.pick(0, len(records)))])
    operands = ([c.constant(text(key)) for key in group] for group in (sparse, dense))
    return c.op(text(records), c.constant(names), *operands, defaults, **attrs)


@op("ParseExample ParseSingleExample", [STRING], weight=2)
def features(c: Case) -> Results:
    sparse = {f"tags{n}": c.pick(F32, I64, STRING) for n in range(c.between(0, 2))}
    dense: Dense = {}
    for n in range(c.between(1, 3)):
        shape, dtype = c.pick([], [1], [3], [2, 2]), c.pick(F32, I64, STRING)
        optional, required = (shape, c.data(shape, dtype)), (shape, c.data([0], dtype))
        dense[f"field{n}"] = c.pick(optional, required, ([None, *shape], c.data([], dtype)))

    def record() -> bytes:
        present = {key: c.data([c.between(0, 4)], dtype) for key, dtype in sparse.items() if c.chance(0.8)}
        for key, (shape, default) in dense.items():
            if not default.size or c.chance(0.7):
                present[key] = c.data([c.between(0, 3) if d is None else d for d in shape], default.dtype)
        return example(present)

    def merged() -> bytes:
        """Concatenated messages are one message, in which the later of two equal keys counts."""
        return record() + record() if c.special else record()

    count = 1 if c.name == "ParseSingleExample" else 0 if c.empty else 300 if c.large else c.between(1, 9)
    return parse(c, [merged() for _ in range(count)], sparse, dense)


PADDED_PAIRS: Dense = {"x": ([None, 2], np.zeros([], F32))}
invalid(
    "ParseExample ParseSingleExample",
    missing=lambda c: parse(c, [example({})], {}, REQUIRED_PAIR),
    length=lambda c: parse(c, [example({"x": c.data([3], F32)})], {}, REQUIRED_PAIR),
    step=lambda c: parse(c, [example({"x": c.data([3], F32)})], {}, PADDED_PAIRS),
    kind=lambda c: parse(c, [example({"x": c.data([2], I64)})], {"x": F32}, {}),
    truncated=lambda c: parse(c, [example({"x": text(["a", "b"])})[:-2]], {"x": STRING}, {}),
)
