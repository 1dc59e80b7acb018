"""MMDetection's `CocoDataset` on our reader."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from mmdet.datasets import CocoDataset
from mmdet.registry import DATASETS
from mmengine.logging import print_log

from .reader import paused_gc, read_annotations
from .records import ImageRecord, describe_notes


@DATASETS.register_module()
class CheckedCocoDataset(CocoDataset):
    """Labels follow the order of `metainfo['classes']`, and whatever is left out is counted.

    Args:
        holdout: The part of the file to use, as `Annotations.part` takes it.
    """

    def __init__(
        self, *args: Any, holdout: Mapping[str, Any] | None = None, **options: Any
    ) -> None:
        self.holdout = holdout
        super().__init__(*args, **options)

    def full_init(self) -> None:
        with paused_gc():
            super().full_init()

    def load_data_list(self) -> list[dict[str, Any]]:
        annotations = read_annotations(self.ann_file, self.data_prefix["img"]).part(self.holdout)
        classes = self.metainfo["classes"]
        if len(classes) > len(self._metainfo["palette"] or ()):
            self._metainfo["palette"] = None  # the visualizer then picks colours
        labels = {name: label for label, name in enumerate(classes)}
        # CocoDataset's filter reads these two.
        self.cat_ids = list(labels.values())
        self.cat_img_map: dict[int, list[Any]] = defaultdict(list)
        self._notes = Counter(annotations.notes)
        return [self._data_info(image, labels) for image in annotations.images]

    def _data_info(self, image: ImageRecord, labels: Mapping[str, int]) -> dict[str, Any]:
        raw = dict(img_id=image.id, file_name=image.name, width=image.width, height=image.height)
        info = self.parse_data_info({"raw_img_info": raw, "raw_ann_info": []})
        info.update(img_path=image.path, ignore_orientation=image.ignore_orientation)
        for item in image.objects:
            name, (x, y, width, height), _, crowd, mask = item
            if name not in labels:
                self._notes[f"objects of {name!r}, which is not among the classes, left out"] += 1
            elif item.is_tiny and not self.test_mode:
                self._notes["boxes under a pixel wide or high, not trained on"] += 1
            else:
                if crowd:
                    self._notes["crowd regions, in which detections are ignored"] += 1
                box, label = [x, y, x + width, y + height], labels[name]
                self.cat_img_map[label].append(image.id)
                info["instances"].append(
                    {
                        "bbox": box,
                        "bbox_label": label,
                        "ignore_flag": int(crowd),
                        "mask": mask or [],
                    }
                )
        return info

    def filter_data(self) -> list[dict[str, Any]]:
        kept = super().filter_data()
        dropped = len(self.data_list) - len(kept)
        self._notes["images with no objects or too small, left out by `filter_cfg`"] += dropped
        for note in describe_notes(self.ann_file, self._notes):
            print_log(note, "current")
        return kept
