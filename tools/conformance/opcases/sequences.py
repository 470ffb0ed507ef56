"""Data of uneven lengths: sequence examples, ragged tensors in variants, and sparse reductions."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from ..case import F32, F64, I32, I64, INDICES, STRING, Case, Results, f32, i32, i64, invalid, op, summed, text
from .sparse import positions
from .strings import example

KINDS = (F32, I64, STRING)


def sequence(context: dict[str, np.ndarray], lists: dict[str, list[np.ndarray]]) -> bytes:
    """The context comes last, because it does not end in a NUL."""
    message = tf.train.SequenceExample()
    for key, steps in lists.items():
        features = (tf.train.Example.FromString(example({key: step})).features.feature[key] for step in steps)
        message.feature_lists.feature_list[key].feature.extend(features)
    return message.SerializeToString(deterministic=True) + example(context)


def parse(c: Case, records: np.ndarray, kinds: list[np.dtype], shape: list[int], optional: bool) -> Results:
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
    results = tf.nest.flatten(parse(c, text(records), kinds, shape, optional=True))
    # Without a batch, TensorFlow never writes the splits of the examples.
    return [c.raw("Shape", r) if isinstance(records, bytes) and n in (5, 12) else r for n, r in enumerate(results)]


@op("RaggedTensorToVariant RaggedTensorFromVariant", (F32, I64, STRING), weight=2)
def through_variants(c: Case) -> Results:
    rank, kind, is_batched = c.between(1, 3), c.pick(*INDICES), c.chance(0.8)
    splits, rows = [], c.pick(2, 4, 6)
    for _ in range(rank):
        splits.append(np.cumsum([0, 1, *c.indices([rows - 1], 4)]).astype(kind))
        rows = int(splits[-1][-1])
    values = c.data([rows, *c.pick([], [2])])
    encoded = c.raw("RaggedTensorToVariant", splits, values, batched_input=is_batched)
    is_folded = is_batched and c.chance()
    encoded = c.raw("Reshape", encoded, c.constant(i32([2, -1]))) if is_folded else encoded
    ranks = {"input_ragged_rank": c.pick(-1, rank - is_batched), "output_ragged_rank": rank + is_folded}
    return c.raw("RaggedTensorFromVariant", encoded, **ranks, Tvalues=c.dtype, Tsplits=kind)


@op("SparseReduceSum SparseReduceMax", (F32, F64, I32), summed(200))
def sparse_reduce(c: Case) -> Results:
    shape = [c.between(1, 5) for _ in range(c.between(1, 3))]
    indices = c.rng.permutation(positions(c, shape))
    axes = [axis - c.pick(0, len(shape)) for axis in c.shuffled(len(shape))[: c.between(1, len(shape))]]
    return c.op(indices, c.terms([len(indices)]), c.meta(shape, I64), c.meta(axes, I32), keep_dims=c.chance())


invalid(
    "ParseSequenceExampleV2",
    missing=lambda c: parse(c, text([sequence({}, {})]), [F32] * 3, [], optional=False),
    length=lambda c: parse(c, text([sequence({}, {"dense": [f32(3)]})]), [F32] * 3, [2], optional=True),
    kind=lambda c: parse(c, text([sequence({}, {"sparse": [i64([1])]})]), [F32] * 3, [], optional=True),
)
invalid(
    "RaggedTensorFromVariant",
    dtype=lambda c: c.op(
        c.raw("RaggedTensorToVariant", [i64([0, 2])], f32(2), batched_input=True),
        input_ragged_rank=0,
        output_ragged_rank=1,
        Tvalues=I64,
    ),
)
invalid("SparseReduceSum SparseReduceMax", axis=lambda c: c.op(i64([[0]]), f32(1), i64([2]), i32([1])))
