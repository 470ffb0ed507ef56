import gc
import weakref

import numpy as np
import pytest

import chainrt


@pytest.fixture
def call(write):
    def call(function, op="PyFunc", device="CPU:0"):
        text = f"""func.func @main(%c: !C, %x: !T) -> (!C, !T) {{
          %d, %y = exec.seq(%c) "tf.{op}"(%x) {{token = "f", Tout = [f32]}} : 1
          tfrt.return %d, %y : !C, !T }}"""
        return chainrt.load(write(text, device), callbacks={"f": function}, cpu_devices=2).run([1.0, 2.0])["arr_0"]

    return call


@pytest.mark.parametrize("function", [lambda x: x * 2, lambda x: (x * 2,), lambda x: [x * 2], lambda x: [2, 4]])
@pytest.mark.parametrize("op", ["PyFunc", "PyFuncStateless", "EagerPyFunc"])
def test_a_result_may_have_several_forms(call, function, op):
    assert call(function, op).numpy().tolist() == [2, 4]


@pytest.mark.parametrize(("placed", "returned"), [("CPU:1", "CPU:0"), ("CPU:0", "CPU:1")])
def test_results_are_copied_through_the_guard(call, placed, returned):
    def function(x):
        assert x.device == placed
        return chainrt.device_put([5.0], returned)

    result = call(function, "EagerPyFunc", placed)
    assert (result.device, result.item()) == (placed, 5)
    with chainrt.transfer_guard("disallow"), pytest.raises(chainrt.Error, match="Disallowed"):
        call(function, "EagerPyFunc", placed)


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        (TypeError, "INVALID_ARGUMENT"),
        (StopIteration, "OUT_OF_RANGE"),
        (MemoryError, "RESOURCE_EXHAUSTED"),
        (NotImplementedError, "UNIMPLEMENTED"),
        (SystemExit, "UNKNOWN"),
    ],
)
def test_an_exception_keeps_its_traceback(call, kind, code):
    def failing(x):
        raise kind("no \ud800")

    with pytest.raises(
        chainrt.Error, match=rf"(?s)test.mlir:2:\d+: error: .*{kind.__name__}: no.*in failing"
    ) as caught:
        call(failing)
    assert caught.value.code == code


def test_counts_dtypes_and_tokens_are_checked(call):
    for function, message in [
        (lambda x: None, "f returns 0 values"),
        (lambda x: np.zeros(1), "is double, but expects float"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(function)
    assert call(lambda x: np.zeros(1), "EagerPyFunc").dtype == np.float32
    with pytest.raises(ValueError, match=r'key=pyfunc_0 in the registry.*callbacks=\{"pyfunc_0"'):
        chainrt.load("examples/callback.mlir").run(1.0)


def test_a_callback_may_run_its_own_program_which_is_still_collected():
    def make():
        def count_down(x):
            return program.run(x - 1)["arr_0"] if x > 0 else x

        program = chainrt.load("examples/callback.mlir", callbacks={"pyfunc_0": count_down}, threads=1)
        assert program.run(5.0)["arr_0"].item() == 6
        return weakref.ref(program)

    program = make()
    gc.collect()
    assert program() is None


def test_eager_ops_can_be_given_callbacks(python):
    script = """if True:
        import chainrt
        chainrt.configure(callbacks={"f": lambda x: x + 1})
        print(chainrt.ops.PyFunc([chainrt.constant(1)], token="f", Tout=["int32"]))
    """
    assert python("-c", script) == "<Tensor i32[] 2>\n"
