"""Deformable attention in Triton. A program takes some bags: each is one query on one head."""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .deformable_table import Table, table_of
from .triton_launch import add_rows, launch, load_rows, require, store_rows
from .triton_limits import MAX_WIDTH, block

VALUES_IN_A_PROGRAM = 1024


@triton.jit
def _split(location, size):
    """The cell before each point, how far on the point is, and that fraction's slope."""
    free = location * size - 0.5
    place = tl.where(free < -1, -1.0, tl.where(free > size, size, free))
    cell = tl.where(place == place, tl.floor(place), 0.0)  # a NaN stays in the fraction
    return cell.to(tl.int32), place - cell, tl.where(free < -1, 0.0, size)


@triton.jit
def _bags(
    ROWS, LOCATIONS, WEIGHTS, HEIGHTS, WIDTHS, ORIGIN, OUT, D_ROWS, D_LOCATIONS, D_WEIGHTS,
    bag_count, bags_in_an_image, below,
    BACKWARD: tl.constexpr, HEADS: tl.constexpr, POINTS: tl.constexpr, WIDTH: tl.constexpr,
    D: tl.constexpr, M: tl.constexpr,
):  # fmt: skip
    """OUT is written; or in BACKWARD it holds the output's gradient."""
    bags = tl.program_id(0).to(tl.int64) * M + tl.arange(0, M)
    real = bags < bag_count
    origins = ORIGIN + (bags // bags_in_an_image * HEADS + bags % HEADS) * POINTS
    out = tl.zeros((M, D), tl.float32)
    if BACKWARD:
        d_out = load_rows(OUT, bags, real, WIDTH, D).to(tl.float32)

    for point in range(POINTS):
        own = bags * POINTS + point
        weight = tl.load(WEIGHTS + own, real, other=0.0)
        x = tl.load(LOCATIONS + 2 * own, real, other=0.0)
        y = tl.load(LOCATIONS + 2 * own + 1, real, other=0.0)
        column, right, slope_x = _split(x, tl.load(WIDTHS + point))
        row, down, slope_y = _split(y, tl.load(HEIGHTS + point))
        first = tl.load(origins + point, real, other=0) + row * below + column * HEADS
        d_weight, d_x, d_y = (
            tl.zeros((M,), tl.float32),
            tl.zeros((M,), tl.float32),
            tl.zeros((M,), tl.float32),
        )
        for i in tl.static_range(2):
            for j in tl.static_range(2):
                share_y, share_x = (1 - i) + (2 * i - 1) * down, (1 - j) + (2 * j - 1) * right
                rows, share = first + i * below + j * HEADS, (weight * share_y * share_x)[:, None]
                corner = load_rows(ROWS, rows, real, WIDTH, D).to(tl.float32)
                if BACKWARD:
                    add_rows(D_ROWS, rows, real, WIDTH, share * d_out)
                    product = tl.sum(corner * d_out, 1)
                    d_weight += product * share_y * share_x
                    d_x += product * share_y * (2 * j - 1)
                    d_y += product * share_x * (2 * i - 1)
                else:
                    out += share * corner
        if BACKWARD:
            tl.store(D_WEIGHTS + own, d_weight, real)
            tl.store(D_LOCATIONS + 2 * own, d_x * weight * slope_x, real)
            tl.store(D_LOCATIONS + 2 * own + 1, d_y * weight * slope_y, real)
    if not BACKWARD:
        store_rows(OUT, bags, real, WIDTH, out)


def _run(
    table: Table, value: Tensor, locations: Tensor, weights: Tensor, results: list[Any]
) -> None:
    (batch, queries, heads, levels, points), width = weights.shape, value.shape[3]
    require(value, width <= MAX_WIDTH, f"heads of up to {MAX_WIDTH} channels")
    padded = block(width, 1)
    bags = VALUES_IN_A_PROGRAM // padded
    tensors = (
        table.fill(value),
        locations,
        weights,
        table.heights,
        table.widths,
        table.origin,
        *results,
    )
    counts = batch * queries * heads, queries * heads, table.steps[1]
    constants = {"HEADS": heads, "POINTS": levels * points, "WIDTH": width, "D": padded, "M": bags}
    grid = (triton.cdiv(counts[0], bags),)
    launch(_bags, grid, *tensors, *counts, BACKWARD=results[1] is not None, **constants)


def forward(value: Tensor, locations: Tensor, weights: Tensor, sizes: Sequence[int]) -> Tensor:
    out = value.new_empty(*weights.shape[:3], value.shape[3])
    _run(table_of(weights, sizes), value, locations, weights, [out, None, None, None])
    return out


def backward(
    d_out: Tensor, value: Tensor, locations: Tensor, weights: Tensor, sizes: Sequence[int]
) -> list[Tensor]:
    table = table_of(weights, sizes)
    d_rows = weights.new_zeros(table.rows, value.shape[3])
    d_points = [torch.empty_like(locations), torch.empty_like(weights)]
    _run(table, value, locations, weights, [d_out, d_rows, *d_points])
    return [table.read(d_rows), *d_points]
