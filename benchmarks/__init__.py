"""`python -m benchmarks.NAME` writes `results/NAME.json`, and `tables` puts those in the docs."""
