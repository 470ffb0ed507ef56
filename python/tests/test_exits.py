"""Threads and interpreters that end while they hold tensors, open tapes and guard scopes."""

import sys

import pytest

HOLDING = """
import chainrt, numpy as np, random, sys, threading
local, weight = threading.local(), chainrt.Variable(2.0)

def hold_everything():
    x = chainrt.constant(np.ones(25_000, np.float32))
    scopes = [chainrt.GradientTape(persistent=True), chainrt.ForwardAccumulator(x, x), chainrt.VariableWatcher()]
    scopes.append(chainrt.transfer_guard("disallow"))
    for scope in scopes:
        scope.__enter__()
    scopes[0].watch(x)
    local.held = random.sample([x, x * x * weight, chainrt.from_dlpack(np.ones(1000)), *scopes], 7)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_thousand_threads_leave_memory_flat(python):
    script = """
def resident_after(count):
    for _ in range(count):
        thread = threading.Thread(target=hold_everything)
        thread.start()
        thread.join()
    return int(open("/proc/self/statm").read().split()[1]) * 4096

threading.excepthook = lambda failure: print(failure)
print(-resident_after(200) + resident_after(1000))
"""
    # Each thread has held more than 300 kB.
    assert int(python("-c", HOLDING + script)) < 2 << 20


def test_the_interpreter_shuts_down_in_the_middle_of_everything(python):
    script = """
import time
started = threading.Semaphore(0)

def stuck(x):
    started.release()
    time.sleep(600)

def busy(x):
    started.release()
    while True:
        pass

class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)

# The other threads get to ask for the GIL while the interpreter is being torn down.
sys.modules["slow"] = type(sys)("slow")
sys.modules["slow"].object = Slow()

def keep_running(callback):
    hold_everything()
    program = chainrt.load("examples/callback.mlir", callbacks={"pyfunc_0": callback})
    while True:
        program.run(np.ones(1000, np.float32))
        started.release()

hold_everything()
for callback in stuck, busy, np.negative:
    threading.Thread(target=keep_running, args=(callback,), daemon=True).start()
    started.acquire()
print("done")
"""
    for _ in range(5):
        assert python("-c", HOLDING + script) == "done\n"
