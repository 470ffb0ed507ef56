"""The implementations of `builder.Builder`: dialect text, PyTorch, JAX, and the count of work for the roofline."""
