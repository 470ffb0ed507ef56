#!/usr/bin/env python3
"""The command of benchmarks/scorerace.py, which says how to use it."""

from benchmarks.scorerace import main

if __name__ == "__main__":
    main()
