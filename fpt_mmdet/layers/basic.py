"""Convolution, normalisation and DropBlock on [B, H, W, C] maps that may hold padding."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.dist import get_world_size
from torch import Tensor, nn
from torchvision.ops import drop_block2d

from ..ops import masked_mean, zero_padding
from ..ops.matmul import prefers_onednn
from ..ops.precision import widen

NORMS = ("LN", "GN", "BN", "SyncBN", None)


def to_nchw(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


def to_nhwc(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def _xavier(layer: Any) -> None:
    nn.init.xavier_uniform_(layer.weight)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)


class MaskedConv(nn.Conv2d):
    """A convolution to which padding looks like the map's edge."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 1,
        *,
        stride: int = 1,
        groups: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, kernel_size // 2, 1, groups, bias
        )

    reset_parameters = _xavier

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return to_nhwc(super().forward(to_nchw(zero_padding(x, mask))))


class TokenLinear(nn.Linear):
    """A linear layer on [B, N, C] tokens."""

    reset_parameters = _xavier

    def forward(self, x: Tensor) -> Tensor:
        if not prefers_onednn(x, self.out_features):
            return super().forward(x)
        # As a 1x1 convolution it runs on oneDNN, backward too.
        return to_nhwc(F.conv2d(to_nchw(x[:, None]), self.weight[..., None, None], self.bias))[:, 0]


class MaskedNorm(nn.Module):
    """One of `NORMS`. Padding reaches only BatchNorm's statistics, and only in training."""

    def __init__(self, kind: str | None, channels: int) -> None:
        super().__init__()
        self.kind = kind
        self.norm: nn.Module
        if kind == "GN":
            # At least two channels to a group, so that a 1x1 map keeps its signal.
            self.norm = nn.GroupNorm(
                math.gcd(32, channels // 2 if channels % 2 == 0 else 1), channels
            )
        else:
            types = {"LN": nn.LayerNorm, "BN": nn.BatchNorm2d, "SyncBN": nn.SyncBatchNorm}
            self.norm = nn.Identity() if kind is None else types[kind](channels)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        norm = self.norm
        if self.kind in ("LN", None):
            return norm(x)
        if isinstance(norm, nn.GroupNorm):
            return to_nhwc(norm(to_nchw(x))) if mask is None else _masked_group_norm(norm, x, mask)
        assert isinstance(norm, nn.modules.batchnorm._BatchNorm)
        shared = isinstance(norm, nn.SyncBatchNorm) and get_world_size() > 1
        # One value has no statistics of its own. (`Size.numel` would fix the size of an export.)
        if self.training and math.prod(x.shape[:3]) == 1 and not shared:
            statistics = norm.running_mean, norm.running_var
            return to_nhwc(
                F.batch_norm(to_nchw(x), *statistics, norm.weight, norm.bias, eps=norm.eps)
            )
        return to_nhwc(norm(to_nchw(x)))


def _masked_group_norm(norm: nn.GroupNorm, x: Tensor, mask: Tensor) -> Tensor:
    def group_mean(values: Tensor) -> Tensor:
        groups = masked_mean(values, mask).unflatten(1, (norm.num_groups, -1))
        return groups.mean(2, keepdim=True).expand_as(groups).flatten(1)[:, None, None]

    wide = widen(x)
    centred = zero_padding(wide - group_mean(wide), mask)
    gain = torch.rsqrt(group_mean(centred.square()) + norm.eps) * norm.weight
    return torch.addcmul(norm.bias, centred, gain).to(x.dtype)


class DropBlock(nn.Module):
    """torchvision's DropBlock, with the block shrunk to fit a small map."""

    def __init__(self, block_size: int, keep_prob: float) -> None:
        super().__init__()
        self.block_size, self.keep_prob = block_size, keep_prob

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        gains = _drop_block_gains(to_nchw(x.detach()), 1 - self.keep_prob, self.block_size)
        return (x * to_nhwc(gains)).to(x.dtype)


# An operator, since compiling torchvision's function would fix the map's size.
_NAME = "fpt_mmdet::drop_block_gains"
_SCHEMA = "(Tensor like, float p, int block_size) -> Tensor"
torch.library.define(_NAME, _SCHEMA, tags=[torch.Tag.nondeterministic_seeded])
torch.library.register_fake(_NAME, lambda like, *_: like.new_empty(like.shape, dtype=torch.float32))
_drop_block_gains = torch.ops.fpt_mmdet.drop_block_gains


@torch.library.impl(_NAME, "default")
def _draw_gains(like: Tensor, p: float, block_size: int) -> Tensor:
    block_size = min(block_size, *like.shape[2:])
    block_size -= 1 - block_size % 2  # torchvision takes odd sizes only
    # It counts the kept places in its input's type, which overflows fp16.
    return drop_block2d(like.new_ones(like.shape, dtype=torch.float32), p, block_size).contiguous()
