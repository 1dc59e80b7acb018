"""Fault: mmcv's deformable attention is slow on a CPU, and on a GPU needs compiled mmcv.

This serves both with our op. On a GPU, compiled mmcv keeps float32 where it is installed.
"""

from functools import wraps
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ..ops import deformable_attention
from .mmcv_ops import has_compiled_ops


def _attend(value: Tensor, shapes: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    sizes = [(int(height), int(width)) for height, width in shapes.tolist()]
    return deformable_attention(value, sizes, locations, weights).flatten(2)


def install() -> None:
    names = vars(import_module("mmcv.ops.multi_scale_deform_attn"))
    compiled = names["MultiScaleDeformableAttnFunction"] if has_compiled_ops() else None

    def attend_on_gpu(
        value: Tensor, shapes: Tensor, starts: Tensor, *points_and_step: Any
    ) -> Tensor:
        # In half precision mmcv's kernel would round the locations too.
        if compiled is not None and value.dtype == torch.float32:
            return compiled.apply(value, shapes, starts, *points_and_step)
        return _attend(value, shapes, *points_and_step[:2])

    plain = "multi_scale_deformable_attn_pytorch"
    names[plain] = wraps(names[plain])(_attend)
    names["MultiScaleDeformableAttnFunction"] = SimpleNamespace(
        apply=attend_on_gpu, compiled=compiled
    )
