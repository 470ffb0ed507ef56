#!/usr/bin/env python3
"""Writes the names of the attributes that TensorFlow declares for each of its ops, a line for each op.

declarations.py > crates/core/src/kernel/declarations.txt
"""

from __future__ import annotations

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session


def main() -> None:
    listed = op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList()))
    ops = {op.name: op for op in listed.op}
    print(f"# The attributes of each op of TensorFlow {tf.__version__}, as tools/declarations.py writes them.")
    for name in sorted(ops):
        print(name, *(attr.name for attr in ops[name].attr))


if __name__ == "__main__":
    main()
