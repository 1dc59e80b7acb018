"""All levels stacked in one table, inside a border of zeros.

A point's four bilinear corners are then one row number plus four fixed steps, with no edge to test.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

import torch
from torch import Tensor

BORDER_BEFORE, BORDER = 1, 3  # a clamped point's corners lie from -1 to size + 1


class Table:
    """Has a row for each image, place and head.

    Attributes:
        steps: From a row to that of the place on its right, and to that of the place below.
        heights: For each of a query's K points, its level's height; and so with `widths`.
        origin: [B, 1, heads, K], the row of the top left place of each point's level.
    """

    def __init__(
        self, sizes: tuple[int, ...], batch: int, heads: int, points: int, device: torch.device
    ) -> None:
        self.shapes = list(zip(sizes[::2], sizes[1::2], strict=True))
        line = max(sizes[1::2]) + BORDER
        *tops, lines = accumulate((height + BORDER for height in sizes[::2]), initial=0)
        self.tops = [top + BORDER_BEFORE for top in tops]
        self.layout, self.steps = (batch, lines, line, heads, -1), (heads, line * heads)
        self.rows = batch * lines * line * heads

        def per_point(values: Sequence[int]) -> Tensor:
            # Filled on the device: a copy would make the host wait. And not per level, since
            # broadcasting over a short last axis is slow.
            return torch.cat([torch.full((points,), value, device=device) for value in values])

        self.heights, self.widths = per_point(sizes[::2]).float(), per_point(sizes[1::2]).float()
        top = per_point(self.tops) + torch.arange(batch, device=device).view(-1, 1, 1, 1) * lines
        origin = (top * line + BORDER_BEFORE) * heads + torch.arange(heads, device=device)[:, None]
        self.origin = origin.int() if self.rows < 2**31 else origin

    def _maps(self, table: Tensor) -> list[Tensor]:
        canvas = table.view(self.layout)[:, :, BORDER_BEFORE:]
        return [
            canvas[:, top : top + h, :w] for top, (h, w) in zip(self.tops, self.shapes, strict=True)
        ]

    def fill(self, value: Tensor) -> Tensor:
        """[B, tokens, heads, D] -> [rows, D]"""
        table = value.new_zeros(self.rows, value.shape[3])
        levels = value.split([height * width for height, width in self.shapes], 1)
        for place, level in zip(self._maps(table), levels, strict=True):
            place.copy_(level.view_as(place))
        return table

    def read(self, table: Tensor) -> Tensor:
        """The reverse of `fill`."""
        return torch.cat([level.flatten(1, 2) for level in self._maps(table)], 1)


_cached_table = lru_cache(maxsize=16)(Table)


def table_of(weights: Tensor, sizes: Sequence[int]) -> Table:
    """`sizes` is each level's height and then its width."""
    batch, _, heads, _, points = weights.shape
    return _cached_table(tuple(sizes), batch, heads, points, weights.device)
