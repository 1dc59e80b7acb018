"""Mixture attention within a square neighbourhood, on one level or from a fine to a coarse one."""

import math

import torch
from torch import Tensor

from ..errors import check_choice, check_count
from .kernels.registration import define_operator
from .kernels.triton_limits import triton_takes_local, wants_triton
from .masking import zero_padding
from .portable import is_exporting, portable_local
from .precision import no_autocast, result_dtype
from .reference import dense_local, is_tiny
from .similarity import SharedKeys, check_operands, gain_and_key_bias

EDGES = ("mask", "zeros")
BACKENDS = ("reference", "tiled", "triton")

# q [B, H, W, D], k [B, tokens, D], bias [B, tokens, parts], v [B, tokens, Dv] and mix [B, parts],
# with the tokens in the order that kernels/local_tiling.py describes.
_operator = define_operator(
    "local",
    ("q", "k", "bias", "v", "mix"),
    "float gain, SymInt key_height, SymInt key_width, int window, int stride",
    lambda q, k, bias, v, mix: (*q[:3], v[2]),
    lambda q, k, bias, v, mix, gain, height, width, window, stride: (
        math.prod(q[:3]) * (window**2 + k[1] - height * width - 1) * (k[2] + v[2])
    ),
)


def local_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mix: Tensor,
    *,
    window: int = 5,
    stride: int = 1,
    similarity: str = "dot",
    scale: float | None = None,
    key_mask: Tensor | None = None,
    edge: str = "mask",
    shared: SharedKeys | None = None,
    backend: str | None = None,
) -> Tensor:
    """`mixture_attention` in which query (y, x) sees the keys around (y // stride, x // stride).

    Args:
        q: Queries [B, H, W, D].
        k: Keys [B, h, w, D].
        v: Values [B, h, w, Dv].
        mix: The weight of each part, [B, parts].
        window: The odd side of the neighbourhood, in keys.
        stride: How many queries lie along one key's side.
        similarity: As in `mixture_attention`, and so is `scale`.
        key_mask: [B, h, w], True at real tokens.
        edge: Places past the edge or under the mask get no weight ('mask'), or take part as keys
            and values of zero ('zeros').
        shared: Keys [B, S, D], values [B, S, Dv] and a mask [B, S] or None. Every query sees these
            too, in the same softmax.
        backend: 'reference' (dense), 'tiled' or 'triton'. None picks.

    Returns:
        [B, H, W, Dv]
    """
    check_operands(q, k, v, mix, key_mask, similarity, ndim=4)
    check_count("window", window, odd=True)
    check_count("stride", stride)
    check_choice("edge", edge, EDGES)
    check_choice("backend", backend, (None, *BACKENDS))
    if scale is None:
        scale = (q.shape[-1] / mix.shape[1]) ** -0.5
    dtype = result_dtype(q, k, v)
    q, k, v = q.to(dtype), zero_padding(k, key_mask).to(dtype), zero_padding(v, key_mask).to(dtype)
    if shared is not None:
        keys, values, real = shared
        check_operands(q.flatten(1, 2), keys, values, mix, real, similarity, ndim=3)
        shared = zero_padding(keys, real).to(dtype), zero_padding(values, real).to(dtype), real
    if is_exporting():
        backend = "portable"
    elif backend is None:
        tile_keys = (window + 3) ** 2 + (0 if shared is None else shared[0].shape[1])
        if wants_triton(q, dtype) and triton_takes_local(
            tile_keys, q.shape[3] // mix.shape[1], v.shape[3]
        ):
            backend = "triton"
        else:
            scores = (
                mix.numel()
                * q.shape[1]
                * q.shape[2]
                * (k.shape[1] + window)
                * (k.shape[2] + window)
            )
            backend = "reference" if is_tiny(scores) else "tiled"

    with no_autocast(q):
        if backend == "reference" or q.numel() == 0:
            settings = similarity, scale, key_mask, window, stride, edge, shared
            return dense_local(q, k, v, mix, *settings).to(dtype)
        height, width = k.shape[1:3]
        k, v, real = _as_tokens(k, v, key_mask, edge, shared)
        parts = k.unflatten(-1, (mix.shape[1], -1))
        gain, bias = gain_and_key_bias(parts, similarity, scale, real[..., None])
        operands = q, k, bias, v, mix.to(bias.dtype), gain, height, width, window, stride
        return portable_local(*operands) if backend == "portable" else _operator(*operands, backend)


def _as_tokens(
    k: Tensor, v: Tensor, key_mask: Tensor | None, edge: str, shared: SharedKeys | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The keys and the values as one sequence each, and which of them take part."""

    def flags(keys: Tensor, mask: Tensor | None, value: bool = True) -> Tensor:
        return (
            keys.new_full(keys.shape[:2], value, dtype=torch.bool)
            if mask is None
            else mask.flatten(1)
        )

    k, v = k.flatten(1, 2), v.flatten(1, 2)
    zero_k, zero_v = (x.new_zeros(x.shape[0], 1, x.shape[2]) for x in (k, v))
    groups = [
        (k, v, flags(k, key_mask if edge == "mask" else None)),
        (zero_k, zero_v, flags(zero_k, None, edge == "zeros")),
    ]
    if shared is not None:
        groups.append((shared[0], shared[1], flags(shared[0], shared[2])))
    keys, values, real = (torch.cat(group, 1) for group in zip(*groups, strict=True))
    return keys, values, real
