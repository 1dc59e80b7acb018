"""Local attention in Triton. A program takes 16 queries of a tile, and gathers the tile's keys."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .local_tiling import Tiling, tiling_of
from .triton_launch import add_rows, dot, launch, load_rows, require, store_rows
from .triton_limits import MAX_TILE_KEYS, MAX_WIDTH, block, triton_takes_local

QUERIES = 16


@triton.jit
def _tiles(
    Q, K, BIAS, V, SHARES, INDEX, WINDOW, OUT, D_Q, D_K, D_BIAS, D_V, D_SHARES, gain,
    BACKWARD: tl.constexpr, PARTS: tl.constexpr, WIDTH: tl.constexpr, VALUES: tl.constexpr,
    QUERY_COUNT: tl.constexpr, KEY_COUNT: tl.constexpr,
    D: tl.constexpr, DV: tl.constexpr, M: tl.constexpr, N: tl.constexpr,
):  # fmt: skip
    """OUT is written; or in BACKWARD it holds the output's gradient."""
    tile = tl.program_id(0).to(tl.int64)
    queries, keys = tl.program_id(1) * M + tl.arange(0, M), tl.arange(0, N)
    real_queries, real_keys = queries < QUERY_COUNT, keys < KEY_COUNT
    tokens = tl.load(INDEX + tile * KEY_COUNT + keys, real_keys, other=0)
    window = load_rows(WINDOW, queries, real_queries, KEY_COUNT, N)
    window = tl.where(real_keys[None, :], window, float("-inf"))
    if BACKWARD:
        d_out = load_rows(OUT, tile * QUERY_COUNT + queries, real_queries, VALUES, DV)
        d_mixed = dot(d_out, tl.trans(load_rows(V, tokens, real_keys, VALUES, DV)))

    mixed = tl.zeros((M, N), tl.float32)
    for part in range(PARTS):
        query_rows, key_rows = (tile * PARTS + part) * QUERY_COUNT + queries, tokens * PARTS + part
        q = load_rows(Q, query_rows, real_queries, WIDTH, D)
        k = load_rows(K, key_rows, real_keys, WIDTH, D)
        bias = tl.load(BIAS + key_rows, real_keys, other=0.0)
        logits = dot(q, tl.trans(k)) * gain + bias[None, :] + window
        weights = tl.exp(logits - tl.max(logits, 1)[:, None])
        weights = weights / tl.sum(weights, 1)[:, None]
        share = tl.load(SHARES + tile * PARTS + part)
        mixed += share * weights
        if BACKWARD:
            expected = tl.sum(weights * d_mixed, 1)
            d_logits = (share * weights * (d_mixed - expected[:, None])).to(q.dtype)
            tl.atomic_add(D_SHARES + tile * PARTS + part, tl.sum(expected, 0), sem="relaxed")
            tl.atomic_add(
                D_BIAS + key_rows, tl.sum(d_logits.to(tl.float32), 0), real_keys, sem="relaxed"
            )
            store_rows(D_Q, query_rows, real_queries, WIDTH, dot(d_logits, k) * gain)
            add_rows(D_K, key_rows, real_keys, WIDTH, dot(tl.trans(d_logits), q) * gain)

    if BACKWARD:
        add_rows(D_V, tokens, real_keys, VALUES, dot(tl.trans(mixed), d_out))
    else:
        out = dot(mixed, load_rows(V, tokens, real_keys, VALUES, DV))
        store_rows(OUT, tile * QUERY_COUNT + queries, real_queries, VALUES, out)


def _run(tiling: Tiling, inputs: list[Tensor], results: list[Any], gain: float) -> None:
    q, v = inputs[0], inputs[3]
    (tiles, parts, queries, width), keys, values = q.shape, tiling.index.shape[1], v.shape[2]
    fits = triton_takes_local(keys, width, values)
    require(q, fits, f"up to {MAX_TILE_KEYS} keys around a tile and widths of up to {MAX_WIDTH}")
    counts = {
        "PARTS": parts,
        "WIDTH": width,
        "VALUES": values,
        "QUERY_COUNT": queries,
        "KEY_COUNT": keys,
    }
    blocks = {
        "D": block(width),
        "DV": block(values),
        "M": QUERIES,
        "N": block(keys),
        "num_stages": 1,
    }
    tensors = *inputs, tiling.index, tiling.window_bias, *results
    grid = tiles, triton.cdiv(queries, QUERIES)
    launch(_tiles, grid, *tensors, gain, BACKWARD=results[1] is not None, **counts, **blocks)


def forward(
    q: Tensor, k: Tensor, bias: Tensor, v: Tensor, mix: Tensor, gain: float, *geometry: int
) -> Tensor:
    tiling = tiling_of(q, k, *geometry)
    q = tiling.cut(q, mix.shape[1])
    out = q.new_empty(len(q), 1, q.shape[2], v.shape[2])
    _run(tiling, [q, k, bias, v, tiling.per_tile(mix)], [out, *[None] * 5], gain)
    return tiling.join(out)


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
    inputs = [tiling.cut(q, mix.shape[1]), k, bias, v, tiling.per_tile(mix)]
    d_q, sums = torch.empty_like(inputs[0]), [bias.new_zeros(x.shape) for x in inputs[1:]]
    _run(tiling, inputs, [tiling.cut(d_out), d_q, *sums], gain)
    return [tiling.join(d_q), *sums[:3], tiling.per_image(sums[3])]
