"""A folder of images and label PNGs, as a data set of MMSegmentation's."""

from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS, TRANSFORMS

from ..data.label_folders import IGNORED, find_pairs, read_labels


@DATASETS.register_module()
class LabelFolderDataset(BaseSegDataset):
    """Pairs the files below `data_prefix.img_path` and `data_prefix.seg_map_path` by name.

    Args:
        part: 'train' or 'val', for a fixed share of a folder that is not split.
    """

    def __init__(self, *, part: str | None = None, **options: Any) -> None:
        self.part = part
        super().__init__(**options)

    def load_data_list(self) -> list[dict[str, Any]]:
        folders = (Path(self.data_prefix[key]) for key in ("img_path", "seg_map_path"))
        images, labels = folders
        shared = {"ignore_index": self.ignore_index, "reduce_zero_label": False}
        return [
            {"img_path": str(image), "seg_map_path": str(label), "seg_fields": [], **shared}
            for image, label in find_pairs(images, labels, self.part)
        ]


@TRANSFORMS.register_module()
class LoadLabelMap(BaseTransform):
    """Loads the labels with the data set's ignore index as 255, which later steps expect."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        labels = read_labels(results["seg_map_path"])
        ignored = labels == results["ignore_index"]
        results["gt_seg_map"] = np.where(ignored, IGNORED, labels).astype(np.uint8)
        results["seg_fields"].append("gt_seg_map")
        return results
