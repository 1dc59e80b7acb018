"""Local attention on batched matrix products, a few hundred tiles at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..precision import widen
from .local_tiling import Tiling, tiling_of

# On a CPU a chunk should stay in the cache; on a GPU, launching kernels costs more.
CHUNK_SCORES = {"cpu": 2**19, "other": 2**25}


class _Chunk(NamedTuple):
    tiles: slice
    key_rows: Tensor  # into k as [tokens * parts, d]
    value_rows: Tensor
    k: Tensor  # [tiles, parts, keys, d], times the gain
    v: Tensor  # [tiles, keys, Dv]
    weights: Tensor  # [tiles, parts, queries, keys]


def _chunks(
    tiling: Tiling, q: Tensor, k: Tensor, bias: Tensor, v: Tensor, gain: float
) -> Iterator[_Chunk]:
    """`q` is cut into tiles already."""
    parts, width = q.shape[1], q.shape[3]
    k, v = (widen(k) * gain).view(-1, width), widen(v).flatten(0, 1)
    scores = CHUNK_SCORES["cpu" if q.is_cpu else "other"]
    step = max(1, scores // (parts * tiling.window_bias.numel()))
    each_part = torch.arange(parts, device=q.device)[:, None]
    for start in range(0, len(q), step):
        tiles = slice(start, start + step)
        index = tiling.index[tiles]
        # Selecting whole rows of a matrix is the fast case of index_select and of index_add_.
        key_rows, value_rows = (index[:, None] * parts + each_part).flatten(), index.flatten()
        keys = k.index_select(0, key_rows).view(len(index), parts, -1, width)
        values = v.index_select(0, value_rows).view(*index.shape, -1)
        logits = q[tiles] @ keys.mT
        logits += bias.view(-1).index_select(0, key_rows).view(len(index), parts, 1, -1)
        weights = logits.add_(tiling.window_bias).softmax(-1)
        yield _Chunk(tiles, key_rows, value_rows, keys, values, weights)


def _mixed(weights: Tensor, shares: Tensor) -> Tensor:
    mixed = weights[:, 0] * shares[:, 0, None, None]
    for part in range(1, shares.shape[1]):
        mixed.addcmul_(weights[:, part], shares[:, part, None, None])
    return mixed


def forward(
    q: Tensor, k: Tensor, bias: Tensor, v: Tensor, mix: Tensor, gain: float, *geometry: int
) -> Tensor:
    tiling = tiling_of(q, k, *geometry)
    q, shares = widen(tiling.cut(q, mix.shape[1])), tiling.per_tile(mix)
    out = q.new_empty(len(q), q.shape[2], v.shape[2])
    for chunk in _chunks(tiling, q, k, bias, v, gain):
        torch.bmm(_mixed(chunk.weights, shares[chunk.tiles]), chunk.v, out=out[chunk.tiles])
    return tiling.join(out[:, None])


def backward(
    d_out: Tensor,
    q: Tensor,
    k: Tensor,
    bias: Tensor,
    v: Tensor,
    mix: Tensor,
    gain: float,
    *geometry: int,
) -> list[Tensor]:
    tiling = tiling_of(q, k, *geometry)
    q, shares = widen(tiling.cut(q, mix.shape[1])), tiling.per_tile(mix)
    d_out = widen(tiling.cut(d_out))[:, 0]
    d_q, d_shares = torch.empty_like(q), torch.empty_like(shares)
    d_k, d_bias, d_v = (bias.new_zeros(x.shape) for x in (k, bias, v))
    for chunk in _chunks(tiling, q, k, bias, v, gain):
        tiles, weights = chunk.tiles, chunk.weights
        d_values = _mixed(weights, shares[tiles]).mT @ d_out[tiles]
        d_v.flatten(0, 1).index_add_(0, chunk.value_rows, d_values.flatten(0, 1))

        d_logits = weights * (d_out[tiles] @ chunk.v.mT)[:, None]
        expected = d_logits.sum(-1, keepdim=True)
        d_shares[tiles] = expected.sum((2, 3))
        d_logits.addcmul_(weights, expected, value=-1).mul_(shares[tiles, :, None, None])
        torch.matmul(d_logits, chunk.k, out=d_q[tiles])
        d_keys = (d_logits.mT @ q[tiles]).flatten(0, 2)
        d_k.view(-1, q.shape[3]).index_add_(0, chunk.key_rows, d_keys)
        d_bias.view(-1).index_add_(0, chunk.key_rows, d_logits.sum(2).flatten())
    return [tiling.join(d_q), d_k.mul_(gain), d_bias, d_v, tiling.per_image(d_shares)]
