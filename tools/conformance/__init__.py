"""Holds chainrt to TensorFlow's answers: single ops, exported models and gradients.

For the ops, `opcases` has the generators, `case` what they are written with, and `oracle` runs them: these need
TensorFlow. `store`, `compare`, `replay` and `placement` need NumPy alone.
"""
