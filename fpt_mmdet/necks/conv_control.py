"""A control for ablations: FPT's parameters, spent on plain convolutions."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from ..layers.basic import MaskedConv, MaskedNorm, to_nchw, to_nhwc
from .fpn_compatible import FPNCompatibleNeck
from .pyramid_transformer import PyramidTransformer


def _size(*modules: nn.Module) -> int:
    return sum(parameter.numel() for module in modules for parameter in module.parameters())


class _Bottleneck(nn.Module):
    """Narrow, two 3x3 convolutions, and a projection that starts at zero, as FPT's does."""

    def __init__(self, width: int, channels: int, parameters: int) -> None:
        super().__init__()
        self.narrow, self.fuse = MaskedConv(width, channels), MaskedConv(channels, width, bias=True)
        self.narrow_norm, self.norm = MaskedNorm("LN", channels), MaskedNorm("LN", channels)
        hidden = max(1, round((parameters - _size(self)) / (2 * 9 * channels)))
        self.convs = nn.Sequential(
            MaskedConv(channels, hidden, 3), nn.ReLU(), MaskedConv(hidden, channels, 3)
        )
        self.init_weights()

    def init_weights(self) -> None:
        for parameter in self.fuse.parameters():
            nn.init.zeros_(parameter)

    def forward(self, level: Tensor) -> Tensor:
        x = self.narrow_norm(self.narrow(to_nhwc(level)), None)
        return level + to_nchw(self.fuse(self.norm(self.convs(x), None)))


@MODELS.register_module()
class ConvControl(FPNCompatibleNeck):
    """FPN, then on each level as many parameters in convolutions as the default FPT has there.

    Args:
        channels: That of the FPT to match.
    """

    def __init__(self, *args: Any, channels: int = 64, **options: Any) -> None:
        super().__init__(args, options, ["channels"])
        with torch.device("meta"):
            fpt = PyramidTransformer([self.out_channels] * self.num_levels, channels=channels)
        parts = fpt.levels, fpt.narrow, fpt.narrow_norms
        self.blocks = nn.ModuleList(
            _Bottleneck(self.out_channels, channels, _size(*(part[level] for part in parts)))
            for level in fpt.levels
        )

    def init_weights(self) -> None:
        super().init_weights()
        for block in self.modules():
            if isinstance(block, _Bottleneck):
                block.init_weights()

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return self.pyramid_then(
            lambda levels: [block(x) for block, x in zip(self.blocks, levels, strict=True)], inputs
        )
