"""Comma-separated values, and serialized tensors."""

from __future__ import annotations

import math

import numpy as np
import tensorflow as tf

from ..case import ANY, F32, F64, I32, INDICES, STRING, WORDS, Case, Results, f32, invalid, op, text


@op("DecodeCSV", [STRING], weight=2)
def decode_csv(c: Case) -> Results:
    dtypes = [c.pick(F32, F64, STRING, STRING, *INDICES) for _ in range(c.between(2, 5))]
    is_required = [c.chance(0.3) for _ in dtypes]
    delimiter, has_quotes, missing = c.pick(b",", b",", b"\t", b";"), c.chance(0.8), c.pick(b"", b"", b"NA")

    def field(dtype: np.dtype, required: bool) -> bytes:
        if not required and c.chance(0.3):
            return bytes(c.pick(b"", missing))
        value: bytes = c.pick(*WORDS[1:]) if dtype == STRING else c.pick(b"", b" ") + str(c.data([], dtype)).encode()
        is_plain = not any(byte in value for byte in b'"\n' + delimiter)
        if has_quotes and (not is_plain or c.chance(0.2)):
            return b'"' + value.replace(b'"', b'""') + b'"'
        return value if is_plain else b'a"b'

    shape = [300] if c.large else c.shape(0, 2)
    records = [delimiter.join(map(field, dtypes, is_required)) for _ in range(math.prod(shape))]
    selected = sorted(c.shuffled(len(dtypes))[: c.between(1, len(dtypes))]) if c.chance(0.3) else []
    defaults = [c.data([0] if is_required[n] else c.pick([], [1]), dtypes[n]) for n in selected or range(len(dtypes))]
    attrs = {"field_delim": delimiter, "use_quote_delim": has_quotes, "na_value": missing, "select_cols": selected}
    return c.op(np.array(records, STRING).reshape(shape), defaults, **attrs)


def serialized(values: np.ndarray) -> np.ndarray:
    """It ends in a version number, since an .npy file cannot hold a string that ends in NUL."""
    return text(tf.make_tensor_proto(values).SerializeToString() + b"\x18\x01")


op("ParseTensor", ANY)(lambda c: c.op(serialized(c.payload(c.shape())), out_type=c.dtype))

invalid(
    "ParseTensor",
    dtype=lambda c: c.op(serialized(f32(2)), out_type=I32),
    damaged=lambda c: c.op(text(b"\x08\x01\x22\x09"), out_type=F32),
)
invalid(
    "DecodeCSV",
    count=lambda c: c.op(text(["1,2"]), [f32(1)]),
    empty=lambda c: c.op(text([""]), [f32(1)]),
    required=lambda c: c.op(text(["1,"]), [f32(0), f32(0)]),
    number=lambda c: c.op(text(["1x"]), [f32(1)]),
    stray_quote=lambda c: c.op(text(['a"b']), [text([""])]),
    open_quote=lambda c: c.op(text(['"ab']), [text([""])]),
    single_quote=lambda c: c.op(text(['"a"b"']), [text([""])]),
)
