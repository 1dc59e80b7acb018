"""Multi-scale deformable attention: the front end that picks a backend."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..errors import UsageError, check_choice
from .kernels.registration import define_operator
from .kernels.triton_limits import MAX_WIDTH, wants_triton
from .portable import is_exporting, portable_deformable
from .precision import no_autocast, result_dtype
from .reference import dense_deformable, is_tiny

Shapes = Sequence[tuple[int, int]]
BACKENDS = ("reference", "bags", "triton")

_operator = define_operator(
    "deformable",
    ("value", "locations", "weights"),
    "SymInt[] sizes",
    lambda value, locations, weights: (*weights[:3], value[3]),
    lambda value, locations, weights, sizes: 4 * math.prod(weights) * value[3],
)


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
        backend: 'reference' (dense), 'bags' or 'triton'. None picks.

    Returns:
        [B, Nq, heads, D], in autocast's type where that is on.
    """
    check_choice("backend", backend, (None, *BACKENDS))
    if not (
        value.ndim == 4
        and value.shape[1] == sum(height * width for height, width in shapes)
        and locations.shape == (*weights.shape, 2)
        and weights.ndim == 5
        and (weights.shape[0], *weights.shape[2:4]) == (value.shape[0], value.shape[2], len(shapes))
    ):
        raise UsageError(
            f"For levels of shapes {list(shapes)}, expected value [B, tokens, heads, D], locations"
            " [B, Nq, heads, levels, points, 2] and weights [B, Nq, heads, levels, points], not"
            f" {list(value.shape)}, {list(locations.shape)} and {list(weights.shape)}."
        )
    if is_exporting():
        return portable_deformable(value, shapes, locations, weights)
    dtype = result_dtype(value)
    if backend is None and wants_triton(value, dtype) and value.shape[3] <= MAX_WIDTH:
        backend = "triton"
    elif backend is None:
        backend = "reference" if is_tiny(weights.numel() * value.shape[1]) else "bags"
    # Half precision cannot place a point on a large map.
    wide = torch.promote_types(dtype, torch.float32)
    value, locations, weights = value.to(dtype), locations.to(wide), weights.to(wide)
    with no_autocast(value):
        if backend == "reference" or weights.numel() == 0:
            return dense_deformable(value.to(wide), shapes, locations, weights).to(dtype)
        sizes = [side for shape in shapes for side in shape]
        return _operator(value, locations, weights, sizes, backend)
