"""Runs TensorFlow models and `tfrt_fallback_async` programs, with no TensorFlow.

>>> import chainrt
>>> x = chainrt.constant([1.0, 2.0])
>>> with chainrt.GradientTape() as tape:
...     tape.watch(x)
...     y = x * x
>>> tape.gradient(y, x)
<Tensor f32[2] [2.0, 4.0]>
"""

from . import ops
from ._arrays import from_dlpack
from ._errors import Diagnostic, Error, InvalidArgumentError
from ._guard import set_transfer_guard, transfer_guard
from ._native import VERSION as __version__
from ._native import Tensor, constant, device_get, device_put, differentiable_ops
from ._program import Parameter, Program, QuantizeReport, Scored, Signature, configure, load
from ._tapes import ForwardAccumulator, GradientTape, Variable, VariableWatcher

__all__ = [
    "Diagnostic",
    "Error",
    "ForwardAccumulator",
    "GradientTape",
    "InvalidArgumentError",
    "Parameter",
    "Program",
    "QuantizeReport",
    "Scored",
    "Signature",
    "Tensor",
    "Variable",
    "VariableWatcher",
    "__version__",
    "configure",
    "constant",
    "device_get",
    "device_put",
    "differentiable_ops",
    "from_dlpack",
    "load",
    "ops",
    "set_transfer_guard",
    "transfer_guard",
]
