"""Loading a model or a program, and calling it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _native
from ._arrays import numpy_dtype
from ._callbacks import Registry
from ._native import Tensor

Callbacks = Mapping[str, Callable[..., Any]]


class Parameter(NamedTuple):
    """An input or an output. What the program does not state is `None`."""

    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...] | None


class Signature(NamedTuple):
    """The inputs and outputs of an entry function, in order."""

    inputs: dict[str, Parameter]
    outputs: dict[str, Parameter]


class Scored(NamedTuple):
    """How many records are in the output, and what is wrong with each that is left out."""

    records: int
    skipped: list[str]


class QuantizeReport(NamedTuple):
    """How many layers are quantized and how many keep `f32`, and the errors on the samples. It prints as a summary."""

    summary: str
    quantized: int
    kept: int
    output_errors: dict[str, float]
    layer_errors: list[tuple[str, float]]

    def __str__(self) -> str:
        return self.summary


class _Settings(NamedTuple):
    threads: int | None
    devices: tuple[str, int]
    allow_network: bool
    assets: Path | None
    optimize: bool
    timeout: float | None
    checkpoint_dir: Path | None = None
    cast: bool = False


class Program:
    """A loaded program with its variables and threads, which `load` makes.

    Any number of threads may run it at once, and so may a forked child. Pickling copies the program, its `variables`
    and its callbacks.
    """

    def __init__(
        self,
        source: tuple[Path, bytes | None],
        graph: tuple[Sequence[str], Sequence[str], Sequence[str]],
        settings: _Settings,
        callbacks: Callbacks | None,
    ) -> None:
        self._path, self._settings, self._registry = source[0], settings, Registry(callbacks)
        threads, devices, allow_network, assets, optimize, timeout, checkpoint_dir, self._casts = settings
        folders = (assets, checkpoint_dir or assets)
        self._options = _native.Options(threads, devices, allow_network, folders, self._registry.wrapped())
        self._session = _native.Session(source, graph, optimize, self._options, timeout)

    def run(self, /, *inputs: Any, **named: Any) -> dict[str, Tensor]:
        """`run(entry, x=...)` calls a function, and gives its results by name.

        Without an entry it is the only one, or `serving_default`. Inputs may be given by position too, or as one
        dictionary. Lists and Python's numbers take the dtype of their input; arrays must have it, unless
        `load` was told to `cast`. An array is read
        where it lies, and must not be changed until the call returns.
        """
        entry = None
        if inputs and isinstance(inputs[0], str):
            entry, inputs = inputs[0], inputs[1:]
        if len(inputs) == 1 and type(only := inputs[0]) is not np.ndarray and isinstance(only, Mapping):
            inputs, named = (), dict(**only, **named)
        return self._session.run(entry, inputs, named, self._casts)

    def score(
        self,
        records: str | os.PathLike[str],
        output: str | os.PathLike[str],
        *,
        entry: str | None = None,
        keep: str | Sequence[str] = (),
        columns: Mapping[str, Sequence[str]] | None = None,
        decimal: Literal["point", "comma"] | None = None,
        skip_bad_records: bool = False,
        batch_size: int = 128,
    ) -> Scored:
        """Runs every record of a file, or every file of a folder, as `chainrt score` does."""
        kept = [keep] if isinstance(keep, str) else list(keep)
        reading = (kept, [(name, list(names)) for name, names in (columns or {}).items()], decimal)
        return Scored(*self._session.score(entry, (Path(records), Path(output)), reading, skip_bad_records, batch_size))

    def quantized(
        self,
        precision: Literal["int8", "bf16"] = "int8",
        *,
        samples: Iterable[Mapping[str, Any]] = (),
        max_error: float | None = None,
        entry: str | None = None,
    ) -> tuple["Program", QuantizeReport]:
        """A new program with narrow weights, as `chainrt compile --quantize` makes, and what that has changed.

        Each sample has typical inputs of `entry` by name. The new program's variables have their initial values.
        """
        given = [dict(sample) for sample in samples]
        compiled, report = self._session.quantized(precision, entry, given, max_error, self._options, self._casts)
        program = Program((self._path, compiled), ((), (), ()), self._settings, self._registry.functions)
        return program, QuantizeReport(*report[:3], dict(report[3]), report[4])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the program as a `.crt` file, as `chainrt compile` does. Its `variables` start afresh there."""
        self._session.save(Path(path))

    @property
    def signatures(self) -> dict[str, Signature]:
        """The entry functions."""

        def parameters(described: "list[_native._Described]") -> dict[str, Parameter]:
            return {
                name: Parameter(numpy_dtype(dtype) if dtype else None, None if shape is None else tuple(shape))
                for name, dtype, shape in described
            }

        return {name: Signature(parameters(ins), parameters(outs)) for name, ins, outs in self._session.entries()}

    def variables(self) -> dict[str, Tensor]:
        """The values now of the variables that some function writes, of mutable tables, and of other named state."""
        return dict(self._session.variables())

    def set_variables(self, values: Mapping[str, Any]) -> None:
        """Gives values to some of the `variables`. If one is wrong, none changes."""
        self._session.set_variables([(name, _native.constant(value)) for name, value in values.items()])

    def __reduce__(self) -> tuple[Any, ...]:
        source = (self._path, self._session.compiled())
        state = dict(self._session.checkpoint())
        return Program, (source, ((), (), ()), self._settings, self._registry.functions), (state,)

    def __setstate__(self, state: tuple[dict[str, Tensor]]) -> None:
        self.set_variables(state[0])

    def __repr__(self) -> str:
        return f"<Program {str(self._path)!r}: {', '.join(self.signatures)}>"


