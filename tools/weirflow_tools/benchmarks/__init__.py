"""Benchmarks. Run one with `python -m weirflow_tools.benchmarks.NAME`."""
