"""Mixture attention in Triton. A program holds all parts of a block, as [parts, queries, keys].

One pass over the keys finds each part's log-sum-exp, and a second mixes the parts and meets v once.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .triton_launch import dot, launch, load_rows, require, store_rows
from .triton_limits import MAX_WIDTH, block, triton_takes_mixture


@triton.jit
def _places(tokens, count, PARTS: tl.constexpr, P: tl.constexpr):
    """The offsets [P, tokens] into [B, parts, count] for this program's image, and their mask."""
    parts = tl.arange(0, P)[:, None]
    offsets = (tl.program_id(1).to(tl.int64) * PARTS + parts) * count + tokens[None, :]
    return offsets, (parts < PARTS) & (tokens[None, :] < count)


@triton.jit
def _channels(base, offsets, mask, WIDTH: tl.constexpr, D: tl.constexpr):
    channels = tl.arange(0, D)[None, None, :]
    return base + offsets[:, :, None] * WIDTH + channels, mask[:, :, None] & (channels < WIDTH)


@triton.jit
def _load(base, offsets, mask, WIDTH: tl.constexpr, D: tl.constexpr):
    addresses, inside = _channels(base, offsets, mask, WIDTH, D)
    return tl.load(addresses, inside, other=0.0)


@triton.jit
def _store(base, offsets, mask, WIDTH: tl.constexpr, values):
    addresses, inside = _channels(base, offsets, mask, WIDTH, values.shape[2])
    tl.store(addresses, values.to(base.dtype.element_ty), inside)


@triton.jit
def _keys(
    K, BIAS, keys, count, PARTS: tl.constexpr, P: tl.constexpr, WIDTH: tl.constexpr, D: tl.constexpr
):
    offsets, mask = _places(keys, count, PARTS, P)
    bias = tl.where(keys[None, :] < count, tl.load(BIAS + offsets, mask, other=0.0), float("-inf"))
    return _load(K, offsets, mask, WIDTH, D), bias


@triton.jit
def _wide_rows(base, tokens, count, VALUES: tl.constexpr, DV: tl.constexpr):
    return load_rows(base, tl.program_id(1) * count + tokens, tokens < count, VALUES, DV)


@triton.jit
def _shares(MIX, PARTS: tl.constexpr, P: tl.constexpr):
    parts = tl.arange(0, P)
    return tl.load(MIX + tl.program_id(1) * PARTS + parts, parts < PARTS, other=0.0)[:, None, None]


@triton.jit
def _logits(q, k, bias, gain):
    return dot(q, tl.permute(k, (0, 2, 1))) * gain + bias[:, None, :]


@triton.jit
def _query_blocks(
    Q, K, BIAS, V, MIX, D_OUT, RESULT, LOG_SUM, EXPECTED, gain, query_count, key_count,
    BACKWARD: tl.constexpr, PARTS: tl.constexpr, WIDTH: tl.constexpr, VALUES: tl.constexpr,
    P: tl.constexpr, D: tl.constexpr, DV: tl.constexpr, M: tl.constexpr, N: tl.constexpr,
):  # fmt: skip
    """RESULT is the output; or in BACKWARD q's gradient, with two sums that `_key_blocks` needs."""
    queries = tl.program_id(0) * M + tl.arange(0, M)
    offsets, mask = _places(queries, query_count, PARTS, P)
    q, shares = _load(Q, offsets, mask, WIDTH, D), _shares(MIX, PARTS, P)
    if BACKWARD:
        d_out = _wide_rows(D_OUT, queries, query_count, VALUES, DV)

    peak = tl.full((P, M), float("-inf"), tl.float32)
    total, expected = tl.zeros((P, M), tl.float32), tl.zeros((P, M), tl.float32)
    for start in range(0, key_count, N):
        keys = start + tl.arange(0, N)
        k, bias = _keys(K, BIAS, keys, key_count, PARTS, P, WIDTH, D)
        logits = _logits(q, k, bias, gain)
        new_peak = tl.maximum(peak, tl.max(logits, 2))
        decay, weights = tl.exp(peak - new_peak), tl.exp(logits - new_peak[:, :, None])
        peak, total = new_peak, total * decay + tl.sum(weights, 2)
        if BACKWARD:
            d_mixed = dot(d_out, tl.trans(_wide_rows(V, keys, key_count, VALUES, DV)))
            expected = expected * decay + tl.sum(weights * d_mixed[None, :, :], 2)
    log_sum, expected = peak + tl.log(total), expected / total

    out, d_q = tl.zeros((M, DV), tl.float32), tl.zeros((P, M, D), tl.float32)
    for start in range(0, key_count, N):
        keys = start + tl.arange(0, N)
        k, bias = _keys(K, BIAS, keys, key_count, PARTS, P, WIDTH, D)
        v = _wide_rows(V, keys, key_count, VALUES, DV)
        weights = shares * tl.exp(_logits(q, k, bias, gain) - log_sum[:, :, None])
        if BACKWARD:
            d_q += dot(weights * (dot(d_out, tl.trans(v))[None, :, :] - expected[:, :, None]), k)
        else:
            out += dot(tl.sum(weights, 0), v)

    if BACKWARD:
        _store(RESULT, offsets, mask, WIDTH, d_q * gain)
        tl.store(LOG_SUM + offsets, log_sum, mask)
        tl.store(EXPECTED + offsets, expected, mask)
    else:
        store_rows(
            RESULT, tl.program_id(1) * query_count + queries, queries < query_count, VALUES, out
        )


