"""Global mixture-of-softmaxes attention: the front end that picks a backend."""

import torch
from torch import Tensor

from ..errors import check_choice
from .fused import fused_mixture
from .masking import zero_padding
from .precision import no_autocast, result_dtype
from .reference import dense_mixture
from .similarity import check_operands
from .tiled import tiled_mixture

BACKENDS = ("reference", "tiled", "sdpa")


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
        backend: 'reference' (dense), 'tiled' or 'sdpa'. None picks by device.

    Returns:
        [B, Nq, Dv], in autocast's type where that is on.
    """
    check_operands(q, k, v, mix, key_mask, similarity, ndim=3)
    check_choice("backend", backend, (None, *BACKENDS))
    if scale is None:
        scale = (q.shape[-1] / mix.shape[1]) ** -0.5
    dtype = result_dtype(q, k, v)
    if 0 in (q.shape[0], q.shape[1], k.shape[1]):
        backend = "reference"  # nothing to compute, and the kernels refuse empty tensors
    elif backend is None:
        backend = "sdpa" if q.is_cuda and dtype != torch.float64 else "tiled"

    q, k, v = q.to(dtype), zero_padding(k, key_mask).to(dtype), zero_padding(v, key_mask).to(dtype)
    with no_autocast(q):
        if backend == "reference":
            allowed = None if key_mask is None else key_mask[:, None]
            return dense_mixture(q, k, v, mix, similarity, scale, allowed).to(dtype)
        attend = fused_mixture if backend == "sdpa" else tiled_mixture
        return attend(q, k, v, mix, similarity, scale, key_mask).to(dtype)
