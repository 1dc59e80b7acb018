"""Deformable attention on `embedding_bag`, which sums weighted rows without ever holding them."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..precision import widen
from .deformable_table import Table, table_of


class _Points:
    """Where the points [B, Nq, heads, K] lie in the table. A bag is one query on one head."""

    def __init__(self, table: Table, locations: Tensor, weights: Tensor) -> None:
        locations, self.weights = locations.flatten(3, 4), weights.flatten(3)
        column, self.right, self.x = self._split(locations[..., 0], table.widths)
        row, self.down, self.y = self._split(locations[..., 1], table.heights)
        (across, below), kind = table.steps, table.origin.dtype
        index = row.to(kind).mul_(below).add_(column.to(kind), alpha=across).add_(table.origin)
        self.index, self.shifts = index.flatten(0, 2), (0, across, below, across + below)

    @staticmethod
    def _split(location: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The cell before each point, how far on the point is, and its place before clamping."""
        free = (location * size).sub_(0.5)
        place = torch.minimum(free.clamp(min=-1), size)
        cell = place.floor().nan_to_num_(0)  # a NaN stays in the fraction, and so in the result
        return cell, place.sub_(cell), free

    def corners(self) -> list[tuple[int, Tensor]]:
        """Each corner's step in the table, and its weights [bags, K]."""
        lower = self.weights * self.down
        upper = self.weights - lower
        upper_right, lower_right = upper * self.right, lower * self.right
        shares = upper.sub_(upper_right), upper_right, lower.sub_(lower_right), lower_right
        return [(shift, x.flatten(0, 2)) for shift, x in zip(self.shifts, shares, strict=True)]


def forward(value: Tensor, locations: Tensor, weights: Tensor, sizes: Sequence[int]) -> Tensor:
    table = table_of(weights, sizes)
    rows, points = table.fill(widen(value)), _Points(table, locations, weights)
    out, *others = (
        F.embedding_bag(points.index, rows[shift:], mode="sum", per_sample_weights=share)
        for shift, share in points.corners()
    )
    for other in others:
        out += other
    return out.view(*weights.shape[:3], -1)


def backward(
    d_out: Tensor, value: Tensor, locations: Tensor, weights: Tensor, sizes: Sequence[int]
) -> list[Tensor]:
    table = table_of(weights, sizes)
    rows, points = table.fill(widen(value)), _Points(table, locations, weights)
    d_out, index = widen(d_out).flatten(0, 2), points.index.flatten()

    def count(*limits: int) -> Tensor:
        return torch.arange(*limits, dtype=index.dtype, device=index.device)

    # The table's gradient is the same kind of sum, once the points are grouped by their row.
    bag = count(len(d_out))[:, None].repeat(1, points.index.shape[1]).flatten()
    sorted_rows, order = index.sort()
    starts = torch.searchsorted(sorted_rows, count(table.rows)).to(index.dtype)
    sorted_bags, d_rows = bag.index_select(0, order), torch.zeros_like(rows)
    for shift, share in points.corners():
        share = share.flatten().index_select(0, order)
        summed = F.embedding_bag(sorted_bags, d_out, starts, mode="sum", per_sample_weights=share)
        d_rows[shift:] += summed[: table.rows - shift]

    # Each corner's row times its bag's gradient. Autograd, the public way to this, is off here.
    products = torch.ops.aten._embedding_bag_per_sample_weights_backward
    bag_starts = count(0, len(index), points.index.shape[1])
    upper_left, upper_right, lower_left, lower_right = (
        products(d_out, rows[shift:], index, bag_starts, bag, 0).view_as(points.weights)
        for shift in points.shifts
    )
    upper = upper_left.lerp(upper_right, points.right)
    lower = lower_left.lerp(lower_right, points.right)
    d_x = (upper_right - upper_left).lerp_(lower_right - lower_left, points.down)
    # Past the far edge both corners are zeros already; before the near one, the clamp holds.
    d_x = d_x.mul_(points.weights).mul_(table.widths).masked_fill_(points.x < -1, 0)
    d_y = (lower - upper).mul_(points.weights).mul_(table.heights).masked_fill_(points.y < -1, 0)
    d_locations = torch.stack([d_x, d_y], -1).view_as(locations)
    return [table.read(d_rows), d_locations, upper.lerp_(lower, points.down).view_as(weights)]
