"""Mixture attention a tile of queries at a time, against all keys.

The parts' probabilities are mixed before they meet v, so there is one product with v however many
parts there are. Backward recomputes each tile. Logits are in base 2: torch's exp2 is several times
as fast as its exp.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .matmul import product
from .precision import no_autocast, widen
from .similarity import as_dot_product, split_parts

TILE_SCORES = 2**20  # a few tiles of this size stay in the cache
MIN_TILE_ROWS = 96  # thinner tiles starve the matrix products
# 2^-80 of a row's largest weight is lost in its sum anyway, and subnormal numbers are slow.
LOGIT_FLOOR = -80.0


def _tiles(queries: int, keys: int) -> Iterator[slice]:
    rows = max(MIN_TILE_ROWS, TILE_SCORES // keys)
    return (slice(start, start + rows) for start in range(0, queries, rows))


def _weights(q: Tensor, k: Tensor, bias: Tensor | None, part: int) -> tuple[Tensor, Tensor]:
    """One part's softmax as numerators [rows, Nk] and their sums [rows, 1]."""
    logits = product(q, k[part].T, None if bias is None else bias[part])
    weights = logits.sub_(logits.amax(1, keepdim=True)).clamp_(min=LOGIT_FLOOR).exp2_()
    return weights, weights.sum(1, keepdim=True)


class _TiledMixture(torch.autograd.Function):
    """One image: q [parts, Nq, d], k [parts, Nk, d], bias [parts, Nk], v [Nk, Dv], mix [parts]."""

    @staticmethod
    def forward(
        ctx: Any, q: Tensor, k: Tensor, bias: Tensor | None, v: Tensor, mix: Tensor
    ) -> Tensor:
        ctx.save_for_backward(q, k, bias, v, mix)
        out = v.new_empty(q.shape[1], v.shape[1])
        for rows in _tiles(q.shape[1], len(v)):
            weights, total = _weights(q[0, rows], k, bias, 0)
            mixed = weights.mul_(mix[0] / total)
            for part in range(1, len(mix)):
                weights, total = _weights(q[part, rows], k, bias, part)
                mixed.addcmul_(weights, mix[part] / total)
            out[rows] = product(mixed, v)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        q, k, bias, v, mix = ctx.saved_tensors
        d_q, d_mix = torch.empty_like(q), torch.zeros_like(mix)
        d_bias = None if bias is None else torch.zeros_like(bias)
        # Transposed, so that the large operand of each product is read as it lies.
        d_k, d_v = k.new_zeros(k.mT.shape), v.new_zeros(v.T.shape)
        with no_autocast(q):
            for rows in _tiles(q.shape[1], len(v)):
                d_mixed = product(d_out[rows], v.T)
                mixed, d_logits = torch.zeros_like(d_mixed), torch.empty_like(d_mixed)
                for part in range(len(mix)):
                    weights, total = _weights(q[part, rows], k, bias, part)
                    share = mix[part] / total
                    mixed.addcmul_(weights, share)
                    expected = torch.mul(weights, d_mixed, out=d_logits).sum(1, True) / total
                    d_mix[part] += expected.sum()
                    d_logits.addcmul_(weights, expected, value=-1)
                    # d_logits still lacks this factor per row, which is cheaper to apply elsewhere.
                    factor = share * math.log(2)
                    d_q[part, rows] = product(d_logits, k[part]) * factor
                    d_k[part] += product((q[part, rows] * factor).T, d_logits)
                    if d_bias is not None:
                        d_bias[part] += product(factor.T, d_logits)[0]
                d_v += product(d_out[rows].T, mixed)
        return d_q, d_k.mT, d_bias, d_v.T, d_mix


def tiled_mixture(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mix: Tensor,
    similarity: str,
    scale: float,
    key_mask: Tensor | None,
) -> Tensor:
    q, k, v = widen(q), widen(k), widen(v)
    q, k = split_parts(q, mix.shape[1]), split_parts(k, mix.shape[1])
    gain, bias = as_dot_product(k, similarity, scale)
    gain /= math.log(2)
    biases = [None] * len(q) if bias is None else bias * gain
    masks = [None] * len(q) if key_mask is None else key_mask
    outs = []
    for q_i, k_i, bias_i, v_i, mix_i, real in zip(
        q, k * gain, biases, v, mix.to(q.dtype), masks, strict=True
    ):
        # Drop the masked keys. If all are masked, they stay: their values are zeros.
        if real is not None and real.any():
            k_i, v_i = k_i[:, real], v_i[real]
            bias_i = None if bias_i is None else bias_i[:, real]
        bias_i = None if bias_i is None else bias_i.contiguous()
        outs.append(_TiledMixture.apply(q_i, k_i.contiguous(), bias_i, v_i.contiguous(), mix_i))
    return outs[0][None] if len(outs) == 1 else torch.stack(outs)
