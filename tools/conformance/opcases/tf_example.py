"""The parsing of tf.Example and tf.SequenceExample."""

from __future__ import annotations

import math

import numpy as np
import tensorflow as tf

from ..case import (
    F32,
    I64,
    INDICES,
    SPECIAL,
    STRING,
    Case,
    Results,
    f32,
    i64,
    invalid,
    op,
    text,
)
from .strings import fill


def example(features: dict[str, np.ndarray]) -> bytes:
    """Serialized with an unparsed feature last, because an .npy file would drop a final NUL."""
    message = tf.train.Example()
    for key, values in {**features, "~": text(["end"])}.items():
        kind = {F32: "float_list", I64: "int64_list", STRING: "bytes_list"}[values.dtype]
        getattr(message.features.feature[key], kind).value.extend(values.ravel().tolist())
    return message.SerializeToString(deterministic=True)


Features = dict[str, np.dtype]
Dense = dict[str, tuple[list[int | None], np.ndarray]]  # shape and default


def parse(c: Case, serialized: np.ndarray, sparse: Features, dense: Dense, ragged: Features) -> Results:
    keys = [c.constant(text(list(group))) for group in (sparse, dense, ragged)]
    return c.op(
        serialized, c.constant(text([])), *keys, [c.meta(default, default.dtype) for _, default in dense.values()],
        num_sparse=len(sparse), sparse_types=list(sparse.values()), dense_shapes=[shape for shape, _ in dense.values()],
        ragged_value_types=list(ragged.values()), ragged_split_types=[c.pick(*INDICES) for _ in ragged],
    )  # fmt: skip


@op("ParseExampleV2", [STRING], weight=2)
def parse_example(c: Case) -> Results:
    kind = lambda: c.pick(F32, I64, STRING)  # noqa: E731
    sparse, ragged = ({f"{prefix}{n}": kind() for n in range(c.between(0, 2))} for prefix in ("tags", "list"))
    dense: Dense = {}
    for n in range(c.between(1, 3)):
        shape = c.pick([], [1], [3], [2, 2])
        optional, required, padded = (
            (shape, c.data(shape, kind())),
            (shape, c.data([0], kind())),
            ([None], c.data([], kind())),
        )
        dense[f"field{n}"] = c.pick(optional, optional, required, padded)

    def record() -> bytes:
        counts = {key: ([c.between(0, 4)], dtype) for key, dtype in {**sparse, **ragged}.items() if c.chance(0.8)}
        for key, (shape, default) in dense.items():
            if not default.size or c.chance(0.7):
                counts[key] = ([c.between(1, 4) if d is None else d for d in shape], default.dtype)
        return example({key: c.data(shape, dtype, special=SPECIAL) for key, (shape, dtype) in counts.items()})

    batch = [0] if c.empty else [300] if c.large else c.pick([], [1], [c.between(2, 9)], [c.between(2, 9)])
    return parse(c, fill(batch, [record() for _ in range(math.prod(batch))]), sparse, dense, ragged)


REQUIRED_PAIR: Dense = {"x": ([2], np.empty(0, F32))}
invalid(
    "ParseExampleV2",
    missing=lambda c: parse(c, text([example({})]), {}, REQUIRED_PAIR, {}),
    length=lambda c: parse(c, text([example({"x": c.data([3], F32)})]), {}, REQUIRED_PAIR, {}),
    kind=lambda c: parse(c, text([example({"x": c.data([2], I64)})]), {}, REQUIRED_PAIR, {}),
    truncated=lambda c: parse(c, text([example({"x": text(["a", "b"])})[:-2]]), {"x": STRING}, {}, {}),
)


# The older ops that parse examples


def parse_v1(c: Case, records: list[bytes], sparse: Features, dense: Dense) -> Results:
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
    return parse_v1(c, [merged() for _ in range(count)], sparse, dense)


