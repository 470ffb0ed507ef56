#!/usr/bin/env python3
"""The command of benchmarks/serving.py, which says how to use it."""

from benchmarks.serving import main

if __name__ == "__main__":
    main()
