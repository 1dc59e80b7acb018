"""A detector's or a segmentor's prediction for one image, as plain values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from mmdet.structures.mask import mask2bbox

from .pictures import Mark


class Detection(NamedTuple):
    """An object; or from a segmentor all of one class's pixels, with no score and no box."""

    label: str
    class_index: int
    score: float | None
    #: x1, y1, x2 and y2, in the image's own pixels.
    box: tuple[float, ...] | None
    #: Boolean, of the image's size.
    mask: np.ndarray | None = None


def read_sample(
    sample: Any, classes: Sequence[str], threshold: float, wanted: np.ndarray | None = None
) -> list[Detection]:
    """The surest first. `wanted` says for each class whether to keep it."""
    wanted = np.ones(len(classes), bool) if wanted is None else wanted
    if "pred_instances" not in sample:
        labels = sample.pred_sem_seg.data[0].long().cpu().numpy()
        present = np.bincount(labels.ravel(), minlength=len(classes))[: len(classes)] > 0
        indices = np.flatnonzero(present & wanted).tolist()
        return [Detection(classes[i], i, None, None, labels == i) for i in indices]

    found = sample.pred_instances
    scores, labels = found.scores.float().cpu().numpy(), found.labels.long().cpu().numpy()
    # A head may have more classes than the data set names.
    kept = np.flatnonzero((scores >= threshold) & np.isin(labels, np.flatnonzero(wanted)))
    kept = kept[np.argsort(-scores[kept], kind="stable")]
    masks = found.masks[kept].bool() if "masks" in found else None
    # Some mask heads give no boxes, or only zeros.
    boxless = masks is not None and not ("bboxes" in found and found.bboxes.any())
    boxes = (mask2bbox(masks) if boxless else found.bboxes[kept]).tolist()
    pixels = [None] * len(kept) if masks is None else masks.cpu().numpy()
    return [
        Detection(classes[labels[i]], int(labels[i]), float(scores[i]), tuple(box), mask)
        for i, box, mask in zip(kept, boxes, pixels, strict=True)
    ]


def as_marks(detections: Sequence[Detection]) -> list[Mark]:
    """The surest last, so that it is drawn on top."""
    return [
        Mark(box, index, label, mask, score)
        for label, index, score, box, mask in sorted(detections, key=lambda d: d.score or 0)
    ]
