"""One level's transformers, and the convolution that joins their results."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..ops import zero_padding
from ..ops.projection import add_projection
from .basic import DropBlock, MaskedConv, MaskedNorm, to_nchw
from .options import DropBlockOptions

FUSIONS = ("residual", "concat")


class LevelFusion(nn.Module):
    """Concatenate a level with what its transformers return, and reduce that by a convolution.

    Args:
        level: The index of the query level.
        transformers: By the index of the level that each takes its keys and values from.
        channels: The width of the transformers' results.
        fusion: 'residual' is a 1x1 convolution that starts at zero, 'concat' a 3x3 one.
        start_gain: With 'residual', what the weights of the transformers' norms start at.
    """

    def __init__(
        self,
        level: int,
        transformers: dict[int, nn.Module],
        channels: int,
        out_channels: int,
        fusion: str,
        norm: str | None,
        drop_block: DropBlockOptions | None,
        start_gain: float,
    ) -> None:
        super().__init__()
        self.level, self.residual = level, fusion == "residual"
        self.start_gain = start_gain
        self.sources = sorted(transformers)
        self.transformers = nn.ModuleDict({self._name(s): transformers[s] for s in self.sources})
        self.norms = nn.ModuleDict({name: MaskedNorm(norm, channels) for name in self.transformers})
        self.drop = DropBlock(**vars(drop_block)) if drop_block else nn.Identity()
        self.fuse = MaskedConv(
            (1 + len(transformers)) * channels, out_channels, 1 if self.residual else 3, bias=True
        )
        self.init_weights()

    def _name(self, source: int) -> str:
        if source == self.level:
            return "st"
        return f"{'gt' if source > self.level else 'rt'}_from_{source}"

    def init_weights(self) -> None:
        if self.residual:
            for parameter in self.fuse.parameters():
                nn.init.zeros_(parameter)
            for name, parameter in self.norms.named_parameters():
                if name.endswith("weight"):
                    nn.init.constant_(parameter, self.start_gain)

    def forward(
        self, level: Tensor, levels: Sequence[Tensor], masks: Sequence[Tensor | None]
    ) -> Tensor:
        """`level` is [B, C, H, W], and so is the result, in the memory layout that heads rely on.

        `levels` are all the maps as the transformers take them.
        """
        query, mask = levels[self.level], masks[self.level]
        results = []
        for source in self.sources:
            name = self._name(source)
            result = self.transformers[name](query, levels[source], mask, masks[source])
            results.append(self.drop(self.norms[name](result, mask)))
        if self.residual:  # padding cannot spread through a 1x1 convolution
            assert self.fuse.bias is not None
            return add_projection(level, [query, *results], self.fuse.weight, self.fuse.bias)
        fused = zero_padding(self.fuse(torch.cat([query, *results], -1), mask), mask)
        return torch.empty_like(level).copy_(to_nchw(fused))
