"""Holds `chainrt serve` to TensorFlow Serving's interface, through that project's own stubs."""
