"""COCO's precision and recall for clean records, from hotcoco or pycocotools."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import hotcoco
import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ..data.reader import paused_gc
from ..data.records import ImageRecord, Object

SCORERS = ("hotcoco", "pycocotools")
Record = dict[str, Any]


def coco_dataset(
    images: dict[Any, ImageRecord], category_ids: dict[str, Any], kind: str = "bbox"
) -> Record:
    """The objects of these classes in COCO's format, under the ids that the dicts give."""
    pairs = [
        (id, o) for id, image in images.items() for o in image.objects if o.name in category_ids
    ]
    return {
        "info": {},
        "images": [{"id": id, "width": i.width, "height": i.height} for id, i in images.items()],
        "categories": [{"id": id, "name": name} for name, id in category_ids.items()],
        # From 1: pycocotools counts a match to annotation 0 as a miss.
        "annotations": [
            {"id": number, "image_id": id, "category_id": category_ids[o.name], **_truth(o, kind)}
            for number, (id, o) in enumerate(pairs, 1)
        ],
    }


def _truth(item: Object, kind: str) -> Record:
    record = {"bbox": list(item.box), "area": item.area, "iscrowd": int(item.crowd)}
    if kind != "segm":
        return record
    if item.mask is not None:
        return {**record, "segmentation": item.mask}
    # An object with no mask cannot be scored, so its box is a region to ignore.
    x, y, width, height = item.box
    outline = [[x, y, x + width, y, x + width, y + height, x, y + height]]
    return {**record, "iscrowd": 1, "segmentation": outline}


def indexed(dataset: Record, kind: Any = COCO) -> Any:
    coco = kind()
    coco.dataset = dataset
    coco.createIndex()
    return coco


def _detections(predictions: Sequence[Record], kind: str) -> Any:
    """Images and classes are numbered from 1. Masks go without boxes, to have their own area."""
    if kind == "segm":
        return [
            {"image_id": number, "category_id": label + 1, "score": score, "segmentation": mask}
            for number, found in enumerate(predictions, 1)
            for label, score, mask in zip(
                found["labels"].tolist(),
                found["mask_scores" if "mask_scores" in found else "scores"].tolist(),
                found["masks"],
                strict=True,
            )
        ]
    boxes, scores, labels = (
        np.concatenate([found[key] for found in predictions], dtype=np.float64)
        for key in ("bboxes", "scores", "labels")
    )
    numbers = np.arange(1, len(predictions) + 1).repeat([len(f["scores"]) for f in predictions])
    return np.column_stack([numbers, boxes[:, :2], boxes[:, 2:] - boxes[:, :2], scores, labels + 1])


def precision_and_recall(
    images: Sequence[ImageRecord],
    predictions: Sequence[Record],
    classes: Sequence[str],
    kind: str,
    ious: np.ndarray,
    limits: Sequence[int],
    scorer: str,
) -> tuple[np.ndarray, np.ndarray]:
    """Precision [IoU, recall, class, size, limit] and recall [IoU, class, size, limit].

    `predictions` goes with `images`, and is as `CocoMetric.process` leaves it.
    """
    with redirect_stdout(io.StringIO()), paused_gc():
        ids = {name: number for number, name in enumerate(classes, 1)}
        dataset = coco_dataset(dict(enumerate(images, 1)), ids, kind)
        load: Any = hotcoco.COCO if scorer == "hotcoco" else indexed
        truth, detections = load(dataset), _detections(predictions, kind)
        found = (
            truth.loadRes(detections) if len(detections) else load({**dataset, "annotations": []})
        )
        scoring = (hotcoco.COCOeval if scorer == "hotcoco" else COCOeval)(truth, found, kind)
        scoring.params.maxDets, scoring.params.iouThrs = list(limits), ious
        scoring.evaluate()
        scoring.accumulate()
    totals: Any = scoring.eval
    return totals["precision"], totals["recall"]
