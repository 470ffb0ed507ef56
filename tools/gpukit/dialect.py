"""Writes functions of TensorFlow ops as tfrt_fallback_async text, with NumPy alone."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

TENSOR = "!tfrt_fallback.tf_tensor"
CHAIN = "!tfrt.chain"

# NumPy has no bfloat16, so chainrt reads and writes it as two opaque bytes.
NUMPY_DTYPES: dict[str, np.dtype] = {
    "f32": np.dtype("f4"),
    "f16": np.dtype("f2"),
    "bf16": np.dtype("V2"),
    "i32": np.dtype("i4"),
}
# An op that has one of these attributes states its dtype there, and any other in `T`.
DTYPE_ATTRIBUTES = {"T", "Tparams", "SrcT", "Tidx", "element_dtype"}


@dataclass(frozen=True)
class Value:
    name: str
    dtype: str


@dataclass(frozen=True)
class Type:
    """An attribute that is a type, as opposed to a string."""

    name: str


Attribute: TypeAlias = bool | int | float | str | Type | list[int]
# Integers become i32 constants. Floats, and arrays of them, become constants in the dtype of the op's first operand.
Operand: TypeAlias = Value | np.ndarray | int | float | list[int] | list[list[int]]


def convert(array: np.ndarray, dtype: str) -> np.ndarray:
    if dtype == "bf16":
        return (array.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).view("V2")
    return array.astype(NUMPY_DTYPES[dtype], copy=False)


def dtype_name(array: np.ndarray) -> str:
    return next(name for name, dtype in NUMPY_DTYPES.items() if dtype == array.dtype)


def tensor_type(array: np.ndarray) -> str:
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{dtype_name(array)}>"


def _attribute(value: Attribute) -> str:
    match value:
        case bool():
            return str(value).lower()
        case int():
            return f"{value} : i64"
        case float():
            return f"{value:.9e} : f32"
        case str():
            return f'"{value}"'
        case Type():
            return value.name
        case _:
            return str(value)


class Module:
    def __init__(self) -> None:
        self.functions: list[str] = []
        # Values and kernel keys share one count, which makes both unique in the module.
        self.numbers = itertools.count()


class Function:
    """The body of a function, which `finish` adds to the module."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._lines: list[str] = []

    def define(self, text: str, results: int = 1) -> list[str]:
        """Appends an operation, and gives the names of its results."""
        names = [f"%v{next(self.module.numbers)}" for _ in range(results)]
        self._lines.append(f"{', '.join(names)} = {text}")
        return names

    def constant(self, array: np.ndarray) -> Value:
        text = f'tfrt_fallback_async.const_dense_tensor dense<"0x{array.tobytes().hex()}"> : {tensor_type(array)}'
        return Value(self.define(text)[0], dtype_name(array))

    def op(self, name: str, first: Value, /, *others: Operand, **attributes: Attribute) -> Value:
        """Appends a TensorFlow op that has one result."""
        return self.op_results(name, 1, [first, *others], attributes)[0]

    def op_results(
        self, name: str, results: int, operands: Sequence[Operand], attributes: dict[str, Attribute]
    ) -> list[Value]:
        dtype = next(operand.dtype for operand in operands if isinstance(operand, Value))
        names = ", ".join(self._value(operand, dtype).name for operand in operands)
        if not DTYPE_ATTRIBUTES & attributes.keys():
            attributes = {"T": Type(dtype), **attributes}
        spelled = ", ".join(f"{key} = {_attribute(value)}" for key, value in attributes.items())
        head = f'tfrt_fallback_async.executeop key({next(self.module.numbers)}) cost(1024) device("CPU:0")'
        defined = self.define(f'{head} "tf.{name}"({names}) {{{spelled}}} : {results}', results)
        stated = attributes.get("DstT") or attributes.get("element_dtype")
        return [Value(result, stated.name if isinstance(stated, Type) else dtype) for result in defined]

    def finish(self, signature: str, returned: Sequence[str], types: Sequence[str]) -> None:
        lines = [*self._lines, f"tfrt.return {', '.join(returned)} : {', '.join(types)}"]
        self.module.functions.append(f"func.func {signature} {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n")

    def _value(self, operand: Operand, float_dtype: str) -> Value:
        if isinstance(operand, Value):
            return operand
        array = np.asarray(operand)
        return self.constant(convert(array, float_dtype if array.dtype.kind == "f" else "i32"))
