"""Reductions that ignore padding. A mask is True at real tokens; None means that all are real."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .precision import widen


def zero_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    """Zero `x` [..., C] where `mask` [...] is False, even if it holds NaN there."""
    return x if mask is None else torch.where(mask.unsqueeze(-1), x, 0)


def masked_mean(x: Tensor, mask: Tensor | None) -> Tensor:
    """The mean [B, C] of the real tokens of `x` [B, ..., C]; zero where there are none."""
    if mask is None:
        return x.flatten(1, -2).mean(1)
    total = widen(zero_padding(x, mask)).flatten(1, -2).sum(1)
    return (total / mask.flatten(1).sum(1, keepdim=True).clamp(min=1)).to(x.dtype)


def masked_pool(x: Tensor, mask: Tensor | None, size: int) -> tuple[Tensor, Tensor | None]:
    """Average the real tokens in each `size` x `size` cell of `x` [B, H, W, C].

    Cells start at the top left, and the last ones may be partial. Returns the map and its mask.
    """
    if size == 1:
        return x, mask

    def average(maps: Tensor) -> Tensor:
        return F.avg_pool2d(maps.permute(0, 3, 1, 2), size, ceil_mode=True).permute(0, 2, 3, 1)

    if mask is None:
        return average(x), None
    share = average(mask.unsqueeze(-1).to(x.dtype))
    real = share > 0
    return average(zero_padding(x, mask)) / torch.where(real, share, 1), real.squeeze(-1)
