#!/usr/bin/env python3
"""The command of benchmarks/jaxrace.py, which says how to use it."""

from benchmarks.jaxrace import main

if __name__ == "__main__":
    main()
