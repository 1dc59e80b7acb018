"""Clean one annotation's box, mask, area and crowd flag."""

import math
import reprlib
from collections import Counter
from typing import Any

from pycocotools import mask as rle

from ..errors import UsageError
from .records import ImageRecord, Mask, Object

# Far outside any image. pycocotools takes memory in proportion to a polygon's outline.
MAX_COORDINATE = 1e6
FLAGS = {None: False, 0: False, 1: True, "0": False, "1": True, "false": False, "true": True}


def read_object(
    record: dict[str, Any], name: str, image: ImageRecord, notes: Counter[str]
) -> Object | None:
    """None if nothing of the object is inside its image."""
    mask = _read_mask(record.get("segmentation"), image, notes)
    x, y, width, height = _read_box(record.get("bbox"), mask, image, notes)
    area = record.get("area")
    if x < 0 or y < 0 or x + width > image.width or y + height > image.height:
        left, top = max(x, 0), max(y, 0)
        inside = min(x + width, image.width) - left, min(y + height, image.height) - top
        if min(inside) > 0 and max(width - inside[0], height - inside[1]) > 0.02:  # not rounding
            notes["boxes that overhang their image, clipped"] += 1
            area = None
        x, y, (width, height) = left, top, inside
    if width <= 0 or height <= 0:
        notes["boxes that are empty or outside their image, left out"] += 1
        return None

    if isinstance(area, str) and area.replace(".", "", 1).isdecimal():
        area = float(area)
    if not isinstance(area, int | float) or not 0 < area < MAX_COORDINATE**2:
        area = (mask and float(rle.area(encode_mask(mask, image)))) or width * height
    flags = record.get("iscrowd"), record.get("ignore")
    try:
        crowd = FLAGS[flags[0]] or FLAGS[flags[1]]
    except (KeyError, TypeError):
        raise UsageError(f"iscrowd and ignore must be 0 or 1, not {reprlib.repr(flags)}") from None
    # CVAT, which writes these attributes, sets iscrowd on every mask that was drawn with a brush.
    if crowd and isinstance(mask, dict) and "occluded" in str(record.get("attributes")):
        notes["CVAT brush masks with iscrowd 1, taken as ordinary objects"] += 1
        crowd = False
    return Object(name, (x, y, width, height), area, crowd, mask)


def encode_mask(mask: Mask, image: ImageRecord) -> dict[str, Any]:
    """The mask as compressed RLE."""
    if isinstance(mask, list):
        return rle.merge(rle.frPyObjects(mask, image.height, image.width))
    if isinstance(mask["counts"], list):
        return rle.frPyObjects(mask, image.height, image.width)
    return mask


def _numbers(values: Any, what: str) -> list[float]:
    try:
        if not isinstance(values, list):
            raise TypeError
        try:
            size = math.hypot(*values)
        except TypeError:  # numbers saved as text
            values = [float(value) for value in values]
            size = math.hypot(*values)
        if size <= MAX_COORDINATE * len(values) ** 0.5:  # false for NaN
            return values
    except (TypeError, ValueError, OverflowError):
        pass
    raise UsageError(f"its {what} must list coordinates in pixels, not {reprlib.repr(values)}")


def _read_box(box: Any, mask: Mask | None, image: ImageRecord, notes: Counter[str]) -> list[float]:
    if not box:
        if mask is None:
            raise UsageError("it has neither a bbox nor a segmentation")
        notes["missing boxes, taken from their masks"] += 1
        if isinstance(mask, dict):
            return rle.toBbox(encode_mask(mask, image)).tolist()
        xs, ys = ([value for polygon in mask for value in polygon[axis::2]] for axis in (0, 1))
        return [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
    box = _numbers(box, "bbox")
    if len(box) != 4:
        raise UsageError(f"its bbox must be [x, y, width, height], not {reprlib.repr(box)}")
    x, y, width, height = box
    if width < 0 or height < 0:
        notes["boxes with a negative width or height, turned round"] += 1
        return [min(x, x + width), min(y, y + height), abs(width), abs(height)]
    return box


def _read_mask(segmentation: Any, image: ImageRecord, notes: Counter[str]) -> Mask | None:
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        return _read_rle(segmentation, image)
    if not isinstance(segmentation, list):
        raise UsageError(
            f"its segmentation must be polygons or RLE, not {reprlib.repr(segmentation)}"
        )
    if not isinstance(segmentation[0], list) or _is_points(segmentation):  # one bare polygon
        segmentation = [segmentation]
    polygons = []
    for polygon in segmentation:
        if _is_points(polygon):
            polygon = [value for point in polygon for value in point]
        polygon = _numbers(polygon, "segmentation")
        if len(polygon) % 2:
            raise UsageError(f"its polygon has {len(polygon)} coordinates, which are not pairs")
        if len(polygon) >= 6:
            polygons.append(polygon)
        elif polygon:
            notes["polygons of fewer than three points, left out"] += 1
    return polygons or None


def _is_points(values: Any) -> bool:
    """Whether this is [[x, y], [x, y], ...]."""
    return (
        isinstance(values, list)
        and len(values) > 0
        and isinstance(values[0], list)
        and len(values[0]) == 2
        and all(isinstance(point, list) and len(point) == 2 for point in values)
    )


def _read_rle(segmentation: dict[str, Any], image: ImageRecord) -> Mask | None:
    counts, size = segmentation.get("counts"), [image.height, image.width]
    if counts in ([], ""):
        return None
    if segmentation.get("size") != size:
        raise UsageError(
            f"its RLE mask has the size {reprlib.repr(segmentation.get('size'))}, but"
            f" {image.name} has the height and width {size}"
        )
    if isinstance(counts, str):
        # pycocotools' alphabet; a character from 'P' on promises another after it.
        valid = "0" <= min(counts) <= max(counts) <= "o" and counts[-1] < "P"
        valid = valid and rle.area({"size": size, "counts": counts}) <= size[0] * size[1]
    else:
        valid = isinstance(counts, list) and all(type(n) is int and n >= 0 for n in counts)
        valid = valid and sum(counts or ()) == size[0] * size[1]
    if not valid:
        raise UsageError(f"its RLE counts do not describe a mask of the size {size}")
    return {"size": size, "counts": counts}
