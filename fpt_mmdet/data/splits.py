"""Choose what to train on and what to score, from a folder's annotation files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import UsageError
from .folders import HOW_TO_NAME, find_annotation_files, read_split
from .records import Annotations


class Split(NamedTuple):
    source: Annotations
    holdout: dict[str, Any] | None = None

    def read(self) -> Annotations:
        return self.source.part(self.holdout)


def training_splits(root: Path, notes: list[str]) -> tuple[Split, Split]:
    """The training and validation splits. A fixed part is held out if there is no second."""
    files = find_annotation_files(root, notes)
    file = files.get("train") or files.get("all")
    if file is None:
        found = " and ".join(map(str, files.values()))
        raise UsageError(f"{root} has no training split, only {found}. {HOW_TO_NAME}")
    train = read_split(root, file)
    if "val" in files:
        return Split(train), Split(read_split(root, files["val"]))
    val = _held_out(train, train.holdout_cutoff(), notes)
    return Split(train, {**(val.holdout or {}), "part": "train"}), val


def testing_split(root: Path, trained: Mapping[str, Any] | None, notes: list[str]) -> Split:
    """The validation split, or a folder's only split.

    Args:
        trained: The `file` and `cutoff` of the holdout that the model was trained with, if any.
    """
    files = find_annotation_files(root, notes)
    split = next(split for split in ("val", "train", "all", "test") if split in files)
    source = read_split(root, files[split])
    if split == "val":
        return Split(source)
    if trained is not None and source.was_split_by(trained):
        return _held_out(source, trained["cutoff"], notes)
    if "test" in files:
        source = read_split(root, files["test"])
    notes.append(f"There is no validation split, so all images of {source.file} are scored.")
    return Split(source)


def _held_out(source: Annotations, cutoff: int, notes: list[str]) -> Split:
    val = Split(source, {"part": "val", "cutoff": cutoff, "file": str(source.file)})
    notes.append(
        f"There is no validation split, so a seeded one holds out {len(val.read().images)} of the"
        f" {len(source.images)} images of {source.file}. It is the same in every run."
    )
    return val
