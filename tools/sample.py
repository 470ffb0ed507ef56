#!/usr/bin/env python3
"""The command of conformance/sample.py, which says how to use it."""

from conformance.sample import main

if __name__ == "__main__":
    main()
