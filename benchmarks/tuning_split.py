"""Split a COCO folder's training set in two, so that tuning never sees its validation set.

python -m benchmarks.tuning_split DATA OUT
"""

import argparse
import json
import random
from pathlib import Path

from fpt_mmdet.data.reader import image_dir_of, load_json
from fpt_mmdet.data.splits import training_splits

HELD_OUT = 0.25


def write_tuning_split(data: Path, out: Path) -> None:
    source = training_splits(data, [])[0].source
    content = load_json(source.file)
    images = sorted(content["images"], key=lambda image: image["file_name"])
    random.Random(0).shuffle(images)
    count = round(HELD_OUT * len(images))
    (out / "annotations").mkdir(parents=True)
    for split, chosen in (("val", images[:count]), ("train", images[count:])):
        ids = {image["id"] for image in chosen}
        objects = [o for o in content["annotations"] if o["image_id"] in ids]
        part = {**content, "images": chosen, "annotations": objects}
        (out / "annotations" / f"{split}.json").write_text(json.dumps(part), "utf-8")
        (out / split).symlink_to(image_dir_of(source).resolve())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    write_tuning_split(**vars(parser.parse_args()))
