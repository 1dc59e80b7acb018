"""Position encodings. Each takes a level's [B, H, W, C] map, and adds positions to it."""

import torch
from torch import Tensor, nn

from ...errors import UsageError, check_count, check_positive
from ...ops.masking import real_size
from ..basic import MaskedConv
from .layout import TokenLayout
from .registries import POSITION_ENCODINGS


@POSITION_ENCODINGS.register_module("none")
class NoPosition(nn.Module):
    def __init__(self) -> None:
        super().__init__()

    def forward(self, x: Tensor, level: int, layout: TokenLayout) -> Tensor:
        return x


@POSITION_ENCODINGS.register_module("sine")
class SinePosition(nn.Module):
    """The sines and then the cosines of y, then those of x, in cells of the finest level."""

    def __init__(self, channels: int, temperature: float = 10000) -> None:
        super().__init__()
        if channels % 4:
            raise UsageError(f"Sine positions need channels to be a multiple of 4, not {channels}.")
        check_positive("position.temperature", temperature)
        self.count, self.temperature = channels // 4, temperature

    def forward(self, x: Tensor, level: int, layout: TokenLayout) -> Tensor:
        frequencies = self.temperature ** (-torch.arange(self.count, device=x.device) / self.count)
        angles = (centres[:, None] * frequencies for centres in layout.centres(level))
        rows, columns = (torch.cat([angle.sin(), angle.cos()], -1) for angle in angles)
        return x + torch.cat(torch.broadcast_tensors(rows[:, None], columns[None]), -1).to(x.dtype)


@POSITION_ENCODINGS.register_module("learned")
class LearnedPosition(nn.Module):
    """A `size` x `size` table, stretched bilinearly over each image without its padding."""

    def __init__(self, channels: int, size: int = 32) -> None:
        super().__init__()
        check_count("position.size", size)
        self.table = nn.Parameter(
            nn.init.trunc_normal_(torch.empty(size, size, channels), std=0.02)
        )

    def forward(self, x: Tensor, level: int, layout: TokenLayout) -> Tensor:
        extents = real_size(layout.masks[0], layout.shapes[0], x.device)
        rows, columns = map(self._interpolation, layout.centres(level), extents)
        by_row = torch.einsum("byi,ijc->byjc", rows, self.table)
        return x + torch.einsum("bxj,byjc->byxc", columns, by_row).to(x.dtype)

    def _interpolation(self, centres: Tensor, extent: Tensor) -> Tensor:
        """The weight [B, places, size] of each of the table's entries along one axis."""
        size = len(self.table)
        places = (centres * size / extent[:, None] - 0.5).clamp(0, size - 1)
        distances = (places[..., None] - torch.arange(size, device=places.device)).abs()
        return (1 - distances).clamp(min=0).to(self.table.dtype)


@POSITION_ENCODINGS.register_module("conditional")
class ConditionalPosition(nn.Module):
    """CPVT's: a zero-padded depthwise convolution of the tokens, the same on every level."""

    def __init__(self, channels: int, kernel_size: int = 3) -> None:
        super().__init__()
        check_count("position.kernel_size", kernel_size, odd=True)
        self.conv = MaskedConv(channels, channels, kernel_size, groups=channels, bias=True)

    def forward(self, x: Tensor, level: int, layout: TokenLayout) -> Tensor:
        return x + self.conv(x, layout.masks[level])
