import os
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import chainrt

SAME = "func.func @main(%x: !T) -> !T { tfrt.return %x : !T }"
COUNTER = """
func.func @_tfrt_resource_init(%c: !C) -> !C {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %zeros = tfrt_fallback_async.const_dense_tensor dense<0.0> : tensor<100xf32>
  %d = exec.seq(%c) "tf.AssignVariableOp"(%v, %zeros)
  tfrt.return %d : !C
}
func.func @set(%c: !C, %x: !T) -> !C {
  %v = exec "tf.VarHandleOp"() {shared_name = "v"} : 1
  %d = exec.seq(%c) "tf.AssignVariableOp"(%v, %x)
  tfrt.return %d : !C
}"""
ENDLESS = """func.func @main(%x: !T) -> !T {
  %trips = tfrt.constant.i32 2000000000
  %y = tfrt.repeat.i32 %trips, %x : !T {
    %next = exec "tf.Sin"(%x) : 1
    tfrt.return %next : !T
  }
  tfrt.return %y : !T
}"""
GRID = np.arange(120).reshape(4, 5, 6)


@pytest.mark.parametrize(
    "array",
    [GRID.astype(dtype) for dtype in "? b B h H i I l L q e f d F D >f4".split()]
    + [GRID.T, GRID[:, ::2], GRID[:0], np.float32(3), np.array(3.0), np.frombuffer(bytes(401), "f", offset=1)],
)
def test_every_array_comes_back_as_it_went(load, array):
    result = load(SAME).run(array)["arr_0"]
    for copy in (
        np.asarray(result),
        result.numpy(),
        np.from_dlpack(result),
        np.asarray(pickle.loads(pickle.dumps(result))),
    ):
        np.testing.assert_array_equal(copy, array.astype(array.dtype.newbyteorder("=")), strict=True)


def test_strings_keep_every_byte(load):
    assert load(SAME).run(x=[["é", b"a\0"]])["arr_0"].numpy().tolist() == [["é".encode(), b"a\0"]]


def test_results_are_shared_but_never_written_or_changed(load):
    array = np.ones(100, np.float32)
    result, lent, program = load(SAME).run(array)["arr_0"], chainrt.from_dlpack(array), load(COUNTER)
    program.run("set", array)
    view = np.asarray(result)
    assert np.shares_memory(view, np.asarray(result)) and np.shares_memory(view, np.from_dlpack(result))
    assert np.shares_memory(array, np.asarray(lent)) and not view.flags.writeable and result.numpy().flags.writeable
    array[:] = 2
    del result
    assert view.sum() == program.variables()["v"].numpy().sum() == 100


def test_inputs_are_matched_as_arguments_are():
    program = chainrt.load("examples/executeop.mlir")
    calls = [program.run(3, 4), program.run("hypotenuse", 3, b=4.0), program.run({"a": [3]}, b=np.float32(4))]
    assert [call["arr_0"].item() for call in calls] == [5, 5, 5]
    assert list(program.signatures["hypotenuse"].inputs) == ["a", "b"]
    for inputs, message in [({"a": 1}, "needs the input 'b'"), ({"a": 1, "b": 1, "c": 1}, "has no input 'c'")]:
        with pytest.raises(TypeError, match=message):
            program.run(**inputs)
    with pytest.raises(ValueError, match="must be f32"):
        program.run(np.zeros(1), 1)


def test_errors_are_located_and_pickle(load):
    with pytest.raises(chainrt.InvalidArgumentError, match=r"executeop.mlir:\d+:\d+: error: .*tf.AddV2") as caught:
        chainrt.load("examples/executeop.mlir").run([1, 2], [1, 2, 3])
    assert pickle.loads(pickle.dumps(caught.value)).diagnostics[0].file == "examples/executeop.mlir"
    with pytest.raises(chainrt.Error, match="test.mlir:2:1: error"):
        load("\n}")
    with pytest.raises(FileNotFoundError):
        chainrt.load("absent.mlir")
    with pytest.raises(chainrt.Error, match="timed out") as caught:
        load(ENDLESS, timeout=0.02).run(1.0)
    assert caught.value.code == "DEADLINE_EXCEEDED"


def test_a_saved_model_runs_and_pickles_without_its_files(tmp_path):
    zipfile.ZipFile("tests/data/models/unet.zip").extractall(tmp_path / "unpacked")
    program = chainrt.load(next(tmp_path.rglob("saved_model.pb")).parent)
    inputs = {
        name: np.ones([size or 16 for size in input.shape], input.dtype)
        for name, input in program.signatures["serving_default"].inputs.items()
    }
    expected, pickled = program.run(inputs), pickle.dumps(program)
    (tmp_path / "unpacked").rename(tmp_path / "gone")
    np.testing.assert_equal(
        *[{k: v.numpy() for k, v in it.items()} for it in (pickle.loads(pickled).run(inputs), expected)]
    )


def test_a_pickled_program_keeps_its_variables(load):
    program = load(COUNTER)
    program.run("set", np.full(100, 3, np.float32))
    assert pickle.loads(pickle.dumps(program)).variables()["v"].numpy().sum() == 300


def test_many_threads_share_one_program():
    program = chainrt.load("examples/executeop.mlir")
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda n: program.run(np.full(5000, 3 * n, "f"), 4 * n)["arr_0"][-1].item(), range(400))
    assert list(results) == [5 * n for n in range(400)]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_threads_timers_and_callbacks():
    program = chainrt.load("examples/callback.mlir", callbacks={"pyfunc_0": np.negative}, threads=2, timeout=60)
    for _ in range(20):
        assert program.run(np.ones(1 << 18, "f"))["arr_0"].numpy().sum() == 0
        if (child := os.fork()) == 0:
            try:
                os._exit(int(program.run(np.full(1 << 18, -6, "f"))["arr_0"][0]))
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


def test_ctrl_c_cancels_and_other_threads_run_meanwhile(python, write):
    script = """if True:
        import chainrt, os, signal, sys, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts out ignoring it
        endless, other = chainrt.load(sys.argv[1]), chainrt.load("examples/executeop.mlir")
        for _ in range(2):
            try:
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                endless.run(1.0)
            except KeyboardInterrupt:
                print(other.run(3, 4)["arr_0"].item())
    """
    assert python("-c", script, write(ENDLESS)) == "5.0\n5.0\n"
