"""Mixture attention within a square neighbourhood, on one level or from a fine to a coarse one.

Queries are cut into small square tiles. Each tile meets the keys under it plus a halo in one
batched product, and a fixed mask trims that to each query's own neighbourhood.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import check_choice, check_count
from .masking import zero_padding
from .precision import no_autocast, result_dtype, widen
from .reference import dense_local
from .similarity import SharedKeys, as_dot_product, check_operands, split_parts

EDGES = ("mask", "zeros")
TILE_SIDE = 4  # in queries: larger tiles waste work on the halo, smaller ones starve the products
# Finite, so that a query with no real key averages zero values instead of giving NaN.
MASKED_LOGIT = -1e30


def local_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mix: Tensor,
    *,
    window: int = 5,
    stride: int = 1,
    similarity: str = "dot",
    scale: float | None = None,
    key_mask: Tensor | None = None,
    edge: str = "mask",
    shared: SharedKeys | None = None,
    backend: str | None = None,
) -> Tensor:
    """`mixture_attention` in which query (y, x) sees the keys around (y // stride, x // stride).

    Args:
        q: Queries [B, H, W, D].
        k: Keys [B, h, w, D].
        v: Values [B, h, w, Dv].
        mix: The weight of each part, [B, parts].
        window: The odd side of the neighbourhood, in keys.
        stride: How many queries lie along one key's side.
        similarity: As in `mixture_attention`, and so is `scale`.
        key_mask: [B, h, w], True at real tokens.
        edge: Places past the edge or under the mask get no weight ('mask'), or take part as keys
            and values of zero ('zeros').
        shared: Keys [B, S, D], values [B, S, Dv] and a mask [B, S] or None. Every query sees these
            too, in the same softmax.
        backend: 'reference' (dense) or 'tiled', which None picks.

    Returns:
        [B, H, W, Dv]
    """
    check_operands(q, k, v, mix, key_mask, similarity, ndim=4)
    check_count("window", window, odd=True)
    check_count("stride", stride)
    check_choice("edge", edge, EDGES)
    check_choice("backend", backend, (None, "reference", "tiled"))
    if scale is None:
        scale = (q.shape[-1] / mix.shape[1]) ** -0.5
    dtype = result_dtype(q, k, v)
    attend = dense_local if backend == "reference" else _tiled_local
    q, k, v = (
        widen(x.to(dtype)) for x in (q, zero_padding(k, key_mask), zero_padding(v, key_mask))
    )
    if shared is not None:
        keys, values, real = shared
        check_operands(q.flatten(1, 2), keys, values, mix, real, similarity, ndim=3)
        keys, values = (widen(zero_padding(x, real).to(dtype)) for x in (keys, values))
        shared = keys, values, real
    mix = mix.to(q.dtype)
    with no_autocast(q):
        out = attend(q, k, v, mix, similarity, scale, key_mask, window, stride, edge, shared)
    return out.to(dtype)


class _Tiling:
    """How a map of queries is cut into tiles, and which keys each tile needs."""

    def __init__(self, q: Tensor, k: Tensor, window: int, stride: int) -> None:
        self.height, self.width = q.shape[1:3]
        cells = max(1, TILE_SIDE // stride)  # keys along a tile's side, without the halo
        self.side = cells * stride
        self.rows, self.columns = -(-self.height // self.side), -(-self.width // self.side)

        span = torch.arange(cells + window - 1, device=q.device) - window // 2
        y = (torch.arange(self.rows, device=q.device)[:, None] * cells + span)[:, None, :, None]
        x = (torch.arange(self.columns, device=q.device)[:, None] * cells + span)[None, :, None, :]
        key_height, key_width = k.shape[1:3]
        inside = (y >= 0) & (y < key_height) & (x >= 0) & (x < key_width)
        # [tiles, keys]. Places past the edge point at one more token, which `gather` makes zero.
        self.index = torch.where(inside, y * key_width + x, key_height * key_width)
        self.index = self.index.flatten(2).flatten(0, 1)

        centres = torch.arange(self.side, device=q.device) // stride
        near = (centres[:, None] - span).abs() <= window // 2
        near = (near[:, None, :, None] & near[None, :, None, :]).flatten(2).flatten(0, 1)
        self.window_bias = q.new_zeros(near.shape).masked_fill(~near, -torch.inf)  # [queries, keys]

    def cut(self, q: Tensor) -> Tensor:
        """[..., H, W, C] -> [..., tiles, queries, C]"""
        below, right = self.rows * self.side - self.height, self.columns * self.side - self.width
        if below or right:
            q = F.pad(q, (0, 0, 0, right, 0, below))
        q = q.unflatten(-2, (self.columns, self.side)).unflatten(-4, (self.rows, self.side))
        return q.transpose(-4, -3).reshape(*q.shape[:-5], -1, self.side**2, q.shape[-1])

    def gather(self, k: Tensor) -> Tensor:
        """[..., h, w, C] -> [..., tiles, keys, C]"""
        tokens = F.pad(k.flatten(-3, -2), (0, 0, 0, 1))
        maps = torch.arange(tokens.shape[:-2].numel(), device=k.device)
        # Selecting whole rows of a matrix is the fast case of index_select and of its gradient.
        index = (maps[:, None, None] * tokens.shape[-2] + self.index).flatten()
        picked = tokens.flatten(0, -2).index_select(0, index)
        return picked.view(*k.shape[:-3], *self.index.shape, k.shape[-1])

    def join(self, out: Tensor) -> Tensor:
        """[B, tiles, queries, C] -> [B, H, W, C]"""
        out = out.view(len(out), self.rows, self.columns, self.side, self.side, -1).transpose(2, 3)
        return out.flatten(3, 4).flatten(1, 2)[:, : self.height, : self.width]


def _tiled_local(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mix: Tensor,
    similarity: str,
    scale: float,
    key_mask: Tensor | None,
    window: int,
    stride: int,
    edge: str,
    shared: SharedKeys | None,
) -> Tensor:
    tiling, parts = _Tiling(q, k, window, stride), mix.shape[1]
    real = torch.ones_like(k[:1, ..., 0], dtype=torch.bool) if key_mask is None else key_mask
    q, k = tiling.cut(split_parts(q, parts)), split_parts(k, parts)
    gain, bias = as_dot_product(k, similarity, scale)

    logits = q @ tiling.gather(k * gain).mT  # [B, parts, tiles, queries, keys]
    key_bias = q.new_zeros(()) if bias is None else tiling.gather(gain * bias[..., None]).mT
    if edge == "mask":
        key_bias = torch.where(tiling.gather(real[:, None, ..., None]).mT, key_bias, MASKED_LOGIT)
    logits = logits.add_(key_bias).add_(tiling.window_bias)
    if shared is not None:
        logits = torch.cat([logits, _shared_logits(q, shared, similarity, scale)], -1)
    weights = logits.softmax(-1)

    mixed = (
        weights[:, 0] if parts == 1 else (mix[:, None] @ weights.flatten(2)).view_as(logits[:, 0])
    )
    if shared is None:
        out = mixed @ tiling.gather(v)
    else:
        near, far = mixed.split([tiling.index.shape[1], shared[1].shape[1]], -1)
        out = near @ tiling.gather(v)
        out = out + (far.flatten(1, 2) @ shared[1]).view_as(out)
    return tiling.join(out * mix[:, None, None] if parts == 1 else out)


def _shared_logits(q: Tensor, shared: SharedKeys, similarity: str, scale: float) -> Tensor:
    """[B, parts, tiles, queries, S] for tiled queries."""
    k, real = split_parts(shared[0], q.shape[1]), shared[2]
    gain, bias = as_dot_product(k, similarity, scale)
    key_bias = q.new_zeros(k.shape[:-1]) if bias is None else gain * bias
    if real is not None:
        key_bias = torch.where(real[:, None], key_bias, MASKED_LOGIT)
    return (q.flatten(2, 3) @ (k * gain).mT).add_(key_bias[:, :, None]).unflatten(2, q.shape[2:4])
