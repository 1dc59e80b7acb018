"""Multi-scale deformable attention as weighted sums of table rows.

All levels are stacked in one table, inside a border of zeros. A point's four bilinear corners are
then one index into four shifted views of that table, and `embedding_bag` sums them without ever
holding the sampled values.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..errors import UsageError, check_choice
from .precision import no_autocast, result_dtype, widen
from .reference import dense_deformable

Shapes = Sequence[tuple[int, int]]
BORDER_BEFORE, BORDER_AFTER = 1, 2  # a clamped point's corners lie from -1 to size + 1


def deformable_attention(
    value: Tensor, shapes: Shapes, locations: Tensor, weights: Tensor, *, backend: str | None = None
) -> Tensor:
    """out_q = sum_l sum_p weights_qlp * value_l(locations_qlp), sampled bilinearly, for each head.

    Args:
        value: [B, tokens, heads, D], the levels' flattened maps one after another.
        shapes: Each level's (height, width).
        locations: [B, Nq, heads, levels, points, 2] as (x, y), where a map spans 0 to 1. Beyond
            its edge are zeros.
        weights: [B, Nq, heads, levels, points].
        backend: 'reference', or 'bags', which None picks.

    Returns:
        [B, Nq, heads, D], in autocast's type where that is on.
    """
    check_choice("backend", backend, (None, "reference", "bags"))
    if not (
        value.ndim == 4
        and value.shape[1] == sum(height * width for height, width in shapes)
        and locations.shape == (*weights.shape, 2)
        and weights.ndim == 5
        and (weights.shape[0], *weights.shape[2:4]) == (len(value), value.shape[2], len(shapes))
    ):
        raise UsageError(
            f"For levels of shapes {list(shapes)}, expected value [B, tokens, heads, D], locations"
            " [B, Nq, heads, levels, points, 2] and weights [B, Nq, heads, levels, points], not"
            f" {list(value.shape)}, {list(locations.shape)} and {list(weights.shape)}."
        )
    dtype = result_dtype(value)
    value = widen(value)  # half precision cannot place a point on a large map
    attend = dense_deformable if backend == "reference" or not weights.numel() else _sum_bags
    with no_autocast(value):
        return attend(value, shapes, locations.to(value.dtype), weights.to(value.dtype)).to(dtype)


def _sum_bags(value: Tensor, shapes: Shapes, locations: Tensor, weights: Tensor) -> Tensor:
    batch, _, heads, depth = value.shape
    border = BORDER_BEFORE + BORDER_AFTER
    line = max(width for _, width in shapes) + border
    maps = value.flatten(2).split([height * width for height, width in shapes], 1)
    framed = [
        F.pad(
            level.unflatten(1, shape),
            (0, 0, BORDER_BEFORE, line - BORDER_BEFORE - shape[1], BORDER_BEFORE, BORDER_AFTER),
        )
        for level, shape in zip(maps, shapes, strict=True)
    ]
    table = torch.cat(framed, 1).view(-1, depth)

    # Per point, not per level: broadcasting over a short last axis is slow.
    points = weights.shape[-1]
    tops = list(accumulate((height + border for height, _ in shapes), initial=0))
    heights, widths = value.new_tensor([shape for shape in shapes for _ in range(points)]).T
    index_type = torch.int32 if max(len(table), weights.numel()) < 2**31 else torch.int64
    integers: dict[str, Any] = {"dtype": index_type, "device": value.device}
    top = torch.tensor([top for top in tops[:-1] for _ in range(points)], **integers)
    top = top + torch.arange(batch, **integers).view(-1, 1, 1, 1) * tops[-1] + BORDER_BEFORE
    origin = (top * line + BORDER_BEFORE) * heads + torch.arange(heads, **integers)[:, None]

    out = _BilinearBags.apply(
        table,
        locations.flatten(3, 4),
        weights.flatten(3),
        heights.contiguous(),
        widths.contiguous(),
        origin,
        (heads, line * heads),
    )
    return out.view(batch, -1, heads, depth)


def _cell_and_fraction(location: Tensor, size: Tensor, dtype: torch.dtype) -> tuple[Tensor, ...]:
    """The cell before each point, how far on the point is, and d(fraction) / d(location)."""
    free = (location * size).sub_(0.5)
    place = torch.minimum(free.clamp(min=-1), size)
    cell = place.floor().nan_to_num_(0)  # a NaN stays in the fraction, and so in the result
    return cell.to(dtype), place - cell, free


class _BilinearBags(torch.autograd.Function):
    """Points are [B, Nq, heads, K]. `steps` lead from a table row to its right and lower one."""

    @staticmethod
    def forward(
        ctx: Any,
        table: Tensor,
        locations: Tensor,
        weights: Tensor,
        heights: Tensor,
        widths: Tensor,
        origin: Tensor,
        steps: tuple[int, int],
    ) -> Tensor:
        column, right, free_x = _cell_and_fraction(locations[..., 0], widths, origin.dtype)
        row, down, free_y = _cell_and_fraction(locations[..., 1], heights, origin.dtype)
        index = row.mul_(steps[1]).add_(column, alpha=steps[0]).add_(origin).flatten(0, 2)
        ctx.shifts = 0, steps[0], steps[1], sum(steps)
        ctx.save_for_backward(table, index, weights, right, down, free_x, free_y, heights, widths)
        out, *others = (
            F.embedding_bag(index, table.detach()[shift:], mode="sum", per_sample_weights=share)
            for shift, share in zip(ctx.shifts, _corner_shares(weights, right, down), strict=True)
        )
        for other in others:
            out += other
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        table, index, weights, right, down, free_x, free_y, heights, widths = ctx.saved_tensors
        d_out, table = d_out.contiguous(), table.detach()
        per_bag, flat = index.shape[1], index.flatten()

        # The table's gradient is the same kind of sum, once the points are grouped by their row.
        rows, order = flat.sort()
        starts = torch.searchsorted(rows, torch.arange(len(table)).to(rows))
        bags = order.div(per_bag, rounding_mode="floor")
        d_table = torch.zeros_like(table)
        for shift, share in zip(ctx.shifts, _corner_shares(weights, right, down), strict=True):
            share = share.flatten().index_select(0, order)
            summed = F.embedding_bag(bags, d_out, starts, mode="sum", per_sample_weights=share)
            d_table[shift:] += summed[: len(table) - shift]

        upper_left, upper_right, lower_left, lower_right = (
            _row_products(table[shift:], index, d_out).view_as(weights) for shift in ctx.shifts
        )
        upper, lower = upper_left.lerp(upper_right, right), lower_left.lerp(lower_right, right)
        d_x = (upper_right - upper_left).lerp_(lower_right - lower_left, down)
        # Past the far edge both corners are zeros already; before the near one, the clamp holds.
        d_x = d_x.mul_(weights).mul_(widths).masked_fill_(free_x < -1, 0)
        d_y = (lower - upper).mul_(weights).mul_(heights).masked_fill_(free_y < -1, 0)
        d_weights = upper.lerp_(lower, down)
        return d_table, torch.stack([d_x, d_y], -1), d_weights, None, None, None, None


def _corner_shares(weights: Tensor, right: Tensor, down: Tensor) -> list[Tensor]:
    """The weights [bags, K] of the upper left, upper right, lower left and lower right corners."""
    lower = weights * down
    upper = weights - lower
    upper_right, lower_right = upper * right, lower * right
    corners = upper.sub_(upper_right), upper_right, lower.sub_(lower_right), lower_right
    return [corner.flatten(0, 2) for corner in corners]


def _row_products(table: Tensor, index: Tensor, d_out: Tensor) -> Tensor:
    """table[index[i, j]] . d_out[i], which is the gradient of a bag's weights."""
    with torch.enable_grad():
        shares = d_out.new_zeros(index.shape, requires_grad=True)
        out = F.embedding_bag(index, table, mode="sum", per_sample_weights=shares)
    return torch.autograd.grad(out, shares, d_out)[0]
