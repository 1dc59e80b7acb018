"""The Feature Pyramid Transformer (Zhang et al., ECCV 2020) as a drop-in for FPN."""

from collections.abc import Sequence
from typing import Any

from mmdet.registry import MODELS
from torch import Tensor

from ..errors import check_choice
from .fpn_compatible import FPNCompatibleNeck, option_names
from .pyramid_transformer import PyramidTransformer


@MODELS.register_module()
class FPT(FPNCompatibleNeck):
    """A pyramid, then a `PyramidTransformer` on the backbone's levels, then FPN's extra levels.

    It takes every argument of FPN and of `PyramidTransformer`. With the defaults it starts as
    exactly FPN, and loads an FPN checkpoint.

    Args:
        pyramid: What the transformers are given: 'fpn', or 'lateral' for the 1x1 convolutions
            alone, as in the paper.
    """

    def __init__(self, *args: Any, pyramid: str = "fpn", **options: Any) -> None:
        own = [name for name in option_names(PyramidTransformer) if name != "in_channels"]
        super().__init__(args, options, ["pyramid", *own])
        check_choice("pyramid", pyramid, ("fpn", "lateral"))
        self.pyramid = pyramid
        if pyramid == "lateral":
            self.remove_output_convs()
        self.transformer = PyramidTransformer(
            [self.out_channels] * self.num_levels,
            **{name: value for name, value in options.items() if name in own},
        )

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return self.pyramid_then(self.transformer, inputs, top_down=self.pyramid == "fpn")
