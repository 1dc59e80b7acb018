"""BiFPN and ASFF, which MMDetection lacks, as drop-ins for FPN to compare FPT with."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn

from ..errors import check_choice, check_count
from ..layers.basic import NORMS, MaskedNorm, to_nchw, to_nhwc
from .fpn_compatible import FPNCompatibleNeck


class _Normed(nn.Module):
    """Convolutions, then one of `NORMS`."""

    def __init__(self, norm: str | None, *convs: nn.Conv2d) -> None:
        super().__init__()
        self.convs, self.norm = nn.Sequential(*convs), MaskedNorm(norm, convs[-1].out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return to_nchw(self.norm(to_nhwc(self.convs(x)), None))


def _upsampled(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, size=like.shape[2:], mode="nearest")


def _halved(x: Tensor) -> Tensor:
    return F.max_pool2d(x, 3, stride=2, padding=1)


class _WeightedNode(nn.Module):
    """conv(swish(sum_i w_i x_i / (sum_i w_i + 1e-4))) with w >= 0, and a separable conv."""

    def __init__(self, inputs: int, channels: int, norm: str | None) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(inputs))
        self.conv = _Normed(
            norm,
            nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False),
            nn.Conv2d(channels, channels, 1, bias=norm is None),
        )

    def forward(self, *inputs: Tensor) -> Tensor:
        weights = self.weights.relu()
        shares = weights / (weights.sum() + 1e-4)
        return self.conv(F.silu(reduce(torch.add, map(torch.mul, shares, inputs))))


class _BidirectionalLayer(nn.Module):
    def __init__(self, levels: int, channels: int, norm: str | None) -> None:
        super().__init__()
        self.down = nn.ModuleList(_WeightedNode(2, channels, norm) for _ in range(levels - 1))
        self.up = nn.ModuleList(
            _WeightedNode(2 if level == levels - 1 else 3, channels, norm)
            for level in range(1, levels)
        )

    def forward(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        middle = list(inputs)
        for i in reversed(range(len(self.down))):
            middle[i] = self.down[i](inputs[i], _upsampled(middle[i + 1], inputs[i]))
        outs = middle[:1]
        for i, node in enumerate(self.up, 1):
            own = (inputs[i],) if i == len(self.up) else (inputs[i], middle[i])
            outs.append(node(*own, _halved(outs[-1])))
        return outs


@MODELS.register_module()
class BiFPN(FPNCompatibleNeck):
    """EfficientDet's neck (Tan et al., CVPR 2020), on FPN's laterals and extra levels.

    Args:
        num_layers: How many times the top-down and bottom-up paths repeat.
        norm: After each node's convolution: 'SyncBN', 'BN', 'GN', 'LN' or None.
    """

    def __init__(
        self, *args: Any, num_layers: int = 3, norm: str | None = "SyncBN", **options: Any
    ) -> None:
        super().__init__(args, options, ["num_layers", "norm"])
        check_count("num_layers", num_layers)
        check_choice("norm", norm, NORMS)
        self.remove_output_convs()
        self.layers = nn.Sequential(
            *(
                _BidirectionalLayer(self.num_outs, self.out_channels, norm)
                for _ in range(num_layers)
            )
        )

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        inputs = self.backbone_levels(inputs)
        laterals = self.laterals(inputs)
        levels = self.with_extra_levels(laterals, inputs[-1], laterals[-1])
        return tuple(level.contiguous() for level in self.layers(levels))


class _SpatialFusion(nn.Module):
    """conv(sum_l a_l x_l) with all levels resized to one, and a softmax `a` at each place."""

    SCORE_CHANNELS = 16

    def __init__(self, level: int, levels: int, channels: int, norm: str | None) -> None:
        super().__init__()

        def conv(out_channels: int, size: int, stride: int = 1) -> nn.Module:
            layer = nn.Conv2d(channels, out_channels, size, stride, size // 2, bias=norm is None)
            return nn.Sequential(_Normed(norm, layer), nn.LeakyReLU(0.1))

        self.level = level
        self.downsample = nn.ModuleList(conv(channels, 3, 2) for _ in range(level))
        self.describe = nn.ModuleList(conv(self.SCORE_CHANNELS, 1) for _ in range(levels))
        self.score = nn.Conv2d(self.SCORE_CHANNELS * levels, levels, 1)
        self.merge = conv(channels, 3)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        resized = []
        for source, x in enumerate(levels):
            for _ in range(self.level - source - 1):
                x = _halved(x)
            if source < self.level:
                x = self.downsample[source](x)
            resized.append(x if source <= self.level else _upsampled(x, levels[self.level]))
        described = [describe(x) for describe, x in zip(self.describe, resized, strict=True)]
        shares = self.score(torch.cat(described, 1)).softmax(1)
        return self.merge(sum(shares[:, i, None] * x for i, x in enumerate(resized))).contiguous()


@MODELS.register_module()
class ASFF(FPNCompatibleNeck):
    """FPN, then adaptively spatial feature fusion (Liu et al., 2019) of the backbone's levels.

    Args:
        norm: After the fusion's convolutions: 'SyncBN', 'BN', 'GN', 'LN' or None.
    """

    def __init__(self, *args: Any, norm: str | None = "SyncBN", **options: Any) -> None:
        super().__init__(args, options, ["norm"])
        check_choice("norm", norm, NORMS)
        self.fusions = nn.ModuleList(
            _SpatialFusion(level, self.num_levels, self.out_channels, norm)
            for level in range(self.num_levels)
        )

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return self.pyramid_then(lambda levels: [fuse(levels) for fuse in self.fusions], inputs)
