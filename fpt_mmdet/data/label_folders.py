"""Find and check a folder of images with a label PNG each. This needs no MMSegmentation."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..errors import UsageError
from .folders import split_of
from .images import IMAGE_SUFFIXES, TURNED_ORIENTATIONS, read_header
from .reader import normal_name
from .records import VALIDATION_SHARE

IMAGE_FOLDERS = ("images", "img_dir", "imgs", "jpegimages")
LABEL_FOLDERS = ("labels", "masks", "annotations", "ann_dir", "segmentationclass")
CLASS_FILE = "classes.txt"
IGNORED = 255  # what MMSegmentation's crops, padding and metric take for "no label"
LAYOUT = (
    "It needs images/SPLIT and labels/SPLIT, or SPLIT/images and SPLIT/labels, for the splits train"
    " and val; or just images and labels."
)


class Pair(NamedTuple):
    image: Path
    label: Path


def find_split(root: Path, split: str) -> tuple[Path, Path] | None:
    """The image and label folders of 'train', 'val' or 'test'; or of 'all', if it is unsplit."""
    if not root.is_dir():
        raise UsageError(f"The data folder {root} does not exist, or is not a folder.")
    images, labels = (
        [folder for folder in _folders(root) if _is_of(folder.relative_to(root), kinds, split)]
        for kinds in (IMAGE_FOLDERS, LABEL_FOLDERS)
    )
    if len(images) > 1 or len(labels) > 1:
        first, second = sorted(images if len(images) > 1 else labels)[:2]
        raise UsageError(f"It is unclear whether to use {first} or {second}. Rename one.")
    return (images[0], labels[0]) if images and labels else None


def _folders(root: Path) -> list[Path]:
    """Two levels deep."""
    top = [path for path in root.iterdir() if path.is_dir()]
    return [*top, *(Path(e.path) for path in top for e in os.scandir(path) if e.is_dir())]


def _is_of(relative: Path, kinds: tuple[str, ...], split: str) -> bool:
    others = [part for part in relative.parts if part.lower() not in kinds]
    if split == "all":
        return len(relative.parts) == 1 and not others
    return len(relative.parts) == 2 and len(others) == 1 and split_of(Path(others[0])) == split


def read_class_names(root: Path) -> tuple[str, ...] | None:
    if not (file := root / CLASS_FILE).is_file():
        return None
    try:
        names = tuple(map(normal_name, file.read_text("utf-8-sig").rstrip().splitlines()))
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as that.") from None
    if not names or not all(names) or len(set(names)) < len(names):
        raise UsageError(f"{file} needs a different name on each line, from the label 0 on.")
    return names


def _files(folder: Path, suffixes: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
    for file in sorted(folder.rglob("*")):
        relative = file.relative_to(folder)
        hidden = any(part.startswith((".", "__MACOSX")) for part in relative.parts)
        if file.suffix.lower() in suffixes and not hidden:
            yield normal_name(relative.with_suffix("").as_posix()), file


def find_pairs(images: Path, labels: Path, part: str | None = None) -> list[Pair]:
    """Each image with the label of its name. A `part`, 'train' or 'val', is a fixed share."""
    by_name, pairs = dict(_files(labels, (".png",))), dict[str, Pair]()
    for name, image in _files(images, IMAGE_SUFFIXES):
        if name not in by_name:
            raise UsageError(
                f"{image} has no label {labels / name}.png. Add it, or move the image."
            )
        if name in pairs:
            raise UsageError(f"{pairs[name].image} and {image} would share a label. Rename one.")
        pairs[name] = Pair(image, by_name[name])
    if len(pairs) < (2 if part else 1):
        raise UsageError(f"{images} has too few images to {'split' if part else 'use'}. Add some.")
    if part is None:
        return list(pairs.values())
    # By its name alone, so that adding images moves none from one part to the other.
    lots = {name: hashlib.sha256(name.encode(errors="replace")).digest()[0] for name in pairs}
    cutoff = min(max(256 * VALIDATION_SHARE, min(lots.values()) + 1), max(lots.values()))
    return [pair for name, pair in pairs.items() if (lots[name] < cutoff) == (part == "val")]


def read_labels(file: str | Path) -> np.ndarray:
    """The class of each pixel, [H, W]."""
    try:
        with Image.open(file) as image:
            labels = np.asarray(image.convert("RGB") if image.mode in ("RGBA", "LA") else image)
    except (OSError, ValueError, SyntaxError) as error:
        raise UsageError(f"The label {file} does not decode ({error}). Replace it.") from None
    if labels.ndim == 3 and (labels != labels[..., :1]).any():
        raise UsageError(
            f"The label {file} is in colour. Save each pixel's class number, in a grey or a palette"
            " PNG."
        )
    labels = labels[..., 0] if labels.ndim == 3 else labels
    return labels.astype(np.uint8) if labels.dtype == bool else labels


def count_pixels(pairs: list[Pair], classes: int, ignore_index: int | None) -> np.ndarray:
    """Check every pair, and return the number of pixels in each class."""

    def check(pair: Pair) -> np.ndarray:
        labels, (size, orientation) = read_labels(pair.label), read_header(str(pair.image))
        width, height = size[::-1] if orientation in TURNED_ORIENTATIONS else size
        if labels.shape != (height, width):
            raise UsageError(
                f"{pair.label} is {labels.shape[1]}x{len(labels)}, but its image is {width}x"
                f"{height}{' once turned as EXIF says' * (orientation != 1)}. Make them one size."
            )
        counts = np.bincount(labels.ravel(), minlength=classes)
        if ignore_index is not None and 0 <= ignore_index < len(counts):
            counts[ignore_index] = 0
        if counts[classes:].any():
            raise UsageError(
                f"{pair.label} has the value {classes + np.flatnonzero(counts[classes:])[0]}, but"
                f" the {classes} classes are 0 to {classes - 1}, and the ignore index is"
                f" {ignore_index}. Name more classes, set ignore_index, or mend the labels."
            )
        return counts[:classes]

    with ThreadPoolExecutor() as pool:
        return np.sum(list(pool.map(check, pairs)), 0)
