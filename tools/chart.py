#!/usr/bin/env python3
"""The command of benchmarks/chart.py, which says how to use it."""

from benchmarks.chart import main

if __name__ == "__main__":
    main()
