"""The parts of a run.

Each module has a `TITLE`, a `TIME_SHARE` in percent of the time limit, and a function `run` that fills a section of the
report.
"""
