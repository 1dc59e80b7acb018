"""MMDetection's `CocoMetric` on our reader, with COCO's own detection limits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.datasets.api_wrappers import COCO
from mmdet.evaluation import CocoMetric
from mmdet.registry import METRICS
from mmengine.logging import print_log
from terminaltables import AsciiTable

from ..data.reader import read_annotations
from ..data.records import Id
from ..errors import UsageError, check_choice
from .scoring import SCORERS, coco_dataset, indexed, precision_and_recall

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
        scorer: 'hotcoco', or 'pycocotools', which is slower and gives the same figures.
    """

    def __init__(
        self,
        ann_file: str,
        image_dir: str,
        proposal_nums: Sequence[int] | None = None,
        scorer: str = "hotcoco",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        check_choice("scorer", scorer, SCORERS)
        self.scorer = scorer
        self.annotations = read_annotations(ann_file, image_dir)
        self._coco_api = COCO()  # tells `process` that the truth comes from a file
        self.scores_proposals = any(metric.startswith("proposal") for metric in self.metrics)
        default = PROPOSAL_LIMITS if self.scores_proposals else COCO_LIMITS
        self.proposal_nums = sorted(proposal_nums or default)

    def compute_metrics(self, results: list[Any]) -> dict[str, Any]:
        # By id, which is how pycocotools orders equal scores.
        predictions = sorted((found for _, found in results), key=lambda found: found["img_id"])
        self.cat_ids = self._category_ids()
        self.img_ids = [found["img_id"] for found in predictions]
        by_id = {image.id: image for image in self.annotations.images}
        images = {id: by_id[id] for id in self.img_ids}
        if self.outfile_prefix is not None:
            Path(self.outfile_prefix).parent.mkdir(parents=True, exist_ok=True)
        if self.scores_proposals or self.format_only:
            ids = dict(zip(self.dataset_meta["classes"], self.cat_ids, strict=True))
            kind = "segm" if "segm" in self.metrics else "bbox"
            self._coco_api = indexed(coco_dataset(images, ids, kind), COCO)
            return super().compute_metrics(results)

        if self.outfile_prefix is not None:
            self.results2json(predictions, self.outfile_prefix)
        if "segm" in self.metrics and "masks" not in predictions[0]:
            raise UsageError(
                "The model gives no masks, so remove 'segm' from the evaluator's metric."
            )
        figures: dict[str, Any] = {}
        for kind in self.metrics:
            figures.update(self._score(kind, [images[id] for id in self.img_ids], predictions))
        return figures

    def _category_ids(self) -> list[Id]:
        """The file's id for each label. A class that the file lacks gets a new one."""
        known, classes = self.annotations.category_ids, self.dataset_meta["classes"]
        if not all(isinstance(id, int) for id in known.values()):
            return [str(known.get(name, name)) for name in classes]
        spare = max(map(int, known.values()), default=0) + 1
        return [known.get(name, spare + label) for label, name in enumerate(classes)]

    def _score(self, kind: str, images: list[Any], predictions: list[Any]) -> dict[str, Any]:
        classes, ious = self.dataset_meta["classes"], np.asarray(self.iou_thrs, float).reshape(-1)
        precision, recall = precision_and_recall(
            images, predictions, classes, kind, ious, self.proposal_nums, self.scorer
        )
        precision = precision[..., -1]  # [IoU, recall, class, size]
        at_50, at_75 = np.isclose(ious, 0.5), np.isclose(ious, 0.75)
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
        per_class = {name: _mean(precision[:, :, label, 0]) for label, name in enumerate(classes)}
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


def _mean(values: np.ndarray) -> float:
    """-1, as in pycocotools, where there is no object to score."""
    scored = values[values > -1]
    return round(float(scored.mean()), ROUNDING) if scored.size else -1.0
