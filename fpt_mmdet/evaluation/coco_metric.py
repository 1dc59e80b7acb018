"""MMDetection's `CocoMetric` on our reader, with COCO's own detection limits."""

import io
import json
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from mmdet.datasets.api_wrappers import COCO, COCOeval
from mmdet.evaluation import CocoMetric
from mmdet.registry import METRICS
from mmengine.logging import print_log
from terminaltables import AsciiTable

from ..data.reader import read_annotations
from ..data.records import Id, ImageRecord, Object
from ..errors import UsageError, check_choice

COCO_LIMITS = (1, 10, 100)
PROPOSAL_LIMITS = (100, 300, 1000)
SIZES = ("s", "m", "l")  # after "all" on the area axis
ROUNDING = 4


@METRICS.register_module()
class CheckedCocoMetric(CocoMetric):
    """COCO's twelve figures and each class's AP, on the images that were predicted.

    Classes are matched to the file by name, and no detections score zero.

    Args:
        image_dir: The folder of the images, whose sizes the reader checks.
        proposal_nums: The limits on detections of one class in one image. AP uses the largest.
    """

    def __init__(
        self,
        ann_file: str,
        image_dir: str,
        proposal_nums: Sequence[int] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.annotations = read_annotations(ann_file, image_dir)
        self._coco_api = COCO()  # tells `process` that the truth comes from a file
        self.scores_proposals = any(metric.startswith("proposal") for metric in self.metrics)
        default = PROPOSAL_LIMITS if self.scores_proposals else COCO_LIMITS
        self.proposal_nums = sorted(proposal_nums or default)

    def compute_metrics(self, results: list[Any]) -> dict[str, Any]:
        predictions = [prediction for _, prediction in results]
        self.cat_ids = self._category_ids()
        self.img_ids = [prediction["img_id"] for prediction in predictions]
        if self.outfile_prefix is not None:
            Path(self.outfile_prefix).parent.mkdir(parents=True, exist_ok=True)
        if self.scores_proposals or self.format_only:
            self._coco_api = self._ground_truth("bbox")
            return super().compute_metrics(results)

        figures: dict[str, Any] = {}
        with TemporaryDirectory() as scratch:
            files = self.results2json(predictions, self.outfile_prefix or f"{scratch}/results")
            for kind in self.metrics:
                if kind not in files:
                    raise UsageError(f"The model gives no masks, so remove {kind!r} from `metric`.")
                figures.update(self._score(kind, json.loads(Path(files[kind]).read_bytes())))
        return figures

    def _category_ids(self) -> list[Id]:
        """The file's id for each label. A class that the file lacks gets a new one."""
        known, classes = self.annotations.category_ids, self.dataset_meta["classes"]
        if not all(isinstance(id, int) for id in known.values()):
            return [str(known.get(name, name)) for name in classes]
        spare = max(map(int, known.values()), default=0) + 1
        return [known.get(name, spare + label) for label, name in enumerate(classes)]

    def _ground_truth(self, kind: str) -> COCO:
        ids = dict(zip(self.dataset_meta["classes"], self.cat_ids, strict=True))
        predicted = set(self.img_ids)
        images = [image for image in self.annotations.images if image.id in predicted]
        pairs = [(image, item) for image in images for item in image.objects if item.name in ids]
        return _index(
            images=[{"id": i.id, "width": i.width, "height": i.height} for i in images],
            categories=[{"id": id, "name": name} for name, id in ids.items()],
            # From 1: pycocotools counts a match to annotation 0 as a miss.
            annotations=[
                {"id": number, "category_id": ids[item.name], **_truth(image, item, kind)}
                for number, (image, item) in enumerate(pairs, 1)
            ],
        )

    def _score(self, kind: str, detections: list[dict[str, Any]]) -> dict[str, Any]:
        if kind == "segm":  # so that a detection's size is its mask's
            for detection in detections:
                del detection["bbox"]
        with redirect_stdout(io.StringIO()):
            truth = self._ground_truth(kind)
            found = truth.loadRes(detections) if detections else _index(annotations=[])
            scoring = COCOeval(truth, found, kind)
            scoring.params.maxDets = list(self.proposal_nums)
            scoring.params.iouThrs = np.asarray(self.iou_thrs, dtype=float).reshape(-1)
            scoring.evaluate()
            scoring.accumulate()
        # [IoU, recall, class, size] and [IoU, class, size, limit]
        precision, recall = scoring.eval["precision"][..., -1], scoring.eval["recall"]
        at_50, at_75 = (np.isclose(scoring.params.iouThrs, iou) for iou in (0.5, 0.75))
        figures = {
            "mAP": _mean(precision[..., 0]),
            "mAP_50": _mean(precision[at_50][..., 0]),
            "mAP_75": _mean(precision[at_75][..., 0]),
            **{f"mAP_{size}": _mean(precision[..., i]) for i, size in enumerate(SIZES, 1)},
            **{f"AR@{n}": _mean(recall[..., 0, i]) for i, n in enumerate(self.proposal_nums)},
            **{f"AR_{size}": _mean(recall[..., i, -1]) for i, size in enumerate(SIZES, 1)},
        }
        for item in self.metric_items or ():
            check_choice("Each of metric_items", item, figures)
        places = {id: place for place, id in enumerate(scoring.params.catIds)}
        per_class = {
            name: _mean(precision[:, :, places[id], 0])
            for name, id in zip(self.dataset_meta["classes"], self.cat_ids, strict=True)
        }
        self._log(kind, figures, per_class)
        reported = {f"{kind}_{name}": figures[name] for name in self.metric_items or figures}
        if self.classwise:  # under MMDetection's names
            reported.update({f"{name}_precision": ap for name, ap in per_class.items()})
        return {**reported, f"{kind}_per_class": per_class}

    def _log(self, kind: str, figures: dict[str, float], per_class: dict[str, float]) -> None:
        def cell(value: float) -> str:
            return "-" if value < 0 else f"{value:.3f}"

        summary = AsciiTable([list(figures), [cell(value) for value in figures.values()]])
        rows = [[name, cell(ap)] for name, ap in per_class.items() if ap >= 0]
        print_log(
            f"{kind}, with up to {self.proposal_nums[-1]} detections of a class in an image:\n"
            f"{summary.table}\n{AsciiTable([['class', 'AP'], *rows]).table}",
            "current",
        )


def _index(**sections: list[dict[str, Any]]) -> COCO:
    coco = COCO()
    coco.dataset = {"info": {}, **sections}
    coco.createIndex()
    return coco


def _truth(image: ImageRecord, item: Object, kind: str) -> dict[str, Any]:
    record = {"image_id": image.id, "bbox": list(item.box), "area": item.area}
    if kind != "segm":
        return {**record, "iscrowd": int(item.crowd)}
    # An object with no mask cannot be scored, so its box is a region to ignore.
    x, y, width, height = item.box
    outline = [[x, y, x + width, y, x + width, y + height, x, y + height]]
    ignored = item.crowd or item.mask is None
    return {**record, "iscrowd": int(ignored), "segmentation": item.mask or outline}


def _mean(values: np.ndarray) -> float:
    """-1, as in pycocotools, where there is no object to score."""
    scored = values[values > -1]
    return round(float(scored.mean()), ROUNDING) if scored.size else -1.0
