"""A small clean COCO data set, and ways to save and read it."""

import copy
import json

import numpy as np
import torch
from PIL import Image
from pycocotools import mask as rle

from fpt_mmdet.data.reader import image_dir_of
from fpt_mmdet.evaluation.coco_metric import CheckedCocoMetric

CLASSES = ("cat", "dog", "café ☕")
WIDTH, HEIGHT = 96, 64
# Image, class, box. Some touch the image's edge.
OBJECTS = [
    (1, 1, [0, 4, 30, 20]),
    (1, 2, [50, 30, 46, 34]),
    (2, 3, [10, 10, 40, 44]),
    (3, 1, [60, 0, 20, 12]),
    (3, 2, [8, 40, 16, 16]),
]


def outline(x, y, width, height):
    return [x, y, x + width, y, x + width, y + height, x, y + height]


def encoded(box):
    return rle.merge(rle.frPyObjects([outline(*box)], HEIGHT, WIDTH))


def clean():
    """Image 4 has no objects."""
    return copy.deepcopy(
        {
            "info": {},
            "images": [
                {"id": i, "file_name": f"{i}.png", "width": WIDTH, "height": HEIGHT}
                for i in (1, 2, 3, 4)
            ],
            "categories": [{"id": i, "name": name} for i, name in enumerate(CLASSES, 1)],
            "annotations": [
                {"id": i, "image_id": image, "category_id": category, "bbox": box, "iscrowd": 0}
                | {"area": box[2] * box[3], "segmentation": [outline(*box)]}
                for i, (image, category, box) in enumerate(OBJECTS, 1)
            ],
        }
    )


def picture(number):
    """Grey, in 8-pixel blocks, so that JPEG and every colour mode keep it."""
    blocks = np.random.default_rng(number).integers(0, 256, (HEIGHT // 8, WIDTH // 8), np.uint8)
    return Image.fromarray(blocks.repeat(8, 0).repeat(8, 1)).convert("RGB")


def save(root, file="annotations/train.json", images="train", content=None):
    (root / images).mkdir(parents=True, exist_ok=True)
    for number in (1, 2, 3, 4):
        picture(number).save(root / images / f"{number}.png")
    (root / file).parent.mkdir(parents=True, exist_ok=True)
    (root / file).write_text(json.dumps(content or clean()))
    return root / file


def labels(data):
    """Each image's size and objects, with masks aside, in an order that ids cannot change."""
    return sorted(
        (i.width, i.height, sorted((o.name, o.box, o.area, o.crowd) for o in i.objects))
        for i in data.images
    )


def score(data, predictions, classes=CLASSES, **options):
    """`predictions` has a list of (class name, box) for each of `data`'s images."""
    metric = CheckedCocoMetric(str(data.file), str(image_dir_of(data)), **options)
    metric.dataset_meta = {"classes": classes}
    for image, found in zip(data.images, predictions, strict=True):
        boxes = torch.tensor([[x, y, x + w, y + h] for _, (x, y, w, h) in found]).view(-1, 4)
        instances = {
            "bboxes": boxes.double(),
            "scores": torch.linspace(1, 0.5, len(found)),
            "labels": torch.tensor([classes.index(name) for name, _ in found], dtype=torch.long),
        }
        if "segm" in metric.metrics:
            instances["masks"] = [encoded(box) for _, box in found]
        shape = image.height, image.width
        sample = {"img_id": image.id, "ori_shape": shape, "pred_instances": instances}
        metric.process({}, [sample])
    return metric.compute_metrics(metric.results)


def true_predictions():
    return [
        [(CLASSES[c - 1], box) for i, c, box in OBJECTS if i == image] for image in (1, 2, 3, 4)
    ]
