"""Check a COCO file's image records against the files that they name."""

import multiprocessing
import reprlib
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

from ..errors import UsageError
from .image_paths import ImageFolder
from .records import Id, ImageRecord

Header = tuple[tuple[int, int], int]
IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".tif",
    ".tiff",
    ".webp",
    ".ppm",
    ".pgm",
)
MANY_IMAGES, READERS = 10_000, 6
NAMES_TO_TRY = 50  # on each candidate folder
MAX_PIXELS = 178_956_970  # Pillow's own limit
TURNED_ORIENTATIONS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height


def read_images(
    records: dict[Id, dict[str, Any]], image_dirs: Sequence[Path], notes: Counter[str]
) -> tuple[Path, dict[Id, ImageRecord]]:
    """The folder that holds the images, and their checked records."""
    names = {id: _file_name(id, record) for id, record in records.items()}
    sample = list(names.values())[:: max(1, len(names) // NAMES_TO_TRY)]
    folder = max(map(ImageFolder, image_dirs), key=lambda f: sum(bool(f.find(n)) for n in sample))
    if len(names) >= MANY_IMAGES:
        print(f"Checking {len(names):,} images in {folder.root}", file=sys.stderr, flush=True)
    paths = _locate(names, folder, notes)

    images, undecided, evidence = {}, [], set()
    headers = _read_headers(list(paths.values()))
    for (id, record), (stored, orientation) in zip(records.items(), headers, strict=True):
        upright = stored[::-1] if orientation in TURNED_ORIENTATIONS else stored
        stated = _stated_size(record, names[id])
        if stated not in (None, stored, upright):
            raise UsageError(
                f"it says that {names[id]} (id {id!r}) is {stated[0]}x{stated[1]}, but"
                f" {paths[id]} is {upright[0]}x{upright[1]}. Use the images that were labelled,"
                " or correct the size and the boxes."
            )
        images[id] = image = ImageRecord(id, names[id], paths[id], *(stated or upright))
        if stated and stored != upright:
            image.ignore_orientation = stated == stored
            evidence.add(image.ignore_orientation)
        elif orientation != 1:
            undecided.append((image, stored))
        if orientation != 1:
            notes["images with an EXIF rotation"] += 1

    # Where its size cannot tell whether an image was labelled upright, the others in the file do.
    if undecided and len(evidence) > 1:
        raise UsageError(
            "some images were labelled with their EXIF rotation and some without, so it is unclear"
            f" for {undecided[0][0].name}. Save that image as it was labelled, without EXIF."
        )
    if evidence == {True}:
        for image, stored in undecided:
            image.ignore_orientation, (image.width, image.height) = True, stored
    as_stored = sum(image.ignore_orientation for image in images.values())
    notes["images labelled without their EXIF rotation, and read so"] += as_stored
    return Path(folder.root), images


def _file_name(id: Id, record: dict[str, Any]) -> str:
    name = record.get("file_name")
    if not isinstance(name, str) or not name:
        raise UsageError(f"the image with id {id!r} has no file_name. Add it.")
    return name


def _locate(names: dict[Id, str], folder: ImageFolder, notes: Counter[str]) -> dict[Id, str]:
    paths, missing = {}, []
    first_names: dict[str, str] = {}
    for id, name in names.items():
        path = folder.find(name)
        if path is None:
            missing.append(name)
            continue
        if path in first_names:
            if first_names[path] != name:
                raise UsageError(
                    f"the images {first_names[path]} and {name} both lead to {path}. Put each at"
                    f" its own file_name under {folder.root}."
                )
            notes["images that are listed more than once"] += 1
        if path != folder.exact(name):
            notes[f"images found in {folder.root} under another spelling or a shorter path"] += 1
        paths[id], first_names[path] = path, name
    if missing:
        raise UsageError(
            f"{len(missing)} of its {len(names)} images are missing from {folder.root}, such as"
            f" {', '.join(missing[:3])}. Add them, or remove them and their annotations."
        )
    return paths


def _read_headers(paths: list[str]) -> list[Header]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow's, on large images and on odd EXIF blocks
        if len(paths) < MANY_IMAGES or multiprocessing.current_process().daemon:
            return list(map(read_header, paths))
        # Processes, since Pillow parses headers in Python. They also hide a network disk's delays.
        with ProcessPoolExecutor(READERS, multiprocessing.get_context("fork")) as pool:
            return list(pool.map(read_header, paths, chunksize=500))


def read_header(path: str) -> Header:
    """The image's size as stored, and its EXIF orientation."""
    try:
        with Image.open(path) as image:
            size, orientation = image.size, 1
            # Pillow has already turned a TIFF's size, as OpenCV always turns its pixels.
            if "exif" in image.info and image.format != "TIFF":
                orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    except Image.DecompressionBombError:
        size = MAX_PIXELS, 2
    except (OSError, ValueError, SyntaxError) as error:
        raise UsageError(
            f"the image {path} does not decode ({error}). Replace it, or remove its record."
        ) from None
    if size[0] * size[1] > MAX_PIXELS:
        raise UsageError(f"{path} is over the limit of {MAX_PIXELS:,} pixels. Cut it into tiles.")
    return size, orientation if orientation in range(1, 9) else 1


def _stated_size(record: dict[str, Any], name: str) -> tuple[int, int] | None:
    size: tuple[Any, Any] = record.get("width"), record.get("height")
    try:
        width, height = (round(float(side or 0)) for side in size)
    except (TypeError, ValueError, OverflowError):
        raise UsageError(
            f"the width and height of {name} must be numbers, not {reprlib.repr(size)}."
        ) from None
    return (width, height) if width and height else None
