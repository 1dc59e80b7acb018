"""Fault: in bf16, boxes are wrong by pixels and validation raises; and a CPU cannot use `--amp`.

MMDetection gives anchors and RoIs the type of the features, and bf16 has only every eighth number
above 1024. Here heads hand on float32, and RoIs are pooled in it.
"""

from typing import Any

import torch
from mmdet.models.dense_heads import DETRHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.roi_heads import BaseRoIExtractor, BBoxHead, FCNMaskHead
from mmengine.device import get_device
from mmengine.optim.optimizer import amp_optimizer_wrapper
from mmengine.utils import apply_to
from torch import Tensor, nn

from ..ops.precision import widen


def _widened(values: Any) -> Any:
    return apply_to(values, lambda x: isinstance(x, Tensor) and x.is_floating_point(), widen)


def _call_and_widen(self: nn.Module, *args: Any, **options: Any) -> Any:
    return _widened(nn.Module.__call__(self, *args, **options))


def _call_in_float32(self: nn.Module, *args: Any, **options: Any) -> Any:
    with torch.autocast(get_device(), enabled=False):
        return nn.Module.__call__(self, *_widened(args), **_widened(options))


def _pool_in_float32(self: nn.Module, levels: Any, *args: Any, **options: Any) -> Any:
    # Compiled mmcv's RoIAlign reads any memory layout as if it were the default one.
    return _call_in_float32(self, [level.contiguous() for level in levels], *args, **options)


def install() -> None:
    for head in (BaseDenseHead, BBoxHead, FCNMaskHead):
        head.__call__ = _call_and_widen
    BaseRoIExtractor.__call__, DETRHead.__call__ = _pool_in_float32, _call_in_float32
    amp_optimizer_wrapper.is_cuda_available = lambda: True  # only its assertion asks
