"""Reading generated COCO files, against MMDetection's own `CocoDataset`.

Ours is timed as `--data` uses it: it also opens each image's header, and reads a validation file.
"""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from fpt_mmdet.data.configure import COCO_CLASSES, prepare_training_data
from fpt_mmdet.engine.runs import load_config
from fpt_mmdet.experiments.measuring import Work

from .recording import measure, save

# Images and annotations: ten times a usual custom set, and COCO's training set.
SIZES = ((20_000, 146_000), (118_000, 860_000))
POLYGON_POINTS = 24  # this gives COCO's file size too
LINKS_TO_A_FILE = 1000


def write_split(root: Path, split: str, images: int, annotations: int) -> None:
    rng, folder = np.random.default_rng(0), root / split
    folder.mkdir(parents=True)
    names = [f"{number:012}.jpg" for number in range(images)]
    for number, name in enumerate(names):
        if number % LINKS_TO_A_FILE:
            os.link(folder / names[number - number % LINKS_TO_A_FILE], folder / name)
        else:
            Image.new("RGB", (640, 480)).save(folder / name)
    boxes = rng.uniform(2, 230, (annotations, 4)).round(2).tolist()
    polygons = rng.uniform(0, 480, (annotations, 1, 2 * POLYGON_POINTS)).round(2).tolist()
    owners = rng.integers(0, images, annotations).tolist()
    coco = {
        "info": {},
        "images": [
            {"id": i, "file_name": n, "width": 640, "height": 480} for i, n in enumerate(names)
        ],
        "categories": [{"id": i, "name": name} for i, name in enumerate(COCO_CLASSES)],
        "annotations": [
            {"id": i, "image_id": owner, "category_id": i % len(COCO_CLASSES), "iscrowd": 0}
            | {"bbox": box, "area": box[2] * box[3], "segmentation": polygon}
            for i, (owner, box, polygon) in enumerate(zip(owners, boxes, polygons, strict=True))
        ],
    }
    (root / f"{split}.json").write_text(json.dumps(coco))


def reading(method: str, root: Path) -> Work:
    from mmdet.registry import DATASETS

    cfg = load_config("mask-rcnn_r50_fpn_1x_coco")
    dataset = cfg.train_dataloader.dataset
    dataset.update(data_root=str(root), ann_file="train.json", data_prefix={"img": "train"})

    def work() -> None:
        if method == "ours":
            prepare_training_data(cfg, root, ())
        assert len(DATASETS.build(cfg.train_dataloader.dataset)) > 0

    return work


def main() -> None:
    results = {}
    for images, annotations in SIZES:
        with TemporaryDirectory() as scratch:
            root = Path(scratch)
            write_split(root, "train", images, annotations)
            write_split(root, "val", 10, 70)
            for method in ("ours", "CocoDataset"):
                results[f"{images}/{method}"] = measure(
                    reading, method, root, repeats=1, warm_ups=0
                )
    save("reading", {"results": results})


if __name__ == "__main__":
    main()
