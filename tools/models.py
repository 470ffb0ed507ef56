#!/usr/bin/env python3
"""The command of conformance/models.py, which says how to use it."""

import sys

from conformance.models import main

if __name__ == "__main__":
    sys.exit(main())
