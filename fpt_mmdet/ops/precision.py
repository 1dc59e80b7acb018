"""Which floating-point type the ops take, compute in and return."""

from functools import reduce

import torch
from torch import Tensor


def widen(x: Tensor) -> Tensor:
    """`x` in at least single precision."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def result_dtype(*tensors: Tensor) -> torch.dtype:
    """The type that torch's own attention would return: autocast's, where that is on."""
    dtype = reduce(torch.promote_types, (x.dtype for x in tensors))
    device = tensors[0].device.type
    if dtype != torch.float64 and autocast_available(device) and torch.is_autocast_enabled(device):
        return torch.get_autocast_dtype(device)
    return dtype


def autocast_available(device: str) -> bool:
    return device != "meta"


def no_autocast(x: Tensor) -> torch.autocast:
    """A context in which operations on `x`'s device keep the types that they are given."""
    device = x.device.type
    return torch.autocast(device if autocast_available(device) else "cpu", enabled=False)
