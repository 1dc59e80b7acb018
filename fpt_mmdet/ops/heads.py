"""Ordinary multi-head attention, in memory linear in the tokens."""

import torch
from torch import Tensor

from .fused import fused_attention
from .masking import zero_padding
from .mixture import mixture_attention
from .precision import no_autocast, result_dtype

# On a CPU, our tiles beat torch's fused kernel once a head has this many scores.
MIN_SCORES_TO_TILE = 2**22


def multi_head_attention(q: Tensor, k: Tensor, v: Tensor, key_mask: Tensor | None = None) -> Tensor:
    """softmax(q.k / sqrt(D)) v for each head.

    Args:
        q: Queries [B, Nq, heads, D]; the result has the same shape.
        k: Keys [B, Nk, heads, D], and so are the values `v`.
        key_mask: [B, Nk], True at real tokens. A query with no real key gives zeros.
    """
    batch, queries, heads, width = q.shape
    large = not torch.compiler.is_compiling() and queries * k.shape[1] >= MIN_SCORES_TO_TILE
    if large if q.is_cpu else q.dtype == torch.float64:  # no fused GPU kernel takes float64
        q, k, v = (heads_to_batch(x) for x in (q, k, v))
        one_part = q.new_ones(batch * heads, 1)
        out = mixture_attention(q, k, v, one_part, key_mask=for_each_head(key_mask, heads))
        return batch_to_heads(out, heads)

    dtype, real = result_dtype(q, k, v), None if key_mask is None else key_mask[..., None]
    q, k, v = (
        x.to(dtype).transpose(1, 2) for x in (q, zero_padding(k, real), zero_padding(v, real))
    )
    with no_autocast(q):
        return fused_attention(q, k, v, width**-0.5, None, key_mask).transpose(1, 2)


def heads_to_batch(x: Tensor) -> Tensor:
    """[B, ..., heads, D] -> [B * heads, ..., D]"""
    return x.movedim(-2, 1).flatten(0, 1).contiguous()


def batch_to_heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(0, (-1, heads)).movedim(1, -2)


def for_each_head(mask: Tensor | None, heads: int) -> Tensor | None:
    """A mask [B, ...] to go with `heads_to_batch`."""
    return (
        None
        if mask is None
        else mask.repeat_interleave(heads, 0, output_size=mask.shape[0] * heads)
    )
