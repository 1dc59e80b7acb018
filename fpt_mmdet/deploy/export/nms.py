"""Non-maximum suppression with a result of fixed shape: an operator that becomes ONNX's own."""

from typing import Any

import torch
from onnxscript import opset18
from torch import Tensor

op: Any = opset18
_NAME = "fpt_mmdet::suppress"
torch.library.define(_NAME, "(Tensor boxes, Tensor scores, float overlap, int most) -> Tensor")
torch.library.register_fake(_NAME, lambda boxes, scores, *_: torch.empty_like(scores))


def survivors(boxes: Tensor, scores: Tensor, labels: Tensor, overlap: float, most: int) -> Tensor:
    """`scores` [B, N] with zeros for the boxes that a surer one of their class overlaps."""
    # Moved apart by class, as mmcv does it.
    span = boxes.amax((1, 2), keepdim=True) - boxes.amin((1, 2), keepdim=True) + 1
    return torch.ops.fpt_mmdet.suppress(boxes + labels[..., None] * span, scores, overlap, most)


def _in_onnx(boxes: Any, scores: Any, overlap: float, most: int) -> Any:
    one_class = op.Unsqueeze(scores, op.Constant(value_ints=[1]))
    limits = [
        op.Constant(value_ints=[most]),
        *(op.Constant(value_floats=[x]) for x in (overlap, 0.0)),
    ]
    kept = op.NonMaxSuppression(boxes, one_class, *limits)  # rows of image, class and box
    zeros = op.ConstantOfShape(op.Shape(one_class))
    return op.Squeeze(
        op.ScatterND(zeros, kept, op.GatherND(one_class, kept)), op.Constant(value_ints=[1])
    )


TRANSLATIONS: Any = {torch.ops.fpt_mmdet.suppress.default: _in_onnx}
