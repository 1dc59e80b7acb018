"""The one reader of COCO files, for training, evaluation and `fpt check-data`."""

import gc
import json
import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import UsageError
from .ids import index_records, normal_id
from .images import read_images
from .objects import read_object
from .records import Annotations, Id, ImageRecord

MAX_FILE_BYTES = 4 * 2**30  # nine times COCO's training file
BACKGROUND_NAMES = ("background", "bg", "ignore")  # also between underscores


@contextmanager
def paused_gc() -> Iterator[None]:
    """The collector would scan millions of new records again and again, and free none."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def load_json(file: Path) -> Any:
    if not file.is_file():
        raise UsageError(
            f"There is no annotation file {file}. Give your data's folder with --data DIR, or"
            " correct `data_root` and `ann_file` in the config."
        )
    if file.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(f"{file} is over the limit of {MAX_FILE_BYTES >> 30} GiB. Split it.")
    try:
        with paused_gc():
            return json.loads(file.read_bytes())
    except RecursionError:
        raise UsageError(f"{file} is nested too deeply to be a COCO file.") from None
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8 text ({error}). Save it as UTF-8.") from None
    except ValueError as error:
        raise UsageError(f"{file} is not valid JSON ({error}). Export it again.") from None


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and "images" in content and "categories" in content


def read_annotations(file: str | Path, *image_dirs: str | Path) -> Annotations:
    """Read and check `file`, whose images are in the one of `image_dirs` that has most of them.

    Callers share the result until `forget_annotations`, so they must not change it.
    """
    file, folders = Path(file).absolute(), tuple(Path(d).absolute() for d in image_dirs)
    if file not in _read or _read[file][0] not in folders:
        with paused_gc():
            _read[file] = _read_file(file, folders)
    return _read[file][1]


def image_dir_of(annotations: Annotations) -> Path:
    return _read[annotations.file][0]


def forget_annotations() -> None:
    _read.clear()


_read: dict[Path, tuple[Path, Annotations]] = {}


def _read_file(file: Path, image_dirs: tuple[Path, ...]) -> tuple[Path, Annotations]:
    content = load_json(file)
    notes: Counter[str] = Counter()
    try:
        if not is_coco(content):
            raise UsageError(
                "it has no `images` and `categories`, so it is not a COCO file. Export as COCO."
            )
        images, categories, objects = (
            _section(content, name) for name in ("images", "categories", "annotations")
        )
        images_by_id = index_records("images", images, "file_name", objects, "image_id")
        categories_by_id = index_records("categories", categories, "name", objects, "category_id")
        names = {id: _class_name(id, category) for id, category in categories_by_id.items()}
        image_dir, records = read_images(images_by_id, image_dirs, notes)
        used = _attach_objects(objects, records, names, notes)
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from None
    if len({type(id) for id in records}) > 1:  # scoring sorts the ids
        for record in records.values():
            record.id = str(record.id)
    classes = _classes(categories_by_id, names, used, notes)
    return image_dir, Annotations(file, classes, list(records.values()), notes)


def _section(content: dict[str, Any], name: str) -> list[dict[str, Any]]:
    records = content.get(name) or []
    if not isinstance(records, list):
        raise UsageError(f"`{name}` must be a list, not {reprlib.repr(records)}.")
    for place, record in enumerate(records):
        if not isinstance(record, dict):
            raise UsageError(f"{name}[{place}] must be an object, not {reprlib.repr(record)}.")
    return records


def normal_name(name: object) -> str:
    """Without control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", unicodedata.normalize("NFC", str(name))).strip()


def _class_name(id: Id, category: dict[str, Any]) -> str:
    name = category.get("name")
    if not isinstance(name, str | int) or not normal_name(name):
        raise UsageError(f"the category with id {id!r} has no name. Give it one.")
    return normal_name(name)


def _attach_objects(
    objects: list[dict[str, Any]],
    images: dict[Id, ImageRecord],
    names: dict[Id, str],
    notes: Counter[str],
) -> set[Id]:
    """Returns the ids of the categories in use."""
    used = set()
    for place, record in enumerate(objects):
        try:
            image_id = normal_id(record.get("image_id"))
            category_id = normal_id(record.get("category_id"))
            if image_id not in images:
                raise UsageError(f"no image has its image_id, {image_id!r}")
            if category_id not in names:
                raise UsageError(f"no category has its category_id, {category_id!r}")
            image = images[image_id]
            if item := read_object(record, names[category_id], image, notes):
                image.objects.append(item)
        except UsageError as error:
            label = f" (id {reprlib.repr(record['id'])})" if "id" in record else ""
            raise UsageError(f"annotations[{place}]{label}: {error}. Mend or remove it.") from None
        used.add(category_id)
    return used


def _classes(
    categories: dict[Id, dict[str, Any]], names: dict[Id, str], used: set[Id], notes: Counter[str]
) -> dict[str, Id]:
    """One id for each real class, in the order of the ids where they are numbers."""
    parents = Counter(normal_name(c.get("supercategory")) for c in categories.values())
    used_names = {names[id] for id in used}
    classes: dict[str, Id] = {}
    for id in sorted(names) if all(isinstance(id, int) for id in names) else names:
        name = names[id]
        if id not in used:
            children = parents[name] - (normal_name(categories[id].get("supercategory")) == name)
            # COCO's own 'person' is its own parent, and a class even where a file has no people.
            if children or name in used_names or name.strip("_").lower() in BACKGROUND_NAMES:
                notes[f"unused background or parent category {name!r}, left out"] += 1
                continue
        if name in classes:
            notes[f"further ids of the class {name!r}, merged into it"] += 1
        classes.setdefault(name, id)
    return classes