def _latest_version(path: Path) -> Path:
    if any(path.glob("saved_model.pb*")):
        return path
    versions = [graph.parent for graph in path.glob("*/saved_model.pb*") if graph.parent.name.isdecimal()]
    return max(versions, key=lambda version: int(version.name), default=path)


def load(
    path: str | os.PathLike[str],
    *,
    callbacks: Callbacks | None = None,
    threads: int | None = None,
    device: str = "CPU:0",
    cpu_devices: int = 1,
    allow_network: bool = False,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    optimize: bool = True,
    cast: bool = False,
    timeout: float | None = None,
    tags: Sequence[str] = (),
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
) -> Program:
    """Loads a SavedModel, a frozen graph, MLIR text or a `.crt` file, and runs its initializers.

    Of a folder of numbered versions, it loads the highest.

    `callbacks` has a function for the token of each `PyFunc` op. `timeout` is in seconds, for each call. The others are
    the command's options of the same names; `optimize=False` is `-O0`.

    >>> import chainrt
    >>> program = chainrt.load("examples/callback.mlir", callbacks={"pyfunc_0": lambda x: x * 2})
    >>> program.run("main", x=[1, 2])
    {'arr_0': <Tensor f32[2] [3.0, 5.0]>}
    """
    path = _latest_version(Path(path))
    assets = path.absolute().parent if path.is_file() else None
    checkpoints = None if checkpoint_dir is None else Path(checkpoint_dir).absolute()
    settings = _Settings(threads, (device, cpu_devices), allow_network, assets, optimize, timeout, checkpoints, cast)
    return Program((path, None), (tags, inputs, outputs), settings, callbacks)


_eager_registries: list[Registry] = []


def configure(
    *,
    callbacks: Callbacks | None = None,
    threads: int | None = None,
    device: str = "CPU:0",
    cpu_devices: int = 1,
    allow_network: bool = False,
) -> None:
    """As the options of `load`, for eager ops. It can be called once, before the first of them runs."""
    registry = Registry(callbacks)
    _native.configure(_native.Options(threads, (device, cpu_devices), allow_network, (None, None), registry.wrapped()))
    _eager_registries.append(registry)
