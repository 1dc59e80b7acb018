"""Global mixture-of-softmaxes attention: the front end that picks a backend."""

import math

import torch
from torch import Tensor

from ..errors import check_choice
from .fused import fused_mixture
from .kernels.registration import define_operator
from .kernels.triton_limits import triton_takes_mixture, wants_triton
from .masking import zero_padding
from .portable import is_exporting
from .precision import no_autocast, result_dtype
from .reference import dense_mixture, is_tiny
from .similarity import check_operands, gain_and_key_bias, split_parts

BACKENDS = ("reference", "tiled", "sdpa", "triton")

# q [B, parts, Nq, d], k [B, parts, Nk, d], bias [B, parts, Nk], v [B, Nk, Dv] and mix [B, parts].
# The logits are gain * q.k + bias.
_operator = define_operator(
    "mixture",
    ("q", "k", "bias", "v", "mix"),
    "float gain",
    lambda q, k, bias, v, mix: (q[0], q[2], v[2]),
    lambda q, k, bias, v, mix, gain: q[2] * (math.prod(k) + math.prod(v)),
)


def mixture_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mix: Tensor,
    *,
    similarity: str = "dot",
    scale: float | None = None,
    key_mask: Tensor | None = None,
    backend: str | None = None,
) -> Tensor:
    """out_i = sum_n mix_n sum_j softmax_j(scale * s(q_in, k_jn)) v_j, in memory linear in tokens.

    Args:
        q: Queries [B, Nq, D]. Parts are consecutive groups of channels.
        k: Keys [B, Nk, D].
        v: Values [B, Nk, Dv]; they are not split into parts.
        mix: The weight of each part, [B, parts].
        similarity: 'dot' for q.k, or 'euclidean' for -|q - k|^2.
        scale: Multiplies the whole similarity; (D / parts) ** -0.5 by default.
        key_mask: [B, Nk], True at real tokens. A query with no real key gives zeros.
        backend: 'reference' (dense), 'tiled', 'sdpa' or 'triton'. None picks.

    Returns:
        [B, Nq, Dv], in autocast's type where that is on.
    """
    check_operands(q, k, v, mix, key_mask, similarity, ndim=3)
    check_choice("backend", backend, (None, *BACKENDS))
    if scale is None:
        scale = (q.shape[-1] / mix.shape[1]) ** -0.5
    dtype = result_dtype(q, k, v)
    if is_exporting() or q.numel() == 0 or v.numel() == 0:
        backend = "reference"  # ONNX has no such kernel, and ours refuse empty tensors
    elif backend is None:
        backend = _fastest(q, v, mix, dtype)

    q, k, v = q.to(dtype), zero_padding(k, key_mask).to(dtype), zero_padding(v, key_mask).to(dtype)
    with no_autocast(q):
        if backend == "reference":
            allowed = None if key_mask is None else key_mask[:, None]
            return dense_mixture(q, k, v, mix, similarity, scale, allowed).to(dtype)
        if backend == "sdpa":
            return fused_mixture(q, k, v, mix, similarity, scale, key_mask).to(dtype)
        q, k = split_parts(q, mix.shape[1]), split_parts(k, mix.shape[1])
        real = None if key_mask is None else key_mask[:, None]
        gain, bias = gain_and_key_bias(k, similarity, scale, real)
        return _operator(q, k, bias, v, mix.to(bias.dtype), gain, backend)


def _fastest(q: Tensor, v: Tensor, mix: Tensor, dtype: torch.dtype) -> str:
    if wants_triton(q, dtype) and triton_takes_mixture(
        mix.shape[1], q.shape[2] // mix.shape[1], v.shape[2]
    ):
        return "triton"
    if q.is_cuda and dtype != torch.float64:
        return "sdpa"
    if torch.compiler.is_compiling():
        return "tiled"
    per_key = mix.shape[1] * q.shape[1]
    # With few queries, the scores are no larger than the keys are.
    return "reference" if per_key <= q.shape[2] or is_tiny(per_key * v.shape[1]) else "tiled"
