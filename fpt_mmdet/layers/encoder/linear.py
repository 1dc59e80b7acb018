"""Attention through a kernel feature map, which never forms a score for a pair of tokens."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import check_choice, check_count
from ...ops import zero_padding
from ...ops.heads import batch_to_heads, for_each_head, heads_to_batch
from ...ops.precision import no_autocast, widen
from .attention import ProjectedAttention
from .layout import TokenLayout
from .registries import ATTENTION_KINDS


@ATTENTION_KINDS.register_module("linear")
class LinearAttention(ProjectedAttention):
    """out_i = sum_j (f(q_i).f(k_j)) v_j / sum_j f(q_i).f(k_j), over every token of every level.

    Args:
        feature_map: f is 'elu' (elu + 1), or 'performer': positive random features, with which
            this approximates a softmax.
        features: How many random features the Performer has. They are drawn once, and saved.
    """

    directions: Tensor

    def __init__(
        self, channels: int, num_heads: int, feature_map: str = "elu", features: int = 64
    ) -> None:
        super().__init__(channels, num_heads)
        check_choice("attention.feature_map", feature_map, ("elu", "performer"))
        check_count("attention.features", features)
        self.feature_map = feature_map
        if feature_map == "performer":
            self.register_buffer("directions", _orthogonal_normals(features, channels // num_heads))

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layout: TokenLayout) -> Tensor:
        heads, dtype = self.num_heads, v.dtype
        q, k, v = (widen(heads_to_batch(x)) for x in (q, k, v))
        real = for_each_head(layout.mask, heads)
        with no_autocast(q):  # sums over all tokens overflow half precision
            q, k = self._features(q, k, real)
            k = zero_padding(k, real)
            total = q @ k.sum(1)[..., None]
            out = q @ (k.mT @ v) / total.clamp(min=1e-12)
        return batch_to_heads(out.to(dtype), heads)

    def _features(self, q: Tensor, k: Tensor, real: Tensor | None) -> tuple[Tensor, Tensor]:
        if self.feature_map == "elu":
            return F.elu(q) + 1, F.elu(k) + 1
        q, k = (x * q.shape[-1] ** -0.25 for x in (q, k))
        directions = self.directions.to(q.dtype).T
        log_k = k @ directions - k.square().sum(-1, keepdim=True) / 2
        if real is not None:
            log_k = log_k.masked_fill(~real[..., None], torch.finfo(k.dtype).min)
        # Moving each feature's peak from the keys to the queries changes no product, and a factor
        # per query cancels. So nothing underflows that matters.
        peak = log_k.detach().amax(1, keepdim=True)
        return (q @ directions + peak).softmax(-1), (log_k - peak).exp()


def _orthogonal_normals(count: int, width: int) -> Tensor:
    """Normal vectors, orthogonal within each block of `width`, which lowers the variance."""
    blocks = [nn.init.orthogonal_(torch.empty(width, width)) for _ in range(-(-count // width))]
    return torch.cat(blocks)[:count] * torch.randn(count, width).norm(dim=1, keepdim=True)
