"""Mixture attention on PyTorch's fused kernels: one head for each part, mixed afterwards.

The fused kernels want one width for q, k and v, and flash attention takes no mask. So the bias of
Euclidean similarity and the key mask ride in extra channels of q and k.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from .precision import widen
from .similarity import as_dot_product, split_parts

# With the quadratic backend left out, torch raises rather than fall back to it.
LINEAR_MEMORY_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
CHANNEL_ALIGNMENT = 8
# Stored divided by this, a bias of up to a million fits in fp16.
BIAS_GAIN = 16
# Fits in fp16. The kernels square it in float32, which puts a masked key 1e9 below the others.
MASK_ROOT = 2**15


def fused_attention(
    q: Tensor, k: Tensor, v: Tensor, gain: float, bias: Tensor | None, key_mask: Tensor | None
) -> Tensor:
    """softmax(gain * (q.k + bias)) v, for [B, heads, N, D] and v that is zero at masked keys.

    `bias` is [B, heads, Nk] and `key_mask` is [B, Nk]. v may have one head, which all then share.
    """
    if gain <= 0:  # the mask channel needs a positive gain
        q, bias, gain = q * gain, None if bias is None else bias * gain, 1.0
    extra: list[tuple[float, Tensor]] = []  # a channel's constant in q, and its values in k
    if bias is not None:
        rest = bias / BIAS_GAIN
        for _ in range(3 if k.element_size() == 2 else 1):  # three halves hold a float32
            term = rest.to(k.dtype)
            extra.append((BIAS_GAIN, term))
            rest = rest - term
    if key_mask is not None:
        # With no real key, hide none: v is all zeros, and the gradients stay finite.
        hidden = ~key_mask & key_mask.any(-1, keepdim=True)
        extra.append((MASK_ROOT, (hidden.to(k.dtype) * -MASK_ROOT)[:, None].expand(k.shape[:-1])))
    if extra:
        q = torch.cat([q, *(torch.full_like(q[..., :1], value) for value, _ in extra)], -1)
        k = torch.cat([k, *(values[..., None] for _, values in extra)], -1)

    value_width = v.shape[-1]
    width = -(-max(q.shape[-1], value_width) // CHANNEL_ALIGNMENT) * CHANNEL_ALIGNMENT
    q, k, v = (
        (x if x.shape[-1] == width else F.pad(x, (0, width - x.shape[-1]))).contiguous()
        for x in (q, k, v.expand(-1, k.shape[1], -1, -1))
    )
    with sdpa_kernel(LINEAR_MEMORY_KERNELS):
        return F.scaled_dot_product_attention(q, k, v, scale=gain)[..., :value_width]


def fused_mixture(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mix: Tensor,
    similarity: str,
    scale: float,
    key_mask: Tensor | None,
) -> Tensor:
    q, k = split_parts(q, mix.shape[1]), split_parts(k, mix.shape[1])
    gain, bias = as_dot_product(k, similarity, scale)
    per_part = fused_attention(q, k, v[:, None], gain, bias, key_mask)
    return (per_part * widen(mix)[:, :, None, None]).sum(1)
