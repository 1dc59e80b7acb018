"""Mixture attention a tile of queries at a time, against all keys.

The parts' probabilities are mixed before they meet v, so there is one product with v however many
parts there are. Backward recomputes each tile. Logits are in base 2: torch's exp2 is several times
as fast as its exp.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..matmul import Factor, product
from ..precision import widen
from .registration import MASKED_LOGIT

TILE_SCORES = 2**20  # a few tiles of this size stay in the cache
MIN_TILE_ROWS = 96  # thinner tiles starve the matrix products
# 2^-80 of a row's largest weight is lost in its sum anyway, and subnormal numbers are slow.
LOGIT_FLOOR = -80.0
# Logits known to lie within this need no shifting, which is three of seven passes over a tile.
SAFE_LOGIT = 60.0


class _Image:
    """One image's operands, without its masked keys."""

    def __init__(self, q: Tensor, k: Tensor, bias: Tensor, v: Tensor, gain: float) -> None:
        real = bias[0] != MASKED_LOGIT
        # If all are masked, they stay: their values are zeros.
        self.keys = real.nonzero()[:, 0] if real.any() and not real.all() else slice(None)
        self.q, self.v = widen(q), widen(v[self.keys])
        self.k = widen(k[:, self.keys]) * (gain / math.log(2))
        self.bias = (bias[:, self.keys] / math.log(2)).contiguous()
        longest = self.q.norm(dim=-1).amax(1, keepdim=True)
        bound = longest * self.k.norm(dim=-1) + self.bias.abs()
        self.is_safe = (bound.amax(1) <= SAFE_LOGIT).tolist()
        self.step = max(MIN_TILE_ROWS, TILE_SCORES // len(self.v))
        self.keys_across = [Factor(keys.T, self.step) for keys in self.k]

    def tiles(self) -> Iterator[slice]:
        return (slice(start, start + self.step) for start in range(0, self.q.shape[1], self.step))

    def weights(self, part: int, rows: slice) -> tuple[Tensor, Tensor]:
        """One part's softmax as numerators [rows, Nk] and their sums [rows, 1]."""
        logits = self.keys_across[part].times(self.q[part, rows], self.bias[part])
        if not self.is_safe[part]:
            logits.sub_(logits.amax(1, keepdim=True)).clamp_(min=LOGIT_FLOOR)
        return logits.exp2_(), logits.sum(1, keepdim=True)


def forward(q: Tensor, k: Tensor, bias: Tensor, v: Tensor, mix: Tensor, gain: float) -> Tensor:
    out = v.new_empty(len(q), q.shape[2], v.shape[2])
    for i, shares in enumerate(mix):
        image = _Image(q[i], k[i], bias[i], v[i], gain)
        values = Factor(image.v, image.step)
        for rows in image.tiles():
            mixed, first_total = image.weights(0, rows)
            if len(shares) == 1:  # then the narrow result can be scaled instead
                out[i, rows] = values.times(mixed).mul_(shares / first_total)
                continue
            mixed.mul_(shares[0] / first_total)
            for part in range(1, len(shares)):
                weights, total = image.weights(part, rows)
                mixed.addcmul_(weights, shares[part] / total)
            out[i, rows] = values.times(mixed)
    return out


def backward(
    d_out: Tensor, q: Tensor, k: Tensor, bias: Tensor, v: Tensor, mix: Tensor, gain: float
) -> list[Tensor]:
    d_q, d_k, d_bias, d_v, d_mix = (torch.zeros_like(x) for x in (q, k, bias, v, mix))
    for i, shares in enumerate(mix):
        image = _Image(q[i], k[i], bias[i], v[i], gain)
        # Transposed, so that the large operand of each product is read as it lies. The bias is
        # one more channel of k.
        keys_sum = bias.new_zeros(len(shares), k.shape[3] + 1, len(image.v))
        values_sum = bias.new_zeros(image.v.T.shape)
        values, *keys = (Factor(x, image.step) for x in (image.v.T, *image.k))
        for rows in image.tiles():
            d_rows = widen(d_out[i, rows])
            d_mixed = values.times(d_rows)
            d_logits, mixed = torch.empty_like(d_mixed), None
            for part, share in enumerate(shares):
                weights, total = image.weights(part, rows)
                expected = torch.mul(weights, d_mixed, out=d_logits).sum(1, True) / total
                d_mix[i, part] += expected.sum()
                d_logits.addcmul_(weights, expected, value=-1)
                # d_logits still lacks this factor per row, which is cheaper to apply elsewhere.
                factor = share / total
                d_q[i, part, rows] = keys[part].times(d_logits) * (factor * math.log(2))
                scaled = torch.cat([image.q[part, rows] * (factor * gain), factor], 1)
                keys_sum[part] += product(scaled.T, d_logits)
                if len(shares) == 1:
                    mixed, d_rows = weights, d_rows * factor
                else:
                    mixed = (
                        weights.mul_(factor) if mixed is None else mixed.addcmul_(weights, factor)
                    )
            assert mixed is not None
            values_sum += product(d_rows.T, mixed)
        d_k[i][:, image.keys] = keys_sum[:, :-1].mT.to(k.dtype)
        d_bias[i][:, image.keys], d_v[i][image.keys] = keys_sum[:, -1], values_sum.T.to(v.dtype)
    return [d_q, d_k, d_bias, d_v, d_mix]