PADDED_PAIRS: Dense = {"x": ([None, 2], np.zeros([], F32))}
invalid(
    "ParseExample ParseSingleExample",
    missing=lambda c: parse_v1(c, [example({})], {}, REQUIRED_PAIR),
    length=lambda c: parse_v1(c, [example({"x": c.data([3], F32)})], {}, REQUIRED_PAIR),
    step=lambda c: parse_v1(c, [example({"x": c.data([3], F32)})], {}, PADDED_PAIRS),
    kind=lambda c: parse_v1(c, [example({"x": c.data([2], I64)})], {"x": F32}, {}),
    truncated=lambda c: parse_v1(c, [example({"x": text(["a", "b"])})[:-2]], {"x": STRING}, {}),
)


# Sequence examples


KINDS = (F32, I64, STRING)


def sequence(context: dict[str, np.ndarray], lists: dict[str, list[np.ndarray]]) -> bytes:
    """The context comes last, because it does not end in a NUL."""
    message = tf.train.SequenceExample()
    for key, steps in lists.items():
        features = (tf.train.Example.FromString(example({key: step})).features.feature[key] for step in steps)
        message.feature_lists.feature_list[key].feature.extend(features)
    return message.SerializeToString(deterministic=True) + example(context)


def parse_sequences(c: Case, records: np.ndarray, kinds: list[np.dtype], shape: list[int], optional: bool) -> Results:
    """The context and the lists each have a feature named `sparse`, `dense` and `ragged`, of these kinds."""
    keys = [c.constant(text([key])) for key in ("sparse", "dense", "ragged") * 2]
    attrs = {"Ncontext_sparse": 1, "Nfeature_list_sparse": 1, "Nfeature_list_dense": 1}
    typed = {"sparse_types": kinds[0], "ragged_value_types": kinds[2], "ragged_split_types": c.pick(*INDICES)}
    lists = {
        f"{part}_{name}": [tf.as_dtype(kind)] for part in ("context", "feature_list") for name, kind in typed.items()
    }
    lists |= {"context_dense_shapes": [shape], "feature_list_dense_shapes": [shape]}
    lists |= {"feature_list_dense_types": [tf.as_dtype(kinds[1])]}
    flags, defaults = c.constant(np.array([optional])), [c.data(shape, kinds[1])]
    return c.op(records, c.constant(text([])), *keys, flags, defaults, **attrs, **lists)


@op("ParseSequenceExampleV2", [STRING], weight=2)
def sequence_examples(c: Case) -> Results:
    kinds, shape = [c.pick(*KINDS) for _ in range(3)], c.pick([], [2], [2, 2])

    def feature(key: str) -> np.ndarray:
        return c.data(shape if key == "dense" else [c.between(0, 3)], kinds[("sparse", "dense", "ragged").index(key)])

    def record() -> bytes:
        context, listed = ([key for key in ("sparse", "dense", "ragged") if c.chance(0.8)] for _ in range(2))
        lists = {key: [feature(key) for _ in range(c.between(0, 3))] for key in listed}
        return sequence({key: feature(key) for key in context}, lists)

    records = record() if c.chance(0.3) else [record() for _ in range(0 if c.empty else c.between(1, 4))]
    results = tf.nest.flatten(parse_sequences(c, text(records), kinds, shape, optional=True))
    # Without a batch, TensorFlow never writes the splits of the examples.
    return [c.raw("Shape", r) if isinstance(records, bytes) and n in (5, 12) else r for n, r in enumerate(results)]


invalid(
    "ParseSequenceExampleV2",
    missing=lambda c: parse_sequences(c, text([sequence({}, {})]), [F32] * 3, [], optional=False),
    length=lambda c: parse_sequences(c, text([sequence({}, {"dense": [f32(3)]})]), [F32] * 3, [2], optional=True),
    kind=lambda c: parse_sequences(c, text([sequence({}, {"sparse": [i64([1])]})]), [F32] * 3, [], optional=True),
)
