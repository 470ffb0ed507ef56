#!/usr/bin/env python3
"""The command of benchmarks/int8race.py, which says how to use it."""

from benchmarks.int8race import start

if __name__ == "__main__":
    start()
