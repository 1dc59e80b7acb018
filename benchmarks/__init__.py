"""`python -m benchmarks.NAME` writes `results/NAME.json`, and `tables` puts those in the docs."""

import os

# As the `fpt` command sets it, before torch is imported. Every peer gains from it too.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
