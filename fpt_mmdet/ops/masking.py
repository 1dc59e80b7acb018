"""Reductions that ignore padding. A mask is True at real tokens; None means that all are real."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .precision import no_autocast, widen


def cells_for(length: int, size: int) -> int:
    """How many cells of `size` cover `length`. No term is negative, since ONNX rounds towards 0."""
    return (length + size - 1) // size


def zero_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    """Zero `x` [..., C] where `mask` [...] is False, even if it holds NaN there."""
    return x if mask is None else torch.where(mask.unsqueeze(-1), x, 0)


def masked_mean(x: Tensor, mask: Tensor | None) -> Tensor:
    """The mean [B, C] of the real tokens of `x` [B, ..., C]; zero where there are none."""
    return mean_of_zeroed(zero_padding(x, mask), mask)


def mean_of_zeroed(x: Tensor, mask: Tensor | None) -> Tensor:
    """`masked_mean` of an `x` that is zero in its padding already."""
    if mask is None:
        return x.flatten(1, -2).mean(1)
    total = x.flatten(1, -2).sum(1, dtype=torch.promote_types(x.dtype, torch.float32))
    return (total / mask.flatten(1).sum(1, keepdim=True).clamp(min=1)).to(x.dtype)


def masked_pool(x: Tensor, mask: Tensor | None, size: int) -> tuple[Tensor, Tensor | None]:
    """Average the real tokens in each `size` x `size` cell of `x` [B, H, W, C].

    Cells start at the top left, and the last ones may be partial. Returns the map and its mask.
    """
    if size == 1:
        return x, mask

    rows, columns = (
        _membership(torch.arange(side, device=x.device)[None] // size, cells_for(side, size))
        for side in x.shape[1:3]
    )
    pooled, real = _average_cells(x, mask, rows, columns)
    return pooled, None if mask is None else real


def masked_grid_pool(x: Tensor, mask: Tensor | None, cells: int) -> tuple[Tensor, Tensor]:
    """Average each image's real part down to `cells` x `cells`. Returns that map and its mask.

    A map with fewer rows or columns than that leaves some cells empty.
    """
    rows, columns = (
        _membership(torch.arange(side, device=x.device) * cells // real[:, None], cells)
        for side, real in zip(x.shape[1:3], real_size(mask, x.shape[1:3], x.device), strict=True)
    )
    return _average_cells(x, mask, rows, columns)


def real_size(
    mask: Tensor | None, shape: Sequence[int], device: torch.device
) -> tuple[Tensor, Tensor]:
    """The height and width of each image's real part, at least 1: [B], or [1] with no mask."""
    if mask is None:
        return torch.full((1,), shape[0], device=device), torch.full((1,), shape[1], device=device)
    return mask.any(2).sum(1).clamp(min=1), mask.any(1).sum(1).clamp(min=1)


def _membership(cell_of_place: Tensor, cells: int) -> Tensor:
    """[B, places] -> [B, cells, places]"""
    return cell_of_place[:, None] == torch.arange(cells, device=cell_of_place.device)[:, None]


def _average_cells(
    x: Tensor, mask: Tensor | None, rows: Tensor, columns: Tensor
) -> tuple[Tensor, Tensor]:
    def total(maps: Tensor) -> Tensor:
        by_row = (rows.to(maps.dtype) @ maps.flatten(2)).unflatten(2, maps.shape[2:])
        return columns.to(maps.dtype)[:, None] @ by_row

    wide = widen(zero_padding(x, mask))
    with no_autocast(x):
        count = total(zero_padding(torch.ones_like(wide[..., :1]), mask))
        return (total(wide) / count.clamp(min=1)).to(x.dtype), count[..., 0] > 0
