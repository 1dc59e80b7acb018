"""The formulas, computed densely. Every other backend is tested against these."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .precision import widen
from .similarity import SharedKeys, split_parts

TINY_SCORES = 2**19


def is_tiny(scores: int) -> bool:
    """Whether the formula would be done before a kernel had set itself up."""
    # Compiled code must not depend on the size.
    return not torch.compiler.is_compiling() and scores <= TINY_SCORES


def dense_mixture(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mix: Tensor,
    similarity: str,
    scale: float,
    allowed: Tensor | None,
) -> Tensor:
    """out_i = sum_n mix_n sum_j softmax_j(s(q_in, k_jn)) v_j, over j in `allowed` [B, Nq, Nk]."""
    q, k = (split_parts(widen(x), mix.shape[1]) for x in (q, k))
    scores = q @ k.mT
    if similarity == "euclidean":
        scores = 2 * scores - q.square().sum(-1)[..., None] - k.square().sum(-1)[..., None, :]
    scores = scale * scores
    if allowed is not None:
        scores = scores.masked_fill(~allowed[:, None], torch.finfo(scores.dtype).min)
    out = torch.einsum("bn,bnij->bij", mix.to(scores.dtype), scores.softmax(-1)) @ widen(v)
    return out if allowed is None else out * allowed.any(-1, keepdim=True)


def dense_local(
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
    """Global attention under a mask that leaves each query its neighbourhood."""
    height, width = q.shape[1:3]
    radius = window // 2
    real = torch.ones_like(k[..., 0], dtype=torch.bool) if key_mask is None else key_mask
    # A frame of zero keys, wide enough to hold every query's neighbourhood.
    below = radius + max(0, -(-height // stride) - k.shape[1])
    right = radius + max(0, -(-width // stride) - k.shape[2])
    k, v, real = (F.pad(x, (0, 0, radius, right, radius, below)) for x in (k, v, real[..., None]))

    def near(queries: int, keys: int) -> Tensor:
        centres = torch.arange(queries, device=q.device) // stride + radius
        return (centres[:, None] - torch.arange(keys, device=q.device)).abs() <= radius

    allowed = near(height, k.shape[1])[:, None, :, None] & near(width, k.shape[2])[None, :, None, :]
    allowed = allowed.reshape(1, height * width, -1)
    if edge == "mask":
        allowed = allowed & real.flatten(1)[:, None]
    q, k, v = (x.flatten(1, 2) for x in (q, k, v))
    if shared is not None:
        k, v = torch.cat([k, shared[0]], 1), torch.cat([v, shared[1]], 1)
        seen = (
            torch.ones_like(shared[0][..., 0], dtype=torch.bool) if shared[2] is None else shared[2]
        )
        allowed = torch.cat([x.expand(*q.shape[:2], -1) for x in (allowed, seen[:, None])], -1)
    return dense_mixture(q, k, v, mix, similarity, scale, allowed).unflatten(1, (height, width))


def dense_deformable(
    value: Tensor, shapes: Sequence[tuple[int, int]], locations: Tensor, weights: Tensor
) -> Tensor:
    """Bilinear sampling gives each place the weight (1 - |dx|)+ (1 - |dy|)+."""

    def nearness(location: Tensor, size: int) -> Tensor:
        centres = torch.arange(size, device=value.device) + 0.5
        return (1 - (location[..., None] * size - centres).abs()).clamp(min=0)

    maps = value.split([height * width for height, width in shapes], 1)
    terms = [
        torch.einsum(
            "bqhp,bqhpy,bqhpx,byxhd->bqhd",
            weights[:, :, :, level],
            nearness(locations[:, :, :, level, :, 1], height),
            nearness(locations[:, :, :, level, :, 0], width),
            maps[level].unflatten(1, (height, width)),
        )
        for level, (height, width) in enumerate(shapes)
    ]
    return torch.stack(terms).sum(0)
