"""More ops on text: regular expressions, n-grams, encodings, formatting and feature crosses."""

from __future__ import annotations

import base64
import math
from typing import Any

import numpy as np

from ..case import (
    ANY,
    BF16,
    BOOL,
    C64,
    C128,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    INDICES,
    SPECIAL,
    STRING,
    U8,
    U16,
    U32,
    U64,
    Case,
    Generator,
    Results,
    Shape,
    i32,
    i64,
    invalid,
    op,
    text,
)
from .strings import PATTERNS, fill, sentences

# Where RE2 and other engines part ways.
REWRITES = (
    *PATTERNS, ("a*", "-"), ("", "|"), (r"\b", "|"), (r"\B", "|"), (r"\C", r"\0."), ("c|", "-"), (r"(a)|b", r"<\1>"),
    (r"(?i)\W", "_"), (r"(?U)\S+", r"[\0]"), (r"(?m)^|$", "#"), (r"(?s:.)\z", ""), (r"\A.", "^"), (r"\<br \/\>", "$0"),
    (r"\Q<br />\E+|\Q!", "_"), (r"\141|\x21|\x{65E5}|\xe9|\t", "?"), ("[]a&&[]", "-"), (r"[\d-c~~]", "+"),
    ("[a-c-e,-]", "+"), (r"\p{^L}\pL", "_"), (r"[\pN\p{Lu}\pC]", "_"), (r"[^\PL\p{Latin}]", "_"), ("[[:^alpha:]]", ""),
    (r"[\x{D800}-\x{10FFFF}]", "?"), (" {2}|a{,2}|{", "_"), (r"\w{2,3}?", r"(\0)"), ("(?P<n>b)(?P<n>c)", r"\2\1"),
    ("a", r"\1"), ("a", r"x\qy"),
)  # fmt: skip
WHOLES = (
    ".*", "(?s).+", r"[\w\s]*", r"\PL*", "a|bc|a.*", "(?i).*quick.*", r"(\S+\s*){1,2}", "", r"[^,]*,[^,]*", r".*\d\b.*",
)  # fmt: skip
BAD_PATTERNS = {
    "unclosed": "(a", "unopened": "a)(b", "class": "[a", "range": "[b-a]", "repeat": "a**", "nothing": "*a",
    "count": "a{1001}", "reference": r"(a)\1", "lookahead": "a(?=b)", "flag": "(?x)a", "escape": r"\Z",
    "property": r"\p{Letter}", "posix": "[a[:name:]b]", "backslash": "a\\",
}  # fmt: skip


def splits(c: Case, rows: int, longest: int, dtype: np.dtype) -> np.ndarray:
    return np.cumsum([0, *c.rng.integers(0, longest + 1, rows)]).astype(dtype)


def batch_size(c: Case) -> int:
    return 0 if c.empty else 300 if c.large else c.between(1, 5)


def noise(c: Case, shape: Shape, lengths: list[int]) -> np.ndarray:
    """Any bytes, but for a final NUL, which an .npy file would drop."""
    sizes = c.choose(lengths, [math.prod(shape)], I64)
    return fill(shape, [c.rng.bytes(n - 1) + bytes([c.between(1, 255)]) if n else b"" for n in sizes.tolist()])


@op("StringSplit", [STRING])
def split(c: Case) -> Results:
    delimiter = text(c.pick("", " ", ",", " ,\t", "é"))
    return c.op(sentences(c, c.shape(1, 1)), c.meta(delimiter, STRING), skip_empty=c.chance())


@op("StringToHashBucket", [STRING])
def hash_bucket(c: Case) -> Results:
    return c.op(noise(c, c.shape(0, 3), [*range(20), 64, 101]), num_buckets=c.pick(7, 1000, 2**63 - 1))


def ngrams_of(c: Case, tokens: np.ndarray, rows: np.ndarray, **attrs: Any) -> Results:
    usual = {"separator": " ", "ngram_widths": [2], "pad_width": 0, "preserve_short_sequences": False}
    return c.op(tokens, rows, left_pad="<", right_pad="/>", **usual | attrs)


