"""The generators of opdiff.py's cases.

An op's generator is in the module that is named as its family's folder in crates/ops/src or crates/data-ops/src.
`graphs` draws whole programs.
"""

import pkgutil

FAMILIES = tuple(found.name for found in pkgutil.iter_modules(__path__))

DEFAULT_CASES = 16
