"""The shape of a variable, and its destruction."""

from __future__ import annotations

from ..case import ANY, F32, I64, INDICES, STRING, Case, Results, f32, invalid, op
from .stateful import handle, read, variable


@op("VariableShape", ANY)
def variable_shape(c: Case) -> Results:
    resource = variable(c, c.data(c.shape()))
    before = c.op(resource, out_type=c.pick(*INDICES))
    c.raw("AssignVariableOp", resource, c.data(c.shape(0, 2)))
    return before, c.op(resource)


@op("DestroyResourceOp", (F32, I64, STRING))
def destroy(c: Case) -> Results:
    """An earlier read outlives the variable, and its name can be used again."""
    resource = variable(c, c.data(c.shape()))
    before = read(c, resource)
    c.op(resource, ignore_lookup_error=c.chance())
    if c.chance():
        c.op(resource, ignore_lookup_error=True)
    is_initialized = c.raw("VarIsInitializedOp", resource)
    return before, is_initialized, read(c, variable(c, c.data(c.shape(0, 1))))


invalid("VariableShape", uninitialized=lambda c: c.op(handle(c)))
invalid(
    "DestroyResourceOp",
    absent=lambda c: c.op(handle(c), ignore_lookup_error=False),
    twice=lambda c: [c.op(resource, ignore_lookup_error=False) for resource in [variable(c, f32(2))] * 2],
)
