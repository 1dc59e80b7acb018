"""Where each token of the encoder's sequence lies in the pyramid."""

from collections.abc import Sequence

import torch
from torch import Tensor


class TokenLayout:
    """The sequence is the levels' maps, finest first, each row by row.

    Attributes:
        shapes: Each level's (height, width).
        ratios: Each level's stride over the finest level's.
        masks: Each level's [B, H, W] mask, True at real tokens; or None if all are real.
        mask: The same for the whole sequence, [B, N].
    """

    def __init__(
        self, maps: Sequence[Tensor], ratios: Sequence[int], masks: Sequence[Tensor | None]
    ) -> None:
        self.shapes = [(level.shape[1], level.shape[2]) for level in maps]
        self.ratios, self.masks, self.device = ratios, masks, maps[0].device
        self.mask: Tensor | None = None
        if any(mask is not None for mask in masks):
            whole = [torch.ones_like(level[..., 0], dtype=torch.bool) for level in maps]
            self.mask = self.join(
                [w if m is None else m for w, m in zip(whole, masks, strict=True)]
            )

    @staticmethod
    def join(maps: Sequence[Tensor]) -> Tensor:
        """[B, H, W, ...] for each level -> [B, N, ...]"""
        return torch.cat([level.flatten(1, 2) for level in maps], 1)

    def split(self, tokens: Tensor) -> list[Tensor]:
        """[B, N, ...] -> [B, H, W, ...] for each level"""
        levels = tokens.split([height * width for height, width in self.shapes], 1)
        return [level.unflatten(1, shape) for level, shape in zip(levels, self.shapes, strict=True)]

    def centres(self, level: int) -> tuple[Tensor, Tensor]:
        """The y of each row and the x of each column of a level, in cells of the finest level."""
        y, x = (torch.arange(size, device=self.device) + 0.5 for size in self.shapes[level])
        return y * self.ratios[level], x * self.ratios[level]
