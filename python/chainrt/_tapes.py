"""Variables, and the three things that watch what a thread computes."""

import contextlib
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, Self

import numpy as np

from . import _native
from ._native import Tensor, call_op, constant

Unconnected = Literal["none", "zero"]

_variables: weakref.WeakValueDictionary[int, "Variable"] = weakref.WeakValueDictionary()


class Variable(_native.Variable):
    """A tensor whose value can be changed. Tapes watch a trainable one by themselves.

    >>> import chainrt
    >>> weight = chainrt.Variable(3.0)
    >>> with chainrt.GradientTape() as tape:
    ...     loss = weight * weight
    >>> weight.assign_sub(tape.gradient(loss, weight))
    <Variable f32[] -3.0>
    """

    def __init__(self, value: Any, trainable: bool = True, dtype: Any = None) -> None:
        _variables[self._key] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.numpy(), self.trainable)


def _alive(keys: list[int]) -> tuple[Variable, ...]:
    return tuple(variable for variable in map(_variables.get, keys) if variable is not None)


def _map(function: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, Mapping):
        return {key: _map(function, nest[key]) for key in nest}
    if isinstance(nest, list | tuple):
        items = [_map(function, item) for item in nest]
        return getattr(type(nest), "_make", type(nest))(items)
    return function(nest)


def _tensors(nest: Any, role: str) -> list[Tensor]:
    leaves: list[Any] = []
    _map(leaves.append, nest)
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            raise TypeError(f"{role} must be a Tensor or a Variable, but is {type(leaf).__name__}")
    return leaves


def _matching(nest: Any, others: Any) -> list[Tensor]:
    """For each tensor of `nest`, the value at the same place in `others`, with its dtype. `None` stands for ones."""
    if isinstance(nest, Mapping):
        return [it for key in nest for it in _matching(nest[key], None if others is None else others[key])]
    if isinstance(nest, list | tuple):
        pairs = zip(nest, [None] * len(nest) if others is None else others, strict=True)
        return [it for pair in pairs for it in _matching(*pair)]
    if others is None:
        return [call_op("OnesLike", nest)]
    return [constant(others, None if isinstance(others, Tensor | np.ndarray) else nest._dtype_name)]


def _or_zeros(found: Tensor | None, like: Tensor, unconnected: Unconnected) -> Any:
    return call_op("ZerosLike", like) if found is None and unconnected == "zero" else found


def _check(unconnected: str) -> None:
    if unconnected not in ("none", "zero"):
        raise ValueError(f"unconnected_gradients is {unconnected!r}, but must be 'none' or 'zero'")


class _Scope:
    """It sees the ops of the thread that has entered it, and of no other."""

    _recorder: _native.Tape | _native.Accumulator | _native.Watcher
    _recording: _native.Recording | None = None

    def __enter__(self) -> Self:
        self._recording = self._recorder.record()
        return self

    def __exit__(self, *exception: object) -> None:
        self._recording = None


class GradientTape(_Scope):
    """Records ops in order to differentiate them, as `tf.GradientTape` does. Tapes nest, for higher orders."""

    _recorder: _native.Tape

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._recorder = _native.Tape(persistent, watch_accessed_variables)

    def watch(self, tensors: Any) -> None:
        """Follows a tensor or a variable, or all those in a list or a dictionary."""
        for tensor in _tensors(tensors, "what is watched"):
            self._recorder.watch(tensor)

    def watched_variables(self) -> tuple[Variable, ...]:
        """In the order in which they were made."""
        return _alive(self._recorder.variable_keys())

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Leaves out the ops within it."""
        if self._recording is None:
            raise RuntimeError("Trying to stop recording a tape which is not recording.")
        self._recording = None
        try:
            yield
        finally:
            self.__enter__()

    def gradient(
        self, target: Any, sources: Any, output_gradients: Any = None, unconnected_gradients: Unconnected = "none"
    ) -> Any:
        """The gradient of the sum of `target`, weighted by `output_gradients`, in the structure of `sources`.

        A source that has no bearing on the target gets `None`, or zeros on request. An op between the two that has no
        derivative rule is an error.
        """
        _check(unconnected_gradients)
        targets, leaves = _tensors(target, "a target"), _tensors(sources, "a source")
        found = iter(self._recorder.gradient(targets, _matching(target, output_gradients), leaves))
        return _map(lambda source: _or_zeros(next(found), source, unconnected_gradients), sources)


class ForwardAccumulator(_Scope):
    """Computes Jacobian-vector products along with the ops, as `tf.autodiff.ForwardAccumulator` does.

    >>> import chainrt
    >>> x = chainrt.constant(3.0)
    >>> with chainrt.ForwardAccumulator(x, 10.0) as accumulator:
    ...     y = x * x
    >>> accumulator.jvp(y)
    <Tensor f32[] 60.0>
    """

    _recorder: _native.Accumulator

    def __init__(self, primals: Any, tangents: Any) -> None:
        self._recorder = _native.Accumulator(_tensors(primals, "a primal"), _matching(primals, tangents))

    def jvp(self, primals: Any, unconnected_gradients: Unconnected = "none") -> Any:
        """The tangent of each tensor. One that depends on no primal gets `None`, or zeros on request."""
        _check(unconnected_gradients)
        return _map(lambda tensor: _or_zeros(self._recorder.jvp(tensor), tensor, unconnected_gradients), primals)


class VariableWatcher(_Scope):
    """Notes which trainable variables are used within it, and records no ops."""

    _recorder: _native.Watcher

    def __init__(self) -> None:
        self._recorder = _native.Watcher()

    def watched_variables(self) -> tuple[Variable, ...]:
        """Each once, in the order in which they were made."""
        return _alive(self._recorder.variable_keys())
