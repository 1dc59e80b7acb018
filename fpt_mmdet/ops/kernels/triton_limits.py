"""When the Triton kernels apply. Reading this does not need Triton."""

import os
from importlib.util import find_spec

import torch
from torch import Tensor

# They have not run on a GPU yet, so they are not the default there.
TRY_TRITON = os.environ.get("FPT_TRITON") == "1" and find_spec("triton") is not None
MAX_WIDTH, MAX_TILE_KEYS = 256, 128


def wants_triton(x: Tensor, dtype: torch.dtype) -> bool:
    return TRY_TRITON and x.is_cuda and dtype != torch.float64


def block(size: int, least: int = 16) -> int:
    """The smallest power of two that holds `size`. `tl.dot` takes none below 16."""
    return max(least, 1 << (int(size) - 1).bit_length())


def triton_takes_mixture(parts: int, part_width: int, value_width: int) -> bool:
    return block(parts, 1) * block(part_width) <= 2 * MAX_WIDTH and value_width <= MAX_WIDTH


def triton_takes_local(tile_keys: int, part_width: int, value_width: int) -> bool:
    return tile_keys <= MAX_TILE_KEYS and max(part_width, value_width) <= MAX_WIDTH
