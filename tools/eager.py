#!/usr/bin/env python3
"""The command of conformance/eager.py, which says how to use it."""

from conformance.eager import main

if __name__ == "__main__":
    main()
