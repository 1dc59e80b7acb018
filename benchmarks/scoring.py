"""Scoring 100 boxes on each of 5,000 generated images, against MMDetection's `CocoMetric`.

Each reads the file, takes the predictions and scores them. Both use COCO's limits of 1, 10 and 100.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from mmengine.logging import MMLogger

from fpt_mmdet.data.configure import COCO_CLASSES
from fpt_mmdet.evaluation.coco_metric import COCO_LIMITS, CheckedCocoMetric, CocoMetric
from fpt_mmdet.experiments.measuring import Work

from .reading import write_split
from .recording import measure, save

IMAGES, ANNOTATIONS, DETECTIONS = 5000, 36_781, 100  # as in COCO's validation set


def _predictions(file: Path) -> list[dict[str, Any]]:
    """Each object is found three times, a little off; the rest are wrong and mostly less sure."""
    objects: list[list[Any]] = [[] for _ in range(IMAGES)]
    for record in json.loads(file.read_bytes())["annotations"]:
        objects[record["image_id"]].append([*record["bbox"], record["category_id"]])
    samples = []
    for id, own in enumerate(objects):
        right = torch.tensor(own * 3).view(-1, 5)[:DETECTIONS]
        found = torch.rand(DETECTIONS, 5) * torch.tensor([230] * 4 + [len(COCO_CLASSES)])
        found[: len(right)] = right
        boxes = found[:, :4] + 8 * torch.rand(DETECTIONS, 4)
        boxes[:, 2:] += boxes[:, :2]
        scores = torch.rand(DETECTIONS) * torch.where(torch.arange(DETECTIONS) < len(right), 1, 0.6)
        instances = {"bboxes": boxes, "scores": scores, "labels": found[:, 4].long()}
        samples.append({"img_id": id, "ori_shape": (480, 640), "pred_instances": instances})
    return samples


def scoring(method: str, root: Path) -> Work:
    MMLogger.get_instance("scoring", log_level="ERROR")
    file = root / "val.json"
    samples = _predictions(file)

    def work() -> None:
        if method == "ours":
            metric = CheckedCocoMetric(str(file), str(root / "val"))
        else:
            metric = CocoMetric(str(file), proposal_nums=COCO_LIMITS)
        metric.dataset_meta = {"classes": COCO_CLASSES}
        metric.process({}, samples)
        figures = metric.evaluate(IMAGES)
        aps = {key: value for key, value in figures.items() if "mAP" in key}
        (root / f"{method}.figures").write_text(json.dumps(aps))

    return work


def main() -> None:
    with TemporaryDirectory() as scratch:
        root, methods = Path(scratch), ("ours", "CocoMetric")
        write_split(root, "val", IMAGES, ANNOTATIONS)
        results = {
            method: measure(scoring, method, root, repeats=1, warm_ups=0) for method in methods
        }
        ours, theirs = (json.loads((root / f"{m}.figures").read_bytes()) for m in methods)
    # Theirs has three decimals, and ours four.
    assert ours.keys() == theirs.keys() and all(
        abs(ours[key] - theirs[key]) < 5.6e-4 for key in ours
    )
    save("scoring", {"results": results, "figures": {"ours": ours, "CocoMetric": theirs}})


if __name__ == "__main__":
    main()
