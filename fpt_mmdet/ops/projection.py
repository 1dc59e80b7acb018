"""The 1x1 convolutions between a wide [B, C, H, W] level and narrow [B, H, W, c] maps.

On a CPU, changing a wide map's layout costs more than these products do, so they never change it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from .matmul import prefers_onednn, product
from .precision import no_autocast, result_dtype

BAND = 2048  # places at a time: their joined channels stay in the cache


def _keeps_layout(level: Tensor, weight: Tensor, *maps: Tensor) -> bool:
    large = prefers_onednn(level, min(weight.shape[:2]))
    return large and level.is_contiguous() and result_dtype(level, *maps) == torch.float32


def project(level: Tensor, weight: Tensor) -> Tensor:
    """conv1x1(level), as a map."""
    if not _keeps_layout(level, weight):
        return F.conv2d(level, weight).permute(0, 2, 3, 1).contiguous()
    # Unlike a batched product, this one gives its gradient in its operand's layout.
    rows = [image.flatten(1).T @ weight.flatten(1).T for image in level]
    return torch.stack(rows).unflatten(1, level.shape[2:])


def add_projection(level: Tensor, maps: Sequence[Tensor], weight: Tensor, bias: Tensor) -> Tensor:
    """level + conv1x1(cat(maps)), in the level's layout."""
    if _keeps_layout(level, weight, *maps):
        return _InBands.apply(level, weight.flatten(1), bias, *maps)
    return level + F.conv2d(torch.cat(list(maps), -1).permute(0, 3, 1, 2), weight, bias)


def _bands(maps: Sequence[Tensor]) -> Iterator[tuple[int, slice, Tensor]]:
    """Each image's bands, with the maps' joined channels there: [places, channels]."""
    tokens = [x.flatten(1, 2) for x in maps]
    for image in range(len(tokens[0])):
        for start in range(0, tokens[0].shape[1], BAND):
            band = slice(start, start + BAND)
            yield image, band, torch.cat([x[image, band] for x in tokens], 1)


class _InBands(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, level: Tensor, weight: Tensor, bias: Tensor, *maps: Tensor) -> Tensor:
        ctx.save_for_backward(weight, *maps)
        out = torch.empty_like(level)
        for image, band, joined in _bands(maps):
            projected = product(weight, joined.T).add_(bias[:, None])
            torch.add(
                level[image].flatten(1)[:, band], projected, out=out[image].flatten(1)[:, band]
            )
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        weight, *maps = ctx.saved_tensors
        d_weight, d_maps = torch.zeros_like(weight), [x.new_empty(x.shape) for x in maps]
        by_place = d_out.flatten(2)
        with no_autocast(d_out):
            for image, band, joined in _bands(maps):
                d_band = by_place[image, :, band].contiguous()
                d_weight += product(d_band, joined)
                d_joined = (d_band.T @ weight).split([x.shape[3] for x in maps], 1)
                for d_map, d_part in zip(d_maps, d_joined, strict=True):
                    d_map[image].flatten(0, 1)[band] = d_part
        return d_out, d_weight, by_place.sum((0, 2)), *d_maps
