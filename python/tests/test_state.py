"""That a pickle keeps all of a program's state."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import chainrt

FIXTURES = Path("tests/data/release_0_1")


def state(program: chainrt.Program) -> dict[str, Any]:
    return {name: value.numpy().tolist() for name, value in program.variables().items()}


def test_a_pickle_keeps_tables_and_trailing_zeros() -> None:
    program = chainrt.load(FIXTURES / "ledger.mlir")
    labels = [b"a", b"a\0", b"\0\0"]
    for label in labels:
        program = pickle.loads(pickle.dumps(program))
        program.run(amount=[1, 2], label=label)
    expected = {"books:total": [3, 6], "label": b"\0\0", "seen#keys": labels, "seen#values": labels}
    assert state(pickle.loads(pickle.dumps(program))) == expected


@pytest.mark.parametrize("kind", [chainrt.constant, chainrt.Variable])
@pytest.mark.parametrize("value", [b"a\0", [b"\0", b""]])
def test_a_pickled_string_keeps_its_trailing_zeros(kind: Callable[[Any], Any], value: Any) -> None:
    assert pickle.loads(pickle.dumps(kind(value))).numpy().tolist() == value


def test_a_pickle_keeps_a_variable_that_has_changed_its_shape() -> None:
    program = chainrt.load(FIXTURES / "ledger.mlir")
    program.run(amount=[1, 2], label=["two", "labels"])
    assert state(pickle.loads(pickle.dumps(program)))["label"] == [b"two", b"labels"]
    with pytest.raises(ValueError, match=r"is f32\[2\], but its new value is f32\[3\]"):
        program.set_variables({"books:total": [1.0, 2.0, 3.0]})


def test_state_that_cannot_be_pickled_is_refused(load: Callable[[str], chainrt.Program]) -> None:
    program = load("""func.func @main(%c: !C) -> !C {
      %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
      %none = exec "tf.OptionalNone"() : 1
      %d = exec.seq(%c) "tf.AssignVariableOp"(%v, %none)
      tfrt.return %d : !C
    }""")
    program.run()
    with pytest.raises(chainrt.Error, match='the state "v" cannot be saved: it holds an optional'):
        pickle.dumps(program)


def test_a_pickle_of_release_0_1_opens_whole() -> None:
    program = pickle.loads((FIXTURES / "ledger.pickle").read_bytes())
    assert state(program) == {"books:total": [1, 2], "label": b"first", "seen#keys": [], "seen#values": []}
    outputs = program.run(amount=[10, 20], label="second")
    assert [value.numpy().tolist() for value in outputs.values()] == [[11, 22], b"first"]
