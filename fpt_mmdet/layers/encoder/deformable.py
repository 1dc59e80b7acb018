"""Multi-scale deformable attention (Zhu et al., ICLR 2021) on the encoder's sequence."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ...errors import check_count
from ...ops import deformable_attention, zero_padding
from ...ops.precision import widen
from ..basic import TokenLinear
from .layout import TokenLayout
from .registries import ATTENTION_KINDS


@ATTENTION_KINDS.register_module("deformable")
class DeformableAttention(nn.Module):
    """For each head, `points` places on each level, at learned offsets from the token's own."""

    def __init__(self, channels: int, num_heads: int, num_levels: int, points: int = 4) -> None:
        super().__init__()
        check_count("attention.points", points)
        self.samples = num_heads, num_levels, points
        self.offsets = TokenLinear(channels, 2 * math.prod(self.samples))
        self.weights = TokenLinear(channels, math.prod(self.samples))
        self.value, self.output = TokenLinear(channels, channels), TokenLinear(channels, channels)

        # Each head starts by looking in a direction of its own, 1 to `points` cells away.
        angles = torch.arange(num_heads) * 2 * math.pi / num_heads
        directions = torch.stack([angles.cos(), angles.sin()], -1)
        directions = directions / directions.abs().amax(-1, keepdim=True)
        starts = directions[:, None, None] * torch.arange(1, points + 1)[:, None]
        with torch.no_grad():
            self.offsets.bias.copy_(starts.expand(*self.samples, 2).flatten())
            self.offsets.weight.zero_()
            self.weights.weight.zero_()

    def forward(self, tokens: Tensor, layout: TokenLayout) -> Tensor:
        heads, levels, points = self.samples
        value = zero_padding(self.value(tokens), layout.mask).unflatten(-1, (heads, -1))
        weights = self.weights(tokens).unflatten(-1, (heads, -1)).softmax(-1)
        offsets = widen(self.offsets(tokens)).unflatten(-1, (heads, levels * points, 2))

        grids = [torch.cartesian_prod(*layout.centres(level)) for level in range(levels)]
        own = torch.cat(grids).flip(-1).to(offsets.dtype)  # [N, 2] as (x, y)

        def per_point(values: Iterable[int]) -> Tensor:
            return torch.cat([own.new_full((points, 1), value) for value in values])

        sizes = torch.cat([per_point(shape[axis] for shape in layout.shapes) for axis in (1, 0)], 1)
        ratios = per_point(layout.ratios)
        locations = (own[:, None, None] / ratios + offsets) / sizes

        out = deformable_attention(
            value,
            layout.shapes,
            locations.unflatten(3, (levels, points)),
            weights.unflatten(3, (levels, points)),
        )
        return self.output(out.flatten(2))
