#!/usr/bin/env python3
"""The command of benchmarks/narrowrace.py, which says how to use it."""

from benchmarks.narrowrace import main

if __name__ == "__main__":
    main()