@triton.jit
def _key_blocks(
    Q, K, BIAS, V, MIX, D_OUT, LOG_SUM, EXPECTED, D_K, D_BIAS, D_V, gain, query_count, key_count,
    PARTS: tl.constexpr, WIDTH: tl.constexpr, VALUES: tl.constexpr,
    P: tl.constexpr, D: tl.constexpr, DV: tl.constexpr, M: tl.constexpr, N: tl.constexpr,
):  # fmt: skip
    keys = tl.program_id(0) * N + tl.arange(0, N)
    k, bias = _keys(K, BIAS, keys, key_count, PARTS, P, WIDTH, D)
    v, shares = _wide_rows(V, keys, key_count, VALUES, DV), _shares(MIX, PARTS, P)
    d_k, d_bias = tl.zeros((P, N, D), tl.float32), tl.zeros((P, N), tl.float32)
    d_v = tl.zeros((N, DV), tl.float32)
    for start in range(0, query_count, M):
        queries = start + tl.arange(0, M)
        offsets, mask = _places(queries, query_count, PARTS, P)
        q = _load(Q, offsets, mask, WIDTH, D)
        d_out = _wide_rows(D_OUT, queries, query_count, VALUES, DV)
        log_sum = tl.load(LOG_SUM + offsets, mask, other=float("inf"))
        expected = tl.load(EXPECTED + offsets, mask, other=0.0)
        weights = shares * tl.exp(_logits(q, k, bias, gain) - log_sum[:, :, None])
        d_v += dot(tl.trans(tl.sum(weights, 0)), d_out)
        d_logits = weights * (dot(d_out, tl.trans(v))[None, :, :] - expected[:, :, None])
        d_k += dot(tl.permute(d_logits, (0, 2, 1)), q)
        # Rounded as in that product: under Euclidean similarity the two largely cancel.
        d_bias += tl.sum(d_logits.to(q.dtype).to(tl.float32), 1)

    key_offsets, key_mask = _places(keys, key_count, PARTS, P)
    _store(D_K, key_offsets, key_mask, WIDTH, d_k * gain)
    tl.store(D_BIAS + key_offsets, d_bias, key_mask)
    store_rows(D_V, tl.program_id(1) * key_count + keys, keys < key_count, VALUES, d_v)


def _constants(q: Tensor, v: Tensor, backward: bool) -> dict[str, Any]:
    parts, width, values = q.shape[1], q.shape[3], v.shape[2]
    sizes = {"P": block(parts, 1), "D": block(width), "DV": block(values)}
    fits = triton_takes_mixture(parts, width, values)
    require(q, fits, f"widths of up to {MAX_WIDTH} in up to 32 parts")
    # Blocks whose operands fit in an A100's shared memory, and whose logits fit in registers.
    row_bytes = (sizes["P"] * sizes["D"] + sizes["DV"]) * q.element_size() * (1 + backward)
    side = 64 if row_bytes <= 1024 else 32 if row_bytes <= 2048 else 16
    keys = min(side, max(16, 128 // sizes["P"]))
    blocks = {"M": side if sizes["P"] <= 8 else 16, "N": keys, "num_warps": 8, "num_stages": 2}
    return {"PARTS": parts, "WIDTH": width, "VALUES": values, **sizes, **blocks}


def forward(q: Tensor, k: Tensor, bias: Tensor, v: Tensor, mix: Tensor, gain: float) -> Tensor:
    constants, counts = _constants(q, v, backward=False), (q.shape[2], k.shape[2])
    out = v.new_empty(len(q), counts[0], v.shape[2])
    grid = triton.cdiv(counts[0], constants["M"]), len(q)
    tensors = q, k, bias, v, mix, None, out, None, None
    launch(_query_blocks, grid, *tensors, gain, *counts, BACKWARD=False, **constants)
    return out


def backward(
    d_out: Tensor, q: Tensor, k: Tensor, bias: Tensor, v: Tensor, mix: Tensor, gain: float
) -> list[Tensor]:
    constants, counts = _constants(q, v, backward=True), (q.shape[2], k.shape[2])
    d_q, *d_keys = (torch.empty_like(x) for x in (q, k, bias, v))
    log_sum, expected = bias.new_empty(q.shape[:3]), bias.new_empty(q.shape[:3])
    inputs = q, k, bias, v, mix, d_out
    grid = triton.cdiv(counts[0], constants["M"]), len(q)
    launch(
        _query_blocks,
        grid,
        *inputs,
        d_q,
        log_sum,
        expected,
        gain,
        *counts,
        BACKWARD=True,
        **constants,
    )
    grid = triton.cdiv(counts[1], constants["N"]), len(q)
    launch(_key_blocks, grid, *inputs, log_sum, expected, *d_keys, gain, *counts, **constants)
    return [d_q, *d_keys, expected.sum(2)]
