"""A trained model as a function of tensors alone, which torch can trace at any size."""

from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.dense_heads import RetinaHead
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from torch import Tensor, nn

from ...errors import UsageError
from ...ops.masking import cells_for
from ...upstream.image_sizes import ImageSizes, known_sizes
from .nms import survivors

DETECTIONS = ("boxes", "scores", "labels")


class Features(nn.Module):
    """RGB images [B, 3, H, W] from 0 to 255 -> the neck's maps. It normalises and pads."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.backbone, self.neck = model.backbone, getattr(model, "neck", None)
        settings = vars(model.data_preprocessor)
        if type(model.data_preprocessor).__name__ not in (
            "DetDataPreprocessor",
            "SegDataPreProcessor",
        ):
            kind = type(model.data_preprocessor).__name__
            raise UsageError(f"The data preprocessor {kind} cannot be exported.")
        if settings.get("test_cfg"):
            raise UsageError("SegDataPreProcessor's test_cfg cannot be exported. Set it to None.")
        self.takes_rgb = settings.get("_channel_conversion") or settings.get("channel_conversion")
        self.divisor, self.pad_value = (
            settings.get("pad_size_divisor", 1),
            settings.get("pad_value"),
        )
        self.mean: Tensor
        self.std: Tensor
        for name, neutral in (("mean", 0.0), ("std", 1.0)):
            value = getattr(model.data_preprocessor, name, torch.tensor(neutral))
            self.register_buffer(name, value.float())

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        batch, _, *size = images.shape
        x = ((images if self.takes_rgb else images.flip(1)) - self.mean) / self.std
        padded = [cells_for(side, self.divisor) * self.divisor for side in size]
        if self.divisor > 1:
            x = F.pad(x, (0, padded[1] - size[1], 0, padded[0] - size[0]), value=self.pad_value)
        own, whole = (
            torch.cat([torch.full((1, 1), s) for s in pair], 1) for pair in (size, padded)
        )
        sizes = ImageSizes(torch.cat([own.expand(batch, -1), whole]), padded=self.divisor > 1)
        with known_sizes(sizes):
            levels = self.backbone(x)
            return tuple(levels if self.neck is None else self.neck(levels))


def is_retinanet(model: Any) -> bool:
    return type(model).__name__ == "RetinaNet"


class RetinaNetDetections(nn.Module):
    """Images and a score threshold -> `DETECTIONS`, and then the neck's maps.

    Each image has `max_per_img` rows, the surest first. Those left over have the label -1.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.features = Features(model)
        self.head: Any = model.bbox_head
        self.settings = settings = self.head.test_cfg
        unsupported = {
            type(self.head).__name__: type(self.head).predict_by_feat
            is not RetinaHead.predict_by_feat
            or type(self.head)._predict_by_feat_single is not RetinaHead._predict_by_feat_single,
            type(self.head.bbox_coder).__name__: type(self.head.bbox_coder)
            is not DeltaXYWHBBoxCoder,
            "A softmax over classes": not self.head.use_sigmoid_cls,
            f"The NMS {dict(settings.nms)}": settings.nms.get("type", "nms") != "nms"
            or not settings.nms.keys() <= {"type", "iou_threshold", "split_thr"},
            "A test_cfg with no nms_pre": settings.get("nms_pre", -1) < 1,
        }
        for name in (name for name, found in unsupported.items() if found):
            raise UsageError(f"{name} cannot be exported. --features exports backbone and neck.")

    def forward(self, images: Tensor, score_threshold: Tensor) -> tuple[Tensor, ...]:
        levels, settings = self.features(images), self.settings
        logits, deltas = self.head(levels)
        anchors = self.head.prior_generator.grid_priors([x.shape[2:] for x in logits], device="cpu")
        found = [self._candidates(*level) for level in zip(logits, deltas, anchors, strict=True)]
        boxes, scores, labels = (torch.cat(parts, 1) for parts in zip(*found, strict=True))
        if self.head.bbox_coder.clip_border:
            limits = [torch.full((1,), images.shape[axis]).float() for axis in (3, 2, 3, 2)]
            boxes = torch.minimum(boxes.clamp(min=0), torch.cat(limits))

        wanted = scores > score_threshold
        if settings.get("min_bbox_size", -1) >= 0:
            sides = boxes[..., 2:] - boxes[..., :2]
            wanted = wanted & (sides.amin(-1) > settings.min_bbox_size)
        count = min(settings.max_per_img, scores.shape[1])
        scores = survivors(boxes, scores * wanted, labels, settings.nms.iou_threshold, count)
        scores, order = scores.topk(count)
        boxes = boxes.gather(1, order[..., None].expand(-1, -1, 4)) * (scores > 0)[..., None]
        return boxes, scores, torch.where(scores > 0, labels.gather(1, order), -1), *levels

    def _candidates(self, logits: Tensor, deltas: Tensor, anchors: Tensor) -> tuple[Tensor, ...]:
        """A level's `nms_pre` best pairs of an anchor and a class. Zeros fill a small level up."""
        count, classes = self.settings.nms_pre, self.head.cls_out_channels
        scores = F.pad(logits.permute(0, 2, 3, 1).flatten(1).sigmoid(), (0, count))
        scores, best = scores.topk(count)
        best = torch.where(scores > 0, best, 0)
        places = best // classes
        deltas = deltas.permute(0, 2, 3, 1).reshape(deltas.shape[0], -1, 4)
        deltas = deltas.gather(1, places[..., None].expand(-1, -1, 4))
        boxes = self.head.bbox_coder.decode(anchors[places.flatten()], deltas.flatten(0, 1))
        return boxes.view(-1, count, 4), scores, best - places * classes
