import operator
import pickle

import numpy as np
import pytest

import chainrt
from chainrt import ops

A, B = np.float32([[1, 2], [3, 4]]), np.float32([[2, 2], [5, 0.5]])


@pytest.mark.parametrize("name", "add sub mul truediv floordiv mod pow matmul lt le eq ne gt ge".split())
def test_operators_agree_with_numpy(name):
    apply, a, b = getattr(operator, name), chainrt.constant(A), chainrt.Variable(B)
    for found in apply(a, b), apply(A, b), apply(a, B.tolist()):
        assert isinstance(found, chainrt.Tensor)
        np.testing.assert_allclose(found, apply(A, B), rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    "index", [0, -1, (1, 0), (..., None, 1), slice(None, None, -1), (slice(1, 9), np.int64(1)), ()]
)
def test_indexing_agrees_with_numpy(index):
    np.testing.assert_array_equal(chainrt.constant(A)[index], A[index], strict=True)


def test_literals_take_the_dtype_that_is_wanted_but_lose_nothing():
    whole = chainrt.constant([1, 2])
    assert [it.dtype for it in (whole, whole / 2, 2 * chainrt.constant(1, "float64"), chainrt.constant(2**40))] == [
        "i",
        "d",
        "d",
        "l",
    ]
    assert ops.AddV2(1, np.uint8(2)).dtype == np.uint8 and [int(it) for it in whole] == [1, 2]
    for wrong in 0.5, 2**40, None:
        with pytest.raises(TypeError):
            whole * wrong


def test_a_handle_is_passed_by_tensorflows_keyword():
    handle = ops.VarHandleOp(dtype=np.float32, shared_name="cells")
    ops.AssignVariableOp(resource=handle, value=np.float32([1, 2]))
    ops.ResourceScatterNdAdd(ref=handle, indices=np.int32([[1]]), updates=np.float32([5]))
    assert ops.ReadVariableOp(resource=handle, dtype=np.float32).numpy().tolist() == [1, 7]


def test_ops_take_lists_keywords_and_attributes():
    assert (
        ops.ConcatV2([A, B], 0).shape
        == ops.ConcatV2(values=[A, B], axis=0).shape
        == ops.ConcatV2(A, B, 0).shape
        == (4, 2)
    )
    assert [part.shape for part in ops.Split(1, A, num_split=2)] == [(2, 1)] * 2
    assert ops.Cast(A, DstT=np.int64).dtype == ops.Cast(A, DstT="int64").dtype == np.int64
    assert ops.EnsureShape(ops.LeakyRelu(-A, alpha=2), shape=[None, 2])[0, 0].item() == -2
    assert ops.DynamicStitch([np.int32([1]), np.int32([2, 0])], [A[0, :1], A[1]]).numpy().tolist() == [4, 1, 3]
    assert ops.Sum(input=A, axis=0).shape == (2,) and ops.Squeeze(A[None, None], axis=[0]).shape == (1, 2, 2)
    assert ops.StringUpper("a").item() == b"A" and ops.NoOp() is None
    with pytest.warns(UserWarning, match="ignores the attribute 'transpose'"):
        ops.MatMul(A, B, transpose=True)
    with pytest.raises(AttributeError, match="did you mean 'MatMul'"):
        ops.Matmul  # noqa: B018
    with pytest.raises(ValueError, match="tf.MatMul: cannot multiply"):
        ops.MatMul(A, B[:1])


def test_every_op_survives_wrong_operands():
    for name in dir(ops):
        for operands in (), (A,), (A, 1), ("a", [], A):
            try:
                getattr(ops, name)(*operands)
            except (chainrt.Error, TypeError) as error:
                assert "panicked" not in str(error)


def test_a_tape_follows_structures_and_nests():
    x, unused = chainrt.constant(2.0), chainrt.Variable([1.0])
    with chainrt.GradientTape() as outer:
        with chainrt.GradientTape(persistent=True) as inner:
            outer.watch(x), inner.watch({"x": x})
            y = x**3
            with inner.stop_recording():
                hidden = x * 2
        first = inner.gradient(y, {"x": x, "rest": [unused]})
    assert (first["x"].item(), first["rest"], inner.gradient(hidden, x)) == (12, [None], None)
    assert inner.gradient([y, y], x, [2, None]).item() == 36
    assert inner.gradient(y, unused, unconnected_gradients="zero").numpy().tolist() == [0]
    assert outer.gradient(first["x"], x).item() == 12
    with pytest.raises(RuntimeError, match="non-persistent"):
        outer.gradient(y, x)
    with inner, pytest.raises(ValueError, match="still recording"):
        inner.__enter__()


def test_variables_are_watched_updated_and_pickled():
    weight, frozen = chainrt.Variable(A), chainrt.Variable(B, trainable=False)
    with chainrt.GradientTape() as tape, chainrt.VariableWatcher() as watcher:
        with chainrt.ForwardAccumulator([weight], [np.ones_like(A)]) as accumulator:
            y = weight * frozen
    assert [[it is weight for it in scope.watched_variables()] for scope in (tape, watcher)] == [[True], [True]]
    np.testing.assert_array_equal(accumulator.jvp(y), B)
    ops.ResourceApplyGradientDescent(weight, 1.0, tape.gradient(y, weight))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(weight.assign_add(A))), 2 * A - B)


def test_a_gradient_through_a_program_is_an_error_and_not_none():
    x = chainrt.constant(3.0)
    with chainrt.GradientTape() as tape:
        tape.watch(x)
        y = chainrt.load("examples/executeop.mlir").run(x, 4)["arr_0"]
    with pytest.raises(chainrt.Error, match="no derivative rule for a call of @hypotenuse"):
        tape.gradient(y, x)


@pytest.mark.parametrize("read", [np.asarray, repr, float, pickle.dumps, np.from_dlpack, lambda x: x + 1])
def test_the_guard_sees_every_implicit_copy(read):
    x = chainrt.device_put(1.0, "CPU:1")
    read(x)
    with chainrt.transfer_guard("disallow"), pytest.raises(chainrt.Error, match="Disallowed"):
        read(x)