@op("StringNGrams", [STRING], weight=2)
def ngrams(c: Case) -> Results:
    rows = splits(c, batch_size(c), 5, c.pick(*INDICES))
    return ngrams_of(
        c, c.data([int(rows[-1])]), rows, separator=c.pick(" ", "", "--"), pad_width=c.pick(0, 0, -1, 1, 2),
        ngram_widths=c.pick([1], [2], [1, 2, 3], [4, 2], [7]), preserve_short_sequences=c.chance(),
    )  # fmt: skip


@op("RegexReplace", [STRING], weight=2)
def regex_replace(c: Case) -> Results:
    values = c.argument(sentences(c, [200] if c.large else c.shape(0, 2)))
    chosen = [REWRITES[n] for n in c.shuffled(len(REWRITES))[:6]]
    return [c.op(values, *(c.meta(text(x), STRING) for x in pair), replace_global=c.chance(0.75)) for pair in chosen]


def full_match(c: Case, values: np.ndarray, pattern: str) -> Results:
    return c.op(values, pattern=pattern) if c.name.startswith("Static") else c.op(values, c.meta(text(pattern), STRING))


def matching(pattern: str) -> Generator:
    return lambda c: full_match(c, text(["a"]), pattern)


op("RegexFullMatch StaticRegexFullMatch", [STRING])(lambda c: full_match(c, sentences(c, c.shape()), c.pick(*WHOLES)))


@op("StringFormat", (*ANY, U32, U64, C64), weight=2)
def string_format(c: Case) -> Results:
    inputs = [c.data(c.shape(0, 4), special=SPECIAL) for _ in range(c.pick(1, 1, 1, 2, 0))]
    mark = c.pick("%s", "{}")
    template = c.pick("", "x = ") + " and ".join([mark] * len(inputs)) + c.pick("", ".")
    return c.op(inputs, template=template, placeholder=mark, summarize=c.pick(3, 3, 1, 0, 2 if c.large else -1))


@op("PrintV2", [STRING])
def print_text(c: Case) -> Results:
    """Only results are compared, so the cases print nothing: they show that the op runs."""
    c.op(text(""), output_stream=c.pick("stdout", "stderr"), end="")
    return c.raw("Identity", c.data([2]))


@op("DecodeRaw", [STRING], weight=2)
def decode_raw(c: Case) -> Results:
    kind = c.pick(U8, F32, F64, F16, BF16, I8, I16, U16, I32, I64, C64, C128, BOOL)
    shape, little = c.shape(0, 2), c.chance()
    length = kind.itemsize * c.between(0, 5)
    # These bytes make no NaN, infinity or denormal, and no final NUL.
    pool = [1] if kind == BOOL else range(8, 120)
    rows = [c.choose(list(pool), [length], U8).tobytes() for _ in range(math.prod(shape))]
    return c.op(fill(shape, rows), out_type=kind, little_endian=little)


op("EncodeBase64", [STRING])(lambda c: c.op(noise(c, c.shape(0, 3), [*range(9), 100]), pad=c.chance()))


@op("DecodeBase64", [STRING])
def decode_base64(c: Case) -> Results:
    shape = c.shape(0, 3)
    encoded = [base64.urlsafe_b64encode(raw) for raw in noise(c, shape, [*range(9), 100]).flat]
    return c.op(fill(shape, [c.pick(item, item.rstrip(b"="), b"YR") for item in encoded]))


CODECS = {
    "UTF-8": "utf-8", "utf8": "utf-8", "UTF-16-BE": "utf-16-be", "UTF-16LE": "utf-16-le", "UTF-32-BE": "utf-32-be",
    "UTF-32LE": "utf-32-le", "US-ASCII": "ascii", "ISO-8859-1": "latin-1",
}  # fmt: skip
DAMAGE = (b"", b"", b"\xff", b"\xe2\x82", b"\xed\xa0\x80", b"\xc0\x80", b"\xd8\x3d", b"\xdc\xdc", b"\xf0\x9f\x99")


