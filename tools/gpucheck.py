#!/usr/bin/env python3
"""The command of gpukit/command.py, which says how to use it."""

import sys

from gpukit.command import main

if __name__ == "__main__":
    sys.exit(main())
