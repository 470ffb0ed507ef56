"""Lookup tables."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..case import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    STRING,
    WORDS,
    Case,
    Results,
    Shape,
    f32,
    i64,
    invalid,
    op,
    text,
)


def scalar_table(c: Case, keys: np.ndarray, values: np.ndarray, kind: str = "HashTableV2") -> tf.Tensor:
    resource = c.raw(kind, key_dtype=keys.dtype, value_dtype=values.dtype, shared_name="table")
    c.raw("LookupTableImportV2", resource, keys, values)
    return resource


@op("HashTableV2 LookupTableImportV2 LookupTableFindV2 LookupTableSizeV2", (STRING, I64, I32))
@op("MutableHashTableV2 LookupTableInsertV2", (STRING, I64))
def lookup(c: Case) -> Results:
    count = 3000 if c.large else c.between(2, 30)
    vocabulary = (
        text(WORDS + [f"word{n}" for n in range(count)]) if c.dtype == STRING else np.arange(-count, count) * 7919
    )
    vocabulary = c.rng.permutation(vocabulary).astype(c.dtype)
    kind = c.pick(*{STRING: (I64, I64, I32, F32), I64: (STRING, I64, F32), I32: (I32, F32)}[c.dtype])
    mutable, known = c.name in ("MutableHashTableV2", "LookupTableInsertV2"), len(vocabulary) // 2
    resource = scalar_table(
        c, vocabulary[:known], c.data([known], kind), "MutableHashTableV2" if mutable else "HashTableV2"
    )
    queries, default = (
        c.argument(c.choose(vocabulary, c.shape(0, 1 if c.large else 3)), "keys"),
        c.meta(c.data([], kind), kind),
    )
    results = [c.raw("LookupTableFindV2", resource, queries, default)]
    if mutable:
        c.raw("LookupTableInsertV2", resource, vocabulary[known // 2 :][:known], c.data([known], kind))
        results.append(c.raw("LookupTableFindV2", resource, queries, default))
    return results + ([c.raw("LookupTableSizeV2", resource)] if mutable or c.name == "LookupTableSizeV2" else [])


invalid(
    "LookupTableImportV2",
    lengths=lambda c: scalar_table(c, text(["a", "b"]), i64([1])).op,
    conflict=lambda c: scalar_table(c, text(["a", "a"]), i64([1, 2])).op,
)
invalid("LookupTableFindV2", key_type=lambda c: c.op(scalar_table(c, text(["a"]), i64([1])), i64([1]), i64(-1)))

VALUE_DTYPES = {STRING: (I64, I32, F32, F64, BOOL), I64: (STRING, I64, I32, F32, F64), I32: (I32, F32, F64)}
KEY_DTYPES = tuple(VALUE_DTYPES)
MUTABLE, OF_VECTORS = "MutableHashTableV2", "MutableHashTableOfTensorsV2"


def vocabulary(c: Case) -> np.ndarray:
    count = 2000 if c.large else c.between(2, 12)
    keys = text(WORDS + [f"word{n}" for n in range(count)]) if c.dtype == STRING else np.arange(-count, count) * 7919
    return c.rng.permutation(keys).astype(c.dtype)


def queries(c: Case, keys: np.ndarray) -> np.ndarray:
    return c.choose(keys, c.shape(0, 1 if c.large else 3))


def table(c: Case, kind: str, key: np.dtype = STRING, value: np.dtype = I64, **attrs: Any) -> tf.Tensor:
    return c.raw(kind, key_dtype=key, value_dtype=value, **attrs)


def mutable(c: Case, value: np.dtype, shape: Shape) -> tf.Tensor:
    return table(c, OF_VECTORS, c.dtype, value, value_shape=shape) if shape else table(c, MUTABLE, c.dtype, value)


def value_dtype(c: Case) -> np.dtype:
    """One that TensorFlow has a kernel for, in every kind of table."""
    return c.pick(*VALUE_DTYPES[c.dtype])


@op("InitializeTableV2", KEY_DTYPES)
def initialize(c: Case) -> Results:
    """A key may be repeated with the same value, and a second initializer of the same size changes nothing."""
    keys, kind = vocabulary(c), value_dtype(c)
    known, repeats = len(keys) // 2, c.chance()
    order = [*range(known), *([0] * repeats)]
    handle = table(c, "HashTableV2", c.dtype, kind)
    before = c.raw("LookupTableSizeV2", handle)
    c.op(handle, keys[order], c.data([known], kind)[order])
    c.op(handle, keys[-known:], c.data([known], kind))
    wanted = queries(c, keys)
    found = c.raw("LookupTableFindV2", handle, wanted, c.data(c.pick([], wanted.shape), kind))
    return found, before, c.raw("LookupTableSizeV2", handle)


@op(f"LookupTableRemoveV2 {OF_VECTORS}", KEY_DTYPES)
def churn(c: Case) -> Results:
    keys, kind = vocabulary(c), value_dtype(c)
    shape = [c.between(1, 4)] if c.name == OF_VECTORS or c.chance(0.3) else []
    handle, results = mutable(c, kind, shape), []
    for change in ("LookupTableInsertV2", c.pick("LookupTableInsertV2", "LookupTableImportV2"), "LookupTableInsertV2"):
        added = c.choose(keys, [c.between(0, len(keys))])
        c.raw(change, handle, added, c.data([len(added), *shape], kind))
        c.raw("LookupTableRemoveV2", handle, c.choose(keys, [c.between(0, len(keys) // 2)]))
        results.append(c.raw("LookupTableSizeV2", handle))
    wanted = queries(c, keys)
    return c.raw("LookupTableFindV2", handle, wanted, c.data([*c.pick([], wanted.shape), *shape], kind)), results


@op("LookupTableExportV2", KEY_DTYPES)
def export(c: Case) -> Results:
    """The order is unspecified, so what is exported is looked up in a second table."""
    keys, kind, shape = vocabulary(c), value_dtype(c), c.pick([], [], [3])
    is_mutable, known = bool(shape) or c.chance(), len(keys) // 2
    handle = mutable(c, kind, shape) if is_mutable else table(c, "HashTableV2", c.dtype, kind)
    c.raw("LookupTableImportV2", handle, keys[:known], c.data([known, *shape], kind))
    if is_mutable:
        c.raw("LookupTableRemoveV2", handle, keys if c.empty else keys[::3])
    exported, twin = c.op(handle, Tkeys=c.dtype, Tvalues=kind), mutable(c, kind, shape)
    c.raw("LookupTableImportV2", twin, *exported)
    return c.raw("LookupTableFindV2", twin, keys, c.data(shape, kind)), [c.raw("Shape", part) for part in exported]


def filled(c: Case, kind: str = "HashTableV2") -> tf.Tensor:
    handle = table(c, kind)
    c.raw("LookupTableImportV2", handle, text(["a", "b"]), i64([1, 2]))
    return handle


def pairs(c: Case) -> tf.Tensor:
    return table(c, OF_VECTORS, value=F32, value_shape=[2])


invalid(
    "InitializeTableV2",
    lengths=lambda c: c.op(table(c, "HashTableV2"), text(["a", "b"]), i64([1])),
    conflict=lambda c: c.op(table(c, "HashTableV2"), text(["a", "a"]), i64([1, 2])),
    empty=lambda c: c.op(table(c, "HashTableV2"), text([]), i64([])),
    again=lambda c: c.op(filled(c), text(["a"]), i64([1])),
    mutable=lambda c: c.op(table(c, MUTABLE), text(["a"]), i64([1])),
)
invalid(
    "LookupTableRemoveV2",
    immutable=lambda c: c.op(filled(c), text(["a"])),
    key_type=lambda c: c.op(filled(c, MUTABLE), i64([1])),
)
invalid("LookupTableExportV2", uninitialized=lambda c: c.op(table(c, "HashTableV2"), Tkeys=STRING, Tvalues=I64))
invalid(OF_VECTORS, values=lambda c: c.raw("LookupTableInsertV2", pairs(c), text(["a"]), f32(1, 3)))

# TensorFlow 1. Its ops on tables do not count as stateful, so a handle that is taken afterwards orders the readers.


def first_version_table(c: Case, keys: np.ndarray, values: np.ndarray, fill: str) -> tf.Tensor:
    c.effects.append(c.raw(fill, table(c, "HashTable", keys.dtype, values.dtype, shared_name="t"), keys, values))
    return table(c, "HashTable", keys.dtype, values.dtype, shared_name="t")


@op("HashTable InitializeTable LookupTableFind LookupTableImport LookupTableSize", KEY_DTYPES)
def first_version(c: Case) -> Results:
    keys, kind = vocabulary(c), value_dtype(c)
    known, fill = len(keys) // 2, "LookupTableImport" if c.name == "LookupTableImport" else "InitializeTable"
    handle = first_version_table(c, keys[:known], c.data([known], kind), fill)
    return c.raw("LookupTableFind", handle, queries(c, keys), c.data([], kind)), c.raw("LookupTableSize", handle)


invalid(
    "InitializeTable LookupTableImport",
    conflict=lambda c: first_version_table(c, text(["a", "a"]), i64([1, 2]), c.name).op,
)
invalid("LookupTableFind", uninitialized=lambda c: c.op(table(c, "HashTable"), text(["a"]), i64(-1)))
