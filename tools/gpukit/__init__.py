"""The GPU kit: checks and times chainrt on a host that has NumPy and PyTorch or JAX, but no TensorFlow or Rust.

`command` packs a kit or runs its `parts`, each of which fills one section of the `report`. `workloads` describes the
models against `builder`, which `backends` implements. Only the process of `peer_worker` imports PyTorch or JAX, so that
a peer's crash costs only its own results, and its memory is free again before chainrt is timed.
"""
