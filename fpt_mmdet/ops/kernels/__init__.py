"""Kernels with a hand-written backward. `OP_BACKEND.py` has a `forward` and a `backward`."""
