#!/usr/bin/env python3
"""The command of conformance/serving/command.py, which says how to use it."""

import sys

from conformance.serving.command import main

if __name__ == "__main__":
    sys.exit(main())
