"""Fault: `import mmdet.models` fails with "No module named 'mmcv._ext'".

mmcv-lite, the only mmcv with wheels for current torch, has no compiled ops. This stand-in serves
those that common detectors use, on torchvision. Compiled mmcv is left alone where it is installed.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor

from ..errors import UsageError
from ..ops.precision import widen

EXTENSION = "mmcv._ext"


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    boxes = widen(boxes)
    if offset:  # mmcv's old convention, in which a box includes its last pixel
        boxes = torch.cat([boxes[:, :2], boxes[:, 2:] + offset], 1)
    return torchvision.ops.nms(boxes, scores.to(boxes.dtype), iou_threshold)


def roi_align(
    input: Tensor,
    rois: Tensor,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = "avg",
    aligned: bool = True,
) -> Tensor:
    if pool_mode != "avg":
        _refuse(f"roi_align with pool_mode={pool_mode!r}")
    features = widen(input)
    return torchvision.ops.roi_align(
        features, rois.to(features.dtype), output_size, spatial_scale, sampling_ratio, aligned
    ).to(input.dtype)


def _focal_loss(
    logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float
) -> Tensor:
    # The background's label is one past the last class, so its row has no positive.
    positive = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    logits = widen(logits)
    loss = torchvision.ops.sigmoid_focal_loss(logits, positive.to(logits.dtype), alpha, gamma)
    return loss * weight[labels, None] if weight.numel() else loss


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    output.copy_(_focal_loss(logits, labels, weight, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weight: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    with torch.enable_grad():
        logits = logits.detach().requires_grad_()
        loss = _focal_loss(logits, labels, weight, gamma, alpha).sum()
    grad_input.copy_(torch.autograd.grad(loss, logits)[0])


def _refuse(name: str) -> NoReturn:
    raise UsageError(
        f"The mmcv op {name} needs compiled mmcv. Without it, fpt_mmdet serves NMS, RoIAlign,"
        " sigmoid focal loss, CARAFE and multi-scale deformable attention."
    )


def _unserved(name: str) -> Callable[..., Any]:
    """mmcv checks for every op on import, so a missing one may only fail when it is called."""
    if name.startswith("__"):
        raise AttributeError(name)
    return lambda *args, **kwargs: _refuse(name)


def has_compiled_ops() -> bool:
    spec = find_spec(EXTENSION)
    return spec is not None and spec.loader is not None  # the stand-in has no loader


def install() -> None:
    if find_spec(EXTENSION) is not None:
        return
    extension = module_from_spec(ModuleSpec(EXTENSION, loader=None))
    served = (nms, sigmoid_focal_loss_forward, sigmoid_focal_loss_backward)
    vars(extension).update({op.__name__: op for op in served}, __getattr__=_unserved)
    sys.modules[EXTENSION] = extension

    # torchvision has no public RoIAlign backward to put in the extension, so replace the caller.
    for module in ("mmcv.ops", "mmcv.ops.roi_align"):
        vars(import_module(module))["roi_align"] = roi_align
