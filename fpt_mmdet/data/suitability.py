"""Check that a model and its data suit each other: masks, and the number of objects."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ..config_tree import of_type, walk
from ..errors import UsageError
from .classes import Classes
from .records import Annotations, Object


def check_something_to_train_on(files: list[Annotations], classes: Classes) -> None:
    objects = [item for data in files for item in islice(_trainable(data, classes), 1)]
    if not objects:
        data, counted = files[0], list(files[0].objects())
        raise UsageError(
            f"{data.file} leaves nothing to train on. Of its {len(counted)} objects inside their"
            f" images, {sum(item.crowd for item in counted)} have iscrowd 1, and"
            f" {sum(item.is_tiny for item in counted)} are under a pixel. It needs boxes in pixels,"
            " of the model's classes, with iscrowd 0."
        )


def _trainable(data: Annotations, classes: Classes) -> Iterator[Object]:
    return (o for o in data.objects() if o.name in classes and not o.crowd and not o.is_tiny)


def check_masks(data: Annotations, classes: Classes, notes: list[str]) -> None:
    names = set(classes)
    objects = [item for item in data.objects() if item.name in names and not item.crowd]
    lacking = sum(item.mask is None for item in objects)
    if objects and lacking == len(objects):
        raise UsageError(
            f"The config needs masks, but {data.file} has no segmentations. Use a box model such as"
            " retinanet or faster-rcnn, or export the labels with their polygons."
        )
    if lacking:
        notes.append(f"{data.file}: objects with no mask, ignored where masks count: {lacking}")


def allow_rle_masks(pipelines: Any, data: Annotations, notes: list[str]) -> None:
    """With poly2mask=False, MMDetection would silently ignore every object with an RLE mask."""
    loaders = [t for t in of_type(pipelines, "LoadAnnotations") if t.get("poly2mask") is False]
    if loaders and any(isinstance(o.mask, dict) and not o.crowd for o in data.objects()):
        notes.append(f"{data.file} has RLE masks, so masks are loaded as bitmaps (poly2mask=True).")
        for loader in loaders:
            loader["poly2mask"] = True


def note_detection_limits(
    data: Annotations, model: Any, metric_limits: dict[str, int], notes: list[str]
) -> None:
    """Say where images hold more objects than the model or a metric keeps."""
    per_class = [Counter(o.name for o in image.objects if not o.crowd) for image in data.images]
    model_limits = {
        f"{path}.{key}": node[key]
        for path, node in walk(model, "model")
        for key in ("max_per_img", "num_queries")
        if isinstance(node.get(key), int) and node[key] > 0 and ".train_cfg" not in path
    }
    for limits, counts, what in (
        (model_limits, [image.total() for image in per_class], "objects"),
        (metric_limits, [max(i.values(), default=0) for i in per_class], "objects of one class"),
    ):
        for option, limit in limits.items():
            if over := sum(count > limit for count in counts):
                notes.append(
                    f"{data.file}: {over} images hold more than {limit} {what} (up to"
                    f" {max(counts)}), so even perfect predictions miss some. Raise {option}."
                )


def note_shared_images(train: list[Annotations], val: list[Annotations], notes: list[str]) -> None:
    trained_on = {image.path for data in train for image in data.images}
    if shared := sum(image.path in trained_on for data in val for image in data.images):
        notes.append(f"{shared} validation images are trained on too, so AP is optimistic.")
