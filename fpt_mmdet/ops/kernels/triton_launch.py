"""What the Triton kernels share."""

from contextlib import nullcontext
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...errors import UsageError


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    first = arguments[0]
    if not first.is_cuda and isinstance(kernel, triton.JITFunction):
        raise UsageError("The backend 'triton' needs CUDA tensors, or else TRITON_INTERPRET=1.")
    with torch.cuda.device(first.device) if first.is_cuda else nullcontext():
        kernel[grid](*arguments, **constants)


def require(x: Tensor, fits: bool, limit: str) -> None:
    if x.dtype == torch.float64 or not fits:
        raise UsageError(f"The backend 'triton' takes at most float32, and {limit}. Use another.")


@triton.jit
def dot(a, b):
    """In the type of `b`, summed in float32. TF32 would not be exact."""
    return tl.dot(a.to(b.dtype), b, input_precision="ieee")


@triton.jit
def matrix(base, rows, real_rows, width, BLOCK: tl.constexpr):
    """The addresses and the mask of `rows` of a matrix that is `width` wide."""
    columns = tl.arange(0, BLOCK)[None, :]
    return base + rows.to(tl.int64)[:, None] * width + columns, real_rows[:, None] & (
        columns < width
    )


@triton.jit
def load_rows(base, rows, real_rows, width, BLOCK: tl.constexpr):
    addresses, mask = matrix(base, rows, real_rows, width, BLOCK)
    return tl.load(addresses, mask, other=0.0)


@triton.jit
def store_rows(base, rows, real_rows, width, values):
    addresses, mask = matrix(base, rows, real_rows, width, values.shape[1])
    tl.store(addresses, values.to(base.dtype.element_ty), mask)


@triton.jit
def add_rows(base, rows, real_rows, width, values):
    addresses, mask = matrix(base, rows, real_rows, width, values.shape[1])
    tl.atomic_add(addresses, values, mask, sem="relaxed")
