"""Make a segmentation folder from a COCO one: 1 where any object's mask is, and 0 elsewhere.

python -m benchmarks.foreground_labels DATA OUT
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from fpt_mmdet.data.label_folders import CLASS_FILE
from fpt_mmdet.data.splits import training_splits
from fpt_mmdet.evaluation.pictures import true_marks


def write_foreground_labels(data: Path, out: Path) -> None:
    for name, split in zip(("train", "val"), training_splits(data, []), strict=True):
        source = split.read()
        for kind in ("images", "labels"):
            (out / kind / name).mkdir(parents=True)
        for image in source.images:
            file, labels = Path(image.path), np.zeros((image.height, image.width), np.uint8)
            for mark in true_marks(image, list(source.category_ids)):
                labels[mark.mask == 1] = 1
            (out / "images" / name / file.name).symlink_to(file.resolve())
            Image.fromarray(labels).save(out / "labels" / name / f"{file.stem}.png")
    (out / CLASS_FILE).write_text("background\nforeground\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    write_foreground_labels(**vars(parser.parse_args()))
