"""Local attention as small tiles of queries, each against the keys under it plus a halo.

A fixed bias trims those keys to each query's own neighbourhood. An image's tokens are its map of
keys, then one token that stands for every place past the edge, then those that all queries share.
"""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from ..masking import cells_for

TILE_SIDE = 4  # in queries: larger tiles waste work on the halo, smaller ones starve the products


class Tiling:
    """How a batch of query maps is cut into tiles, and which tokens each tile needs.

    Attributes:
        index: [tiles, keys], into the whole batch's tokens.
        window_bias: [queries, keys], zero or minus infinity.
    """

    def __init__(
        self,
        shape: tuple[int, int, int],
        tokens: int,
        key_height: int,
        key_width: int,
        window: int,
        stride: int,
        device: torch.device,
    ) -> None:
        self.batch, self.height, self.width = shape
        cells = max(1, TILE_SIDE // stride)  # keys along a tile's side, without the halo
        self.side = cells * stride
        self.rows, self.columns = (cells_for(length, self.side) for length in shape[1:])

        def count(*limits: int) -> Tensor:
            return torch.arange(*limits, device=device)

        span, outside = count(cells + window - 1) - window // 2, key_height * key_width
        y = (count(self.rows)[:, None] * cells + span)[:, None, :, None]
        x = (count(self.columns)[:, None] * cells + span)[None, :, None, :]
        inside = (y >= 0) & (y < key_height) & (x >= 0) & (x < key_width)
        own = torch.where(inside, y * key_width + x, outside).flatten(2).flatten(0, 1)
        shared = count(outside + 1, tokens).expand(own.shape[0], -1)
        starts = count(self.batch)[:, None, None] * tokens
        self.index = (starts + torch.cat([own, shared], 1)).flatten(0, 1)

        near = (count(self.side)[:, None] // stride - span).abs() <= window // 2
        near = (near[:, None, :, None] & near[None, :, None, :]).flatten(2).flatten(0, 1)
        self.window_bias = F.pad(torch.where(near, 0.0, -torch.inf), (0, shared.shape[1]))

    def per_tile(self, mix: Tensor) -> Tensor:
        """[B, parts] -> [tiles, parts]"""
        return mix[:, None].expand(-1, self.rows * self.columns, -1).flatten(0, 1).contiguous()

    def per_image(self, d_mix: Tensor) -> Tensor:
        return d_mix.unflatten(0, (self.batch, -1)).sum(1)

    def cut(self, x: Tensor, parts: int = 1) -> Tensor:
        """[B, H, W, C] -> [tiles, parts, queries, C / parts]"""
        below, right = self.rows * self.side - self.height, self.columns * self.side - self.width
        if torch.compiler.is_compiling() or below or right:  # a graph must hold for any size
            x = F.pad(x, (0, 0, 0, right, 0, below))
        x = x.view(-1, self.side, self.columns, self.side, parts, x.shape[-1] // parts)
        return (
            x.permute(0, 2, 4, 1, 3, 5).reshape(-1, parts, self.side**2, x.shape[-1]).contiguous()
        )

    def join(self, x: Tensor) -> Tensor:
        """The reverse of `cut`."""
        x = x.view(-1, self.columns, x.shape[1], self.side, self.side, x.shape[-1])
        whole = self.batch, self.rows * self.side, self.columns * self.side, -1
        return x.permute(0, 3, 1, 4, 2, 5).reshape(whole)[:, : self.height, : self.width]


_cached_tiling = lru_cache(maxsize=64)(Tiling)


def tiling_of(q: Tensor, k: Tensor, *geometry: int) -> Tiling:
    """`geometry` is the key map's height and width, the window and the stride."""
    return _cached_tiling(tuple(q.shape[:3]), k.shape[1], *geometry, q.device)
