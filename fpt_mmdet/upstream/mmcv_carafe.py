"""Fault: CARAFE needs compiled mmcv, and a GPU even then. This serves it in plain torch."""

from importlib import import_module
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from .mmcv_ops import has_compiled_ops


def carafe(features: Tensor, masks: Tensor, kernel_size: int, groups: int, scale: int) -> Tensor:
    """Each fine place is a weighted sum of the coarse neighbourhood around it, with zeros outside.

    Args:
        features: [B, C, H, W]
        masks: The weights, [B, groups * kernel_size ** 2, scale * H, scale * W].
    """
    height, width = features.shape[2:]
    padded = F.pad(features, (kernel_size // 2,) * 4).unflatten(1, (groups, -1))
    # [B, groups, H, W, neighbours, C / groups]
    around = padded.permute(0, 1, 3, 4, 2).contiguous()
    around = around.unfold(2, kernel_size, 1).unfold(3, kernel_size, 1).movedim(4, -1).flatten(4, 5)
    # [B, groups, H, W, fine places, neighbours]
    weights = F.pixel_unshuffle(masks, scale).unflatten(1, (groups, kernel_size**2, scale**2))
    out = weights.permute(0, 1, 4, 5, 3, 2).to(around.dtype) @ around
    return F.pixel_shuffle(
        out.permute(0, 1, 5, 4, 2, 3).reshape(len(out), -1, height, width), scale
    )


def install() -> None:
    compiled = vars(import_module("mmcv.ops.carafe"))["carafe"] if has_compiled_ops() else None

    def on_any_device(features: Tensor, *arguments: Any) -> Tensor:
        return (compiled if compiled and features.is_cuda else carafe)(features, *arguments)

    for module in ("mmcv.ops", "mmcv.ops.carafe"):
        vars(import_module(module))["carafe"] = on_any_device
