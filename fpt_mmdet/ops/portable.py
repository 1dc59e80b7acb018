"""Local and deformable attention in operations that ONNX has, in memory linear in the tokens."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor

from .kernels.local_tiling import Tiling
from .similarity import split_parts


class _State(threading.local):
    exporting = False


_state = _State()


def is_exporting() -> bool:
    return _state.exporting


@contextmanager
def portable_ops() -> Iterator[None]:
    """Within this, the attention ops use only what ONNX has."""
    _state.exporting = True
    try:
        yield
    finally:
        _state.exporting = False


def portable_local(
    q: Tensor, k: Tensor, bias: Tensor, v: Tensor, mix: Tensor, gain: float, *geometry: int
) -> Tensor:
    """It takes the arguments of the operator in local.py."""
    (batch, height, width, _), parts = q.shape, mix.shape[1]
    tiling = Tiling((batch, height, width), k.shape[1], *geometry, q.device)  # type: ignore[call-arg, arg-type]
    k, bias, v = (x.flatten(0, 1)[tiling.index] for x in (k * gain, bias, v))
    logits = tiling.cut(q, parts) @ split_parts(k, parts).mT + bias.mT[:, :, None]
    weights = (logits + tiling.window_bias).softmax(-1) * tiling.per_tile(mix)[:, :, None, None]
    return tiling.join((weights.sum(1) @ v)[:, None])


def portable_deformable(
    value: Tensor, shapes: Sequence[tuple[int, int]], locations: Tensor, weights: Tensor
) -> Tensor:
    maps = value.permute(0, 2, 3, 1).flatten(0, 1).split([h * w for h, w in shapes], 2)
    grids, shares = (x.transpose(1, 2).flatten(0, 1) for x in (2 * locations - 1, weights))
    terms = [
        F.grid_sample(level.unflatten(2, shape), grids[:, :, i], align_corners=False)
        * shares[:, None, :, i]
        for i, (level, shape) in enumerate(zip(maps, shapes, strict=True))
    ]
    total = torch.stack([term.sum(-1) for term in terms]).sum(0)
    return total.unflatten(0, (-1, value.shape[2])).permute(0, 3, 1, 2)
