"""What global and local mixture attention share: their arguments and their similarities."""

import torch
from torch import Tensor

from ..errors import UsageError, check_choice, check_divides
from .kernels.registration import MASKED_LOGIT
from .precision import widen

SharedKeys = tuple[Tensor, Tensor, Tensor | None]  # keys, values and their mask
SIMILARITIES = ("dot", "euclidean")


def check_operands(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mix: Tensor,
    key_mask: Tensor | None,
    similarity: str,
    ndim: int,
) -> None:
    check_choice("similarity", similarity, SIMILARITIES)
    if not (
        q.ndim == k.ndim == v.ndim == ndim
        and mix.ndim == 2
        and q.shape[0] == k.shape[0] == mix.shape[0]
        and q.shape[-1] == k.shape[-1]
        and k.shape[:-1] == v.shape[:-1]
    ):
        queries, keys = ("Nq", "Nk") if ndim == 3 else ("H, W", "h, w")
        raise UsageError(
            f"Expected q [B, {queries}, D], k [B, {keys}, D], v [B, {keys}, Dv] and mix [B, parts],"
            f" not {list(q.shape)}, {list(k.shape)}, {list(v.shape)} and {list(mix.shape)}."
        )
    check_divides("parts, the width of mix,", int(mix.shape[1]), int(q.shape[-1]))
    if key_mask is not None and (key_mask.shape != k.shape[:-1] or key_mask.dtype != torch.bool):
        raise UsageError(
            f"key_mask must be boolean with shape {list(k.shape[:-1])},"
            f" not {key_mask.dtype} with shape {list(key_mask.shape)}."
        )


def split_parts(x: Tensor, parts: int) -> Tensor:
    """[B, ..., D] -> [B, parts, ..., D / parts]"""
    return x.unflatten(-1, (parts, -1)).movedim(-2, 1)


def as_dot_product(k: Tensor, similarity: str, scale: float) -> tuple[float, Tensor | None]:
    """The gain and the bias per key with which the logits are `gain * (q.k + bias)`.

    -|q - k|^2 is 2 (q.k - |k|^2 / 2) less |q|^2, and a softmax over keys ignores that last term.
    """
    if similarity == "dot":
        return scale, None
    return 2 * scale, widen(k).square().sum(-1) / -2


def gain_and_key_bias(
    k: Tensor, similarity: str, scale: float, real: Tensor | None
) -> tuple[float, Tensor]:
    """The same for logits of `gain * q.k + bias`, in which the bias also hides masked keys."""
    gain, bias = as_dot_product(k, similarity, scale)
    bias = widen(torch.zeros_like(k[..., 0])) if bias is None else gain * bias
    return gain, bias if real is None else torch.where(real, bias, MASKED_LOGIT)
