"""Closing a tensor array, after reading cells that may never have been written."""

from __future__ import annotations

from ..case import ANY, F32, Case, Results, f32, i32, invalid, op


@op("TensorArrayCloseV3", ANY)
def close(c: Case) -> Results:
    shape, count = c.shape(0, 3), c.between(1, 4)
    known = c.pick({"element_shape": shape}, {"identical_element_shapes": True})
    array, flow = c.raw("TensorArrayV3", i32(count), dtype=c.dtype, **known)
    flow = c.raw("TensorArrayWriteV3", array, i32(c.between(0, count - 1)), c.data(shape), flow)
    stacked = c.raw("TensorArrayGatherV3", array, i32(c.shuffled(count)), flow, dtype=c.dtype)
    c.op(array)
    return stacked


def read_closed(c: Case) -> Results:
    array, flow = c.raw("TensorArrayV3", i32(1), dtype=F32)
    flow = c.raw("TensorArrayWriteV3", array, i32(0), f32(3), flow)
    c.op(array)
    return c.raw("TensorArrayReadV3", array, i32(0), flow, dtype=F32)


invalid("TensorArrayCloseV3", read=read_closed)
