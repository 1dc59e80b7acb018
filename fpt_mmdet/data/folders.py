"""Find the splits of a COCO-format folder, in COCO's layout or a labelling tool's."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import UsageError
from .reader import is_coco, load_json, read_annotations
from .records import Annotations

SPLIT_WORDS = {
    "train": ("train", "training", "trainval"),
    "val": ("val", "valid", "validation", "minival", "eval"),
    "test": ("test", "testing"),
}
OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
IMAGE_FOLDERS = ("images", "JPEGImages", "data", "imgs")
SMALL_FILE_BYTES = 10**7
DEPTH = 3  # as in train/annotations/instances.json
HOW_TO_NAME = (
    "Keep one COCO file with 'train' in its name or folder and at most one with 'val', such as"
    " annotations/train.json and annotations/val.json; or leave out --data and set `ann_file` and"
    " `data_prefix` in the config."
)


def find_annotation_files(root: Path, notes: list[str]) -> dict[str, Path]:
    """The file of each split that `root` has: 'train', 'val' or 'test'; or of 'all', if unsplit."""
    if not root.is_dir():
        raise UsageError(f"The data folder {root} does not exist, or is not a folder.")
    files = sorted(_json_files(root, DEPTH))
    groups: dict[str, list[Path]] = {}
    for file in files:
        groups.setdefault(split_of(file.relative_to(root)), []).append(file)
    for split, group in groups.items():
        # A large file that has its split to itself is not parsed twice to see what it is.
        groups[split] = [
            file
            for file in group
            if (len(group) == 1 and file.stat().st_size > SMALL_FILE_BYTES) or _may_be_coco(file)
        ]
    groups = {split: group for split, group in groups.items() if group}
    if "train" in groups and "all" in groups:  # often the file that was split
        unused = _listing(root, groups.pop("all"), "Not used:")
        notes.append(f"{unused}. Only a name with 'train' or 'val' in it counts beside train's.")

    if not groups:
        raise UsageError(
            f"{root} has no COCO annotation file{_listing(root, files, ' among')}. Export your"
            " labels as COCO; labelme's one file for each image needs its labelme2coco script."
        )
    if len(groups) > 1 and len(groups.get("test", ())) > 1:
        del groups["test"]  # never used beside another split
    if any(len(group) > 1 for group in groups.values()) or ("all" in groups and len(groups) > 1):
        found = [file for group in groups.values() for file in group]
        raise UsageError(
            f"It is unclear which files in {root} to use.{_listing(root, found, ' It has')}."
            f" {HOW_TO_NAME}"
        )
    return {split: group[0] for split, group in groups.items()}


def read_split(root: Path, file: Path) -> Annotations:
    """Read an annotation file of `root`, wherever there its images are."""
    subset = file.stem.removeprefix("instances_")
    split = split_of(file.relative_to(root))
    beside = file.parent.parent if file.parent.name.lower() == "annotations" else file.parent
    bases = [base / name for base in (beside, root) for name in ("", *IMAGE_FOLDERS)]
    # The split's own folders come first, since splits may use the same image names.
    own = [
        folder
        for base in bases
        if base.is_dir()
        for folder in sorted(Path(entry.path) for entry in os.scandir(base) if entry.is_dir())
        if folder.name == subset or (split != "all" and split_of(Path(folder.name)) == split)
    ]
    own.sort(key=lambda folder: folder.name != subset)
    within = [folder / name for folder in own for name in ("", *IMAGE_FOLDERS)]
    folders = dict.fromkeys([*within, *bases, file.parent])
    return read_annotations(file, *(folder for folder in folders if folder.is_dir()))


def _json_files(folder: Path, depth: int) -> Iterator[Path]:
    for entry in os.scandir(folder):
        if entry.name.startswith((".", "__MACOSX", *OTHER_TASKS)):
            continue
        if entry.is_dir():
            if depth > 1 and entry.name != "work_dirs":
                yield from _json_files(Path(entry.path), depth - 1)
        elif entry.name.lower().endswith(".json"):
            yield Path(entry.path)


def split_of(relative: Path) -> str:
    for part in reversed(relative.parts):
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part)}
        splits = [split for split, known in SPLIT_WORDS.items() if words.intersection(known)]
        if len(splits) == 1:
            return splits[0]
    return "all"


def _may_be_coco(file: Path) -> bool:
    try:
        return is_coco(load_json(file))
    except UsageError:
        return True  # a damaged annotation file must not be passed over


def _listing(root: Path, files: list[Path], lead: str) -> str:
    names = [str(file.relative_to(root)) for file in files[:6]]
    more = f" and {len(files) - 6} more" if len(files) > 6 else ""
    return f"{lead} {', '.join(names)}{more}" if files else ""
