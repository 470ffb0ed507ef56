"""Between tensors and NumPy, for all but the commonest cases, which the native module handles itself."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._native import Tensor

_NAMES = {
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "string": "object",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bf16":
        try:
            import ml_dtypes  # type: ignore[import-not-found, unused-ignore]
        except ImportError:
            return np.dtype("V2")
        return np.dtype(ml_dtypes.bfloat16)
    if name in ("resource", "variant"):
        return np.dtype(object)
    return np.dtype(_NAMES.get(name, name.removeprefix("q")))


def dtype_name(dtype: Any) -> str:
    """A name that the native module reads."""
    if isinstance(dtype, str):
        return dtype
    dtype = np.dtype(dtype)
    if dtype.kind in "OSUT":
        return "string"
    return "bf16" if dtype == np.dtype("V2") else str(dtype.name)


def is_literal(value: Any) -> bool:
    """Whether it has no dtype of its own. A list has that of its first item."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return type(value) in (bool, int, float, complex, list, tuple)


def _literal_as(array: NDArray[Any], wanted: str | None) -> NDArray[Any]:
    if wanted is None:
        narrow = {"f": np.float32, "i": np.int32, "c": np.complex64}.get(array.dtype.kind, array.dtype)
        converted = array.astype(narrow)
        return array if array.dtype.kind == "i" and (converted != array).any() else converted
    dtype = numpy_dtype(wanted)
    if array.size == 0:
        return array.astype(dtype)
    converted = array if dtype.kind == "O" or (array.dtype.kind == "c") > (dtype.kind == "c") else array.astype(dtype)
    if converted.dtype != dtype or (dtype.kind in "biu" and (converted != array).any()):
        raise TypeError(f"{np.array2string(array, threshold=6)} cannot be {wanted}")
    return converted


def take_apart(value: Any, wanted: str | None) -> tuple[str, tuple[int, ...], Any]:
    """The dtype, the shape, and either the bytes or a list of strings."""
    array = np.asarray(value)
    if array.dtype.kind in "biufc" and is_literal(value):
        array = _literal_as(array, wanted)
    if array.dtype.kind in "OSUT":
        # NumPy's own strings lose the zero bytes at their ends.
        items = np.asarray(value, dtype=object).ravel().tolist()
        if not all(isinstance(item, str | bytes) for item in items):
            raise TypeError(f"cannot make a tensor of {value!r:.80}")
        return "string", array.shape, [item.encode() if isinstance(item, str) else item for item in items]
    native = np.ascontiguousarray(array, dtype=array.dtype.newbyteorder("="))
    return dtype_name(native.dtype), array.shape, native.reshape(-1).view(np.uint8)


def classify_attribute(value: Any) -> tuple[str, Any]:
    if isinstance(value, np.dtype | type):
        return "dtype", value
    if isinstance(value, np.bool_ | np.integer | np.floating):
        return "scalar", value.item()
    return ("tensor" if isinstance(value, np.ndarray | Tensor) else "other"), value


def to_numpy(tensor: Tensor, dtype: Any, copy: bool | None) -> NDArray[Any]:
    host, elements = tensor._fetch()
    array: NDArray[Any]
    if elements is None:
        array = np.asarray(host)
    elif isinstance(elements, bytes):
        array = np.frombuffer(elements, host.dtype).reshape(host.shape)
    else:
        array = np.array(elements, dtype=object).reshape(host.shape)
    return np.array(array, dtype) if copy else np.asarray(array, dtype)


def to_dlpack(tensor: Tensor, options: dict[str, Any] | None) -> Any:
    # Only from version 1 on can DLPack say that memory must not be written.
    options = {name: value for name, value in (options or {}).items() if value is not None}
    may_share = options.get("max_version", (0,))[0] >= 1
    return to_numpy(tensor, None, not may_share).__dlpack__(**options)


def from_dlpack(value: Any) -> Tensor:
    """A tensor over the host memory of any array that speaks DLPack. That must not change while the tensor is used."""
    return _native.borrow(np.from_dlpack(value))


def reduce(tensor: Tensor) -> tuple[Any, ...]:
    return _native.constant, (to_numpy(tensor, None, None),)


def rows(tensor: Tensor, count: int) -> Iterator[Tensor]:
    return (tensor[index] for index in range(count))


def subscript(tensor: Tensor, index: Any) -> Any:
    """NumPy's basic indexing, as a `StridedSlice`."""
    masks = dict.fromkeys(["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"], 0)
    ranges = []
    for position, part in enumerate(index if isinstance(index, tuple) else (index,)):
        bounds: list[Any] = [0, 0, 1]
        if part is None or part is Ellipsis:
            masks["new_axis_mask" if part is None else "ellipsis_mask"] |= 1 << position
        elif isinstance(part, slice):
            masks["begin_mask"] |= (part.start is None) << position
            masks["end_mask"] |= (part.stop is None) << position
            bounds = [
                default if it is None else it
                for it, default in zip((part.start, part.stop, part.step), bounds, strict=True)
            ]
        elif np.ndim(part) == 0 and not isinstance(part, bool):
            masks["shrink_axis_mask"] |= 1 << position
            bounds = [part, operator.index(part) + 1, 1]
        else:
            raise TypeError("an index is an integer, a slice, None or ...; for an array of them, use ops.GatherV2")
        ranges.append([operator.index(bound) for bound in bounds])
    begin, end, strides = np.array(ranges, np.int64).reshape(-1, 3).T
    return _native.call_op("StridedSlice", tensor, begin, end, strides, **masks)