def repairs(c: Case) -> dict[str, Any]:
    errors = c.pick("replace", "ignore") if c.special else c.pick("replace", "ignore", "strict")
    return {"errors": errors, "replacement_char": c.pick(0xFFFD, ord("?"), 0x1F642)}


@op("UnicodeDecode UnicodeDecodeWithOffsets", [STRING], weight=2)
def unicode_decode(c: Case) -> Results:
    shape, name = c.shape(0, 2), c.pick("UTF-8", c.pick(*CODECS))

    def encoded(sentence: bytes) -> bytes:
        damage = c.pick(*DAMAGE) if c.special else b""
        last = "\u65e5" if name.startswith("UTF-16") else "."  # no final NUL, where the encoding allows that
        whole = (sentence.decode() + last).encode(CODECS[name], "ignore")
        return c.pick(damage + whole, whole + damage) if name != "UTF-32LE" else whole + b"!"

    attrs = repairs(c) | ({"errors": "replace"} if name == "UTF-32LE" else {})
    # TensorFlow aborts when it is asked for offsets with i32 splits.
    kind = c.pick(*INDICES) if c.name == "UnicodeDecode" else I64
    values = fill(shape, [encoded(sentence) for sentence in sentences(c, shape).flat])
    return c.op(values, input_encoding=name, replace_control_characters=c.chance(0.3), Tsplits=kind, **attrs)


@op("UnicodeEncode", [I32], weight=2)
def unicode_encode(c: Case) -> Results:
    rows = splits(c, batch_size(c), 6, c.pick(*INDICES))
    pool = [*map(ord, "a Z\né日🙂\ufffe"), *([-1, 0xD801, 0x110000] if c.special else [])]
    encoding = c.pick("UTF-8", "UTF-8", "UTF-16-BE", "UTF-32-BE")
    return c.op(c.choose(pool, [int(rows[-1])]), rows, output_encoding=encoding, **repairs(c))


Column = list[np.ndarray]  # the operands of a ragged (2), sparse (3) or dense (1) matrix
KINDS = {2: "R", 3: "S", 1: "D"}


def column(c: Case, kind: str, rows: int, dtype: np.dtype, splits_type: np.dtype = I64) -> Column:
    def features(*shape: int) -> np.ndarray:
        return c.data(shape, dtype, special=SPECIAL)

    if kind == "D":
        return [features(rows, c.between(1, 3))]
    bounds = splits(c, rows, 3, splits_type)
    if kind == "R":
        return [features(int(bounds[-1])), bounds]
    indices = [[row, n] for row, length in enumerate(np.diff(bounds)) for n in range(length)]
    return [i64(indices).reshape(-1, 2), features(len(indices)), i64([rows, 3])]


def cross(c: Case, columns: list[Column], strong: bool = False) -> Results:
    ragged, sparse, dense = ([[x[n] for x in columns if len(x) == size] for n in range(size)] for size in KINDS)
    hashed, buckets = c.chance(), c.pick(0, 10, 2**40)
    attrs = {"hashed_output": hashed, "num_buckets": buckets, "hash_key": c.pick(0xDECAFCAFFE, 1, -5)}
    result = I64 if hashed else STRING
    if c.name == "RaggedCross":
        order = "".join(KINDS[len(x)] for x in columns)
        # TensorFlow aborts unless all the splits, the result's too, have one dtype.
        types = {"out_values_type": result, "out_row_splits_type": ragged[1][0].dtype if ragged[1] else I64}
        return c.op(*ragged, *sparse, *dense, input_order=order, **attrs, **types)
    if c.name == "SparseCross":
        internal = STRING if all(x.dtype == STRING for x in sparse[1] + dense[0]) else I64
        return c.op(*sparse, *dense, out_type=result, internal_type=internal, **attrs)
    if c.name == "SparseCrossV2":
        return c.op(*sparse, *dense, c.meta(text(c.pick("_X_", "", "·")), STRING))
    salt = c.meta([c.between(-(2**62), 2**62), 7], I64)
    return c.op(*sparse, *dense, c.meta(buckets, I64), c.meta(strong, BOOL), salt)


