"""The cases of opdiff.py.

`store`, `compare` and `replay` need NumPy alone. `case` (what a generator is given), `oracle` (which runs the
generators) and the families, one module each, need TensorFlow.
"""

import pkgutil

_NOT_FAMILIES = ("case", "compare", "oracle", "replay", "store")

FAMILIES = tuple(found.name for found in pkgutil.iter_modules(__path__) if found.name not in _NOT_FAMILIES)

DEFAULT_CASES = 16
