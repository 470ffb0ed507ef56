#!/usr/bin/env python3
"""The command of benchmarks/opbench.py, which says how to use it."""

from benchmarks.opbench import main

if __name__ == "__main__":
    main()