@op("SparseCross SparseCrossV2 SparseCrossHashed RaggedCross", [STRING], weight=2)
def crosses(c: Case) -> Results:
    rows, strong = batch_size(c), c.name == "SparseCrossHashed" and c.chance()
    kinds = [c.pick(*("RRSD" if c.name == "RaggedCross" else "SSD")) for _ in range(c.between(1, 3))]
    # TensorFlow crashes on a strong hash of dense integers.
    dtypes = [STRING if strong and kind == "D" else c.pick(STRING, I64) for kind in kinds]
    index = c.pick(*INDICES)
    return cross(c, [column(c, kind, rows, dtype, index) for kind, dtype in zip(kinds, dtypes, strict=True)], strong)


invalid(
    "StringSplit",
    rank=lambda c: c.op(c.data([2, 2]), text(" ")),
    delimiter=lambda c: c.op(c.data([2]), text([" ", ","])),
)
invalid(
    "StringNGrams",
    short=lambda c: ngrams_of(c, c.data([3]), i64([0, 2])),
    order=lambda c: ngrams_of(c, c.data([3]), i64([0, 2, 1, 3])),
    width=lambda c: ngrams_of(c, c.data([3]), i64([0, 3]), ngram_widths=[0]),
)
invalid(
    "RegexReplace",
    pattern=lambda c: c.op(text(["a"]), text("(a"), text("")),
    rank=lambda c: c.op(text(["a"]), text("a"), text(["b", "c"])),
)
invalid("RegexFullMatch", **{label: matching(pattern) for label, pattern in BAD_PATTERNS.items()})
invalid("StaticRegexFullMatch", pattern=matching("[a"))
invalid(
    "PrintV2",
    rank=lambda c: [c.op(text(["", ""])), c.raw("Identity", c.data([2]))],
    stream=lambda c: [c.op(text(""), output_stream="nowhere"), c.raw("Identity", c.data([2]))],
)
invalid(
    "DecodeRaw",
    lengths=lambda c: c.op(text(["ab", "abcd"]), out_type=I16),
    remainder=lambda c: c.op(text(["abc"]), out_type=I16),
)
invalid(
    "DecodeBase64",
    alphabet=lambda c: c.op(text(["+/+/"])),
    length=lambda c: c.op(text(["YWJjZ"])),
    padding=lambda c: c.op(text(["YQ="])),
    inner_padding=lambda c: c.op(text(["YQ==YQ=="])),
)
invalid(
    "UnicodeDecode UnicodeDecodeWithOffsets",
    strict=lambda c: c.op(text([b"a\xff"]), input_encoding="UTF-8", errors="strict"),
    encoding=lambda c: c.op(text(["a"]), input_encoding="no such"),
)
invalid(
    "UnicodeEncode",
    strict=lambda c: c.op(i32([0xD800]), i64([0, 1]), output_encoding="UTF-8", errors="strict"),
    start=lambda c: c.op(i32([97, 98]), i64([1, 2]), output_encoding="UTF-8"),
    end=lambda c: c.op(i32([97, 98]), i64([0, 3]), output_encoding="UTF-8"),
)
invalid(
    "SparseCross SparseCrossV2 SparseCrossHashed RaggedCross",
    batch=lambda c: cross(c, [column(c, "S", 2, STRING), column(c, "D", 3, STRING)]),
    rank=lambda c: cross(c, [[c.data([2, 2, 2])]]),
)
invalid(
    "SparseCross SparseCrossV2 SparseCrossHashed",
    count=lambda c: cross(c, [[i64([[0, 0], [0, 1]]), c.data([1]), i64([1, 2])]]),
)
invalid("RaggedCross", splits=lambda c: cross(c, [[c.data([2]), i64([0, 3])]]))
