"""A Transformer encoder over all pyramid levels, as a drop-in for FPN."""

from collections.abc import Sequence
from typing import Any

from mmcv.cnn import ConvModule
from mmdet.registry import MODELS
from torch import Tensor, nn

from ..errors import check_choice, check_count
from .fpn_compatible import FPNCompatibleNeck, option_names
from .pyramid_encoder import PyramidEncoder


@MODELS.register_module()
class FPTEncoder(FPNCompatibleNeck):
    """Lateral convolutions, then a `PyramidEncoder`, then FPN's extra levels.

    It takes every argument of FPN, and the options of `PyramidEncoder`.

    Args:
        channels: The encoder's width, if it is not `out_channels`.
        fpn_levels: This many of the finest levels stay out of the sequence. They are made from the
            encoder's result by FPN's top-down step, which costs far less.
    """

    def __init__(
        self, *args: Any, channels: int | None = None, fpn_levels: int = 0, **options: Any
    ) -> None:
        own = [n for n in option_names(PyramidEncoder) if n not in ("num_levels", "channels")]
        super().__init__(args, options, ["channels", "fpn_levels", *own])
        channels = self.out_channels if channels is None else channels
        check_count("channels", channels)
        check_choice("fpn_levels", fpn_levels, range(self.num_levels))
        self.fpn_levels, self.widen = fpn_levels, nn.ModuleDict()
        self.remove_output_convs(first=fpn_levels)
        if channels != self.out_channels:
            for level in range(fpn_levels, self.num_levels):
                width = self.in_channels[self.start_level + level]
                self.lateral_convs[level] = ConvModule(width, channels, 1, act_cfg=None)
                self.widen[str(level)] = nn.Conv2d(channels, self.out_channels, 1)
        self.encoder = PyramidEncoder(
            self.num_levels - fpn_levels,
            channels,
            **{name: value for name, value in options.items() if name in own},
        )

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        inputs, first = self.backbone_levels(inputs), self.fpn_levels
        laterals = self.laterals(inputs)
        encoded, last_lateral = self.encoder(laterals[first:]), laterals[-1]
        if self.widen:
            encoded = [conv(x) for conv, x in zip(self.widen.values(), encoded, strict=True)]
            last_lateral = encoded[-1]  # the lateral itself has the encoder's width
        finest = self.top_down([*laterals[:first], encoded[0]])[:first]
        outs = [*(self.fpn_convs[level](x) for level, x in enumerate(finest)), *encoded]
        return self.with_extra_levels(outs, inputs[-1], last_lateral)
