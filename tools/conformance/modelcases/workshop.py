"""What the definitions of models share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

Arrays = dict[str, np.ndarray]
Tensors = dict[str, Any]
Call = tuple[str, Arrays]
v1 = tf.compat.v1

WORDS = (
    "the ferry left harbour before dawn and nobody on board expected fog to lift a compiler turns program into "
    "steps that machine can follow she planted tomatoes in May but frost took half of them café naïve Straße"
).split()


@dataclass
class Export:
    calls: Sequence[Call]  # made in order, in one session
    file: str = "model"
    tags: Sequence[str] = ()  # needed only where there is a choice
    outputs: Sequence[str] = ()  # the nodes to fetch from a frozen graph
    keeps_state: bool = False
    needs_objects: bool = False  # only `tf.saved_model.load` runs it, and no session does


def batches(feed: Callable[[int], Arrays], entry: str = "serving_default", empty: bool = True) -> list[Call]:
    """`empty` is false where TensorFlow refuses a batch of 0."""
    return [(entry, feed(batch)) for batch in (3, 1, 0) if batch or empty]


def spec(name: str, *shape: int | None, dtype: Any = tf.float32) -> Any:
    return tf.TensorSpec(shape, dtype, name)


def signature(function: Callable[..., Any], *specs: Any) -> Any:
    return tf.function(function, input_signature=specs, autograph=False)


def strings(items: Sequence[bytes]) -> np.ndarray:
    """NumPy drops the zero bytes at a string's end, so there must be none."""
    assert not any(item.endswith(b"\0") for item in items)
    return np.array(items, "S")


@contextmanager
def tensorflow1() -> Iterator[Any]:
    """A session whose graph has reference variables, and Switch and Merge for control flow."""
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.variable_scope("", use_resource=False), v1.Session() as session:
            v1.set_random_seed(1)
            yield session
    finally:
        v1.enable_control_flow_v2()


def signature_def(inputs: Tensors, outputs: Tensors) -> Any:
    return v1.saved_model.predict_signature_def(inputs, outputs)


@dataclass
class Workshop:
    folder: Path
    is_large: bool
    rng: np.random.Generator

    @property
    def path(self) -> str:
        return str(self.folder / "model")

    def size(self, tiny: int, realistic: int) -> int:
        return realistic if self.is_large else tiny

    def normal(self, *shape: int) -> np.ndarray:
        return self.rng.normal(size=shape).astype(np.float32)

    def weight(self, *shape: int) -> Any:
        return tf.Variable(self.normal(*shape) / np.float32(np.prod(shape[:-1]) ** 0.5))

    def sentences(self, count: int) -> np.ndarray:
        lengths = self.rng.integers(2, self.size(9, 80), count)
        return strings([(" ".join(self.rng.choice(WORDS, length)) + "!").encode() for length in lengths])

    def tokens(self, batch: int, length: int, vocabulary: int) -> np.ndarray:
        """Rows end in padding, which is 0."""
        is_used = np.arange(length) < self.rng.integers(length // 2, length + 1, (batch, 1))
        return (self.rng.integers(1, vocabulary, (batch, length)) * is_used).astype(np.int32)

    def perturb(self, net: Any) -> Any:
        """Keras starts biases and statistics at 0 or 1, which would hide a mistake in their use."""
        for weight in net.weights:
            if len(weight.shape) == 1 and tf.as_dtype(weight.dtype).is_floating:
                weight.assign_add(self.rng.uniform(-0.2, 0.2, tuple(weight.shape)).astype(np.float32))
        return net

    def save(self, state: Any, options: Any = None, **signatures: Any) -> None:
        root = tf.Module()
        root.state = state
        tf.saved_model.save(root, self.path, signatures, options)

    def save_session(self, session: Any, signatures: dict[str, Any], as_text: bool = False, **options: Any) -> None:
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(self.path)
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, **options)
        builder.save(as_text)
