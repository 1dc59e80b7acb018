"""Statistics and sample pictures of a data folder."""

from bisect import bisect
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median_low
from typing import Any

from PIL import Image
from terminaltables import AsciiTable

from ..errors import UsageError
from ..evaluation.coco_metric import COCO_LIMITS
from ..evaluation.pictures import draw, load_pixels, open_image, sheet, true_marks
from .classes import Classes, check_scored_classes
from .reader import forget_annotations
from .records import Annotations, ImageRecord, describe_notes
from .splits import training_splits
from .suitability import check_something_to_train_on, note_detection_limits, note_shared_images

SIZES, SIZE_BOUNDS = ("small", "medium", "large"), (32**2, 96**2)  # COCO's, by area
SAMPLES = {"train": 6, "val": 3}


def inspect_folder(root: Path) -> tuple[dict[str, Annotations], Classes, list[str]]:
    """The splits, the classes and what is worth a note. Every image is decoded."""
    forget_annotations()
    notes: list[str] = []
    train, val = (split.read() for split in training_splits(root, notes))
    classes = tuple(train.category_ids)
    for data in (train, val):
        notes += describe_notes(data.file, data.notes)
    check_something_to_train_on([train], classes)
    check_scored_classes(classes, val, chosen=False)
    note_shared_images([train], [val], notes)
    limit = {"the last of val_evaluator.proposal_nums": COCO_LIMITS[-1]}
    note_detection_limits(val, None, limit, notes)
    with ThreadPoolExecutor() as pool:
        faults = list(filter(None, pool.map(_decoding_fault, [*train.images, *val.images])))
    if faults:
        listing = "".join(f"\n  {path}" for path in faults)
        raise UsageError(f"These images do not decode. Replace or remove them:{listing}")
    return {"train": train, "val": val}, classes, list(dict.fromkeys(notes))


def _decoding_fault(image: ImageRecord) -> str | None:
    try:
        load_pixels(image.path)
    except UsageError:
        return image.path
    return None


def statistics(data: Annotations, classes: Classes) -> dict[str, Any]:
    counts, objects = data.counts(), list(data.objects())
    sizes = Counter(SIZES[bisect(SIZE_BOUNDS, item.area)] for item in objects)
    shapes = sorted(((i.width, i.height) for i in data.images), key=lambda s: s[0] * s[1])
    picks = {"smallest": 0, "median": len(shapes) // 2, "largest": -1} if shapes else {}
    per_image = [len(image.objects) for image in data.images] or [0]
    return {
        "file": str(data.file),
        "images": len(data.images),
        "boxes": {name: counts.get(name, 0) for name in classes},
        "box_sizes": {size: sizes[size] for size in SIZES},
        "masks": sum(item.mask is not None for item in objects),
        "crowd_regions": sum(item.crowd for item in objects),
        "empty_images": sum(not image.objects for image in data.images),
        "objects_per_image": {"median": median_low(per_image), "most": max(per_image)},
        "image_size": {name: "{}x{}".format(*shapes[place]) for name, place in picks.items()},
    }


def statistics_table(summary: Mapping[str, Mapping[str, Any]]) -> str:
    rows: list[list[Any]] = [["", *summary]]
    for key, first in next(iter(summary.values())).items():
        label, values = key.replace("_", " "), [split[key] for split in summary.values()]
        if isinstance(first, dict):
            rows += [[f"{label}: {name}", *(v.get(name, "") for v in values)] for name in first]
        elif key != "file":
            rows.append([label, *values])
    table = AsciiTable(rows)
    table.justify_columns = dict.fromkeys(range(1, len(rows[0])), "right")
    return "\n".join(
        [*(f"{name}: {split['file']}" for name, split in summary.items()), table.table]
    )


def sample_sheet(splits: Mapping[str, Annotations], classes: Classes) -> Image.Image:
    tiles = []
    for name, data in splits.items():
        for image in sorted(data.images, key=lambda i: (not i.objects, i.lot()))[: SAMPLES[name]]:
            pixels = open_image(image.path, image.ignore_orientation)
            caption = f"{name}: {Path(image.path).name}"
            tiles.append((caption, draw(pixels, true_marks(image, classes))))
    return sheet(tiles, columns=3)
