"""The demo's data: small flyers that look alike, and are birds by day but bats by night.

Only a large sun or moon at the far end of the image tells which, so a detector needs context from
another place and another scale. The set is built for that, and says nothing about COCO.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ("bird", "bat")
WIDTH, HEIGHT = 448, 128
FLYER_REACH = 120  # flyers stay this close to one end, and the sun or moon to the other
OVERSAMPLING = 2  # PIL draws no smooth edges
SKY, SUN, MOON, FLYER = (96, 124, 168), (255, 200, 40), (225, 230, 240), (24, 20, 28)
# A pair of wings, in a unit square.
WINGS = np.array([(0, 0), (0.5, 0.4), (1, 0), (0.85, 0.6), (0.5, 1), (0.15, 0.6)])


def _draw_scene(rng: np.random.Generator, night: bool) -> tuple[Image.Image, list[list[int]]]:
    """An image, and its flyers' boxes as [x, y, width, height]."""
    sky = tuple(int(channel) for channel in SKY + rng.integers(-25, 26, 3))
    image = Image.new("RGB", (WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING), sky)
    pen = ImageDraw.Draw(image)

    radius = rng.integers(30, 42)
    centre = np.array([WIDTH - radius - rng.integers(2, 14), rng.integers(radius, HEIGHT - radius)])
    disc = np.concatenate([centre - radius, centre + radius]) * OVERSAMPLING
    pen.ellipse(disc.tolist(), MOON if night else SUN)
    if night:
        pen.ellipse((disc + np.array([1, -0.4, 1, -0.4]) * radius).tolist(), sky)

    boxes = []
    cell = FLYER_REACH // 3  # one flyer to a cell, so that none overlap
    for place in rng.choice(9, rng.integers(2, 5), replace=False):
        size = rng.integers(18, 31) + rng.integers(-2, 3, 2)
        corner = np.array(divmod(place, 3)) * cell + 2 + rng.integers(0, cell - 2 - size)
        pen.polygon(((corner + WINGS * size) * OVERSAMPLING).ravel().tolist(), FLYER)
        boxes.append([*corner.tolist(), *size.tolist()])

    image = image.reduce(OVERSAMPLING)
    if rng.random() < 0.5:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        boxes = [[WIDTH - x - width, y, width, height] for x, y, width, height in boxes]
    return image, boxes


def write_context_set(root: Path, *, train: int = 800, val: int = 120, seed: int = 0) -> None:
    """Write a COCO-format folder with this many images in each split."""
    (root / "annotations").mkdir(parents=True, exist_ok=True)
    for number, (split, count) in enumerate({"train": train, "val": val}.items()):
        rng = np.random.default_rng([seed, number])
        (root / split).mkdir(exist_ok=True)
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for image_id in range(1, count + 1):
            label = image_id % 2
            image, boxes = _draw_scene(rng, night=CLASSES[label] == "bat")
            name = f"{image_id:04}.png"
            image.save(root / split / name, compress_level=1)
            images.append({"id": image_id, "file_name": name, "width": WIDTH, "height": HEIGHT})
            for box in boxes:
                ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": label + 1}
                shape = {
                    "bbox": box,
                    "segmentation": [(box[:2] + WINGS * box[2:]).ravel().tolist()],
                }
                annotations.append({**ids, **shape, "area": box[2] * box[3], "iscrowd": 0})
        categories = [{"id": label + 1, "name": name} for label, name in enumerate(CLASSES)]
        coco = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
        (root / "annotations" / f"{split}.json").write_text(json.dumps(coco))
