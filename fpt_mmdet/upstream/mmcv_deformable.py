"""Fault: mmcv's deformable attention is slow on a CPU, and on a GPU needs compiled mmcv.

This serves both with our op. On a GPU, compiled mmcv keeps its own kernel where it is installed.
"""

from functools import wraps
from importlib import import_module
from types import SimpleNamespace

from torch import Tensor

from ..ops import deformable_attention
from .mmcv_ops import has_compiled_ops


def _attend(value: Tensor, shapes: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    sizes = [(int(height), int(width)) for height, width in shapes.tolist()]
    return deformable_attention(value, sizes, locations, weights).flatten(2)


def _attend_on_gpu(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor, step: int
) -> Tensor:
    return _attend(value, shapes, locations, weights)


def install() -> None:
    names = vars(import_module("mmcv.ops.multi_scale_deform_attn"))
    plain = "multi_scale_deformable_attn_pytorch"
    names[plain] = wraps(names[plain])(_attend)
    if not has_compiled_ops():
        names["MultiScaleDeformableAttnFunction"] = SimpleNamespace(apply=_attend_on_gpu)
