#!/usr/bin/env python3
"""The command of benchmarks/networks.py, which says how to use it."""

import sys

from benchmarks.networks import main

if __name__ == "__main__":
    sys.exit(main())
