"""Benchmarks. Run one as `python -m benchmarks.NAME`; it writes `results/NAME.json`."""
