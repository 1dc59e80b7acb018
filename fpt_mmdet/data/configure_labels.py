"""Point a segmentation config at a folder of label PNGs, and check that before it trains."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from ..config_tree import of_type
from ..errors import UsageError
from .classes import fit_heads, named_classes
from .label_folders import (
    CLASS_FILE,
    IGNORED,
    LAYOUT,
    count_pixels,
    find_pairs,
    find_split,
    read_class_names,
)

Node = dict[str, Any]


def prepare_label_data(
    cfg: Config, root: Path | None, options: Collection[str], trained: Mapping[str, Any] | None
) -> list[str]:
    """For training; or for testing, given the metainfo that the checkpoint was `trained` with."""
    datasets = {
        stage: found[0]
        for stage in ("train", "val", "test")
        if (found := of_type(cfg.get(f"{stage}_dataloader"), "LabelFolderDataset"))
    }
    if not datasets:
        if root is not None:
            raise UsageError(
                "--data needs a config for a folder of label PNGs, such as fcn_r18_fpt_quick. Here,"
                " set each loader's dataset.data_root instead."
            )
        return []
    notes: list[str] = []
    checked = ("train", "val") if trained is None else ("test",)
    for stage, dataset in datasets.items():
        if root is not None and (trained is None or stage == "test"):
            _use_folder(dataset, root, stage, trained, notes)
        elif stage in checked and not dataset.get("data_prefix"):
            raise UsageError(f"Name the data with --data DIR. {LAYOUT}")

    classes = _classes(list(datasets.values()), root, tuple((trained or {}).get("classes") or ()))
    ignore_index = _ignore_index(list(datasets.values()), trained or {})
    fit_heads(cfg.model, classes, options)
    for stage, dataset in datasets.items():
        about = {"classes": classes, "ignore_index": ignore_index}
        dataset.update(ignore_index=ignore_index, metainfo={**dataset.get("metainfo", {}), **about})
        if stage in checked:
            base, prefix = Path(dataset.get("data_root") or ""), dataset["data_prefix"]
            folders = base / prefix["img_path"], base / prefix["seg_map_path"]
            counts = count_pixels(
                find_pairs(*folders, dataset.get("part")), len(classes), ignore_index
            )
            _check_counts(dict(zip(classes, counts, strict=True)), stage, ignore_index, notes)
    return notes


def _use_folder(
    dataset: Node, root: Path, stage: str, trained: Mapping[str, Any] | None, notes: list[str]
) -> None:
    split = "train" if stage == "train" else "val"
    folders, part = find_split(root, split), None
    if find_split(root, "val") is None:
        test = find_split(root, "test")
        folders, part = (
            find_split(root, "train") or (None if test else find_split(root, "all")),
            split,
        )
        # One image stands for the folder, and knows it again after a move.
        known = _mark(folders, (trained or {}).get("holdout")) if folders else None
        if trained is None:
            dataset["metainfo"] = {**dataset.get("metainfo", {}), "holdout": known}
        elif known is None or known != trained.get("holdout"):
            folders, part = test or folders, None
        if folders and stage == ("val" if trained is None else "test"):
            share = "a fixed fifth" if part else "all"
            notes.append(f"There is no validation split, so {share} of {folders[0]} is scored.")
    if folders is None:
        raise UsageError(f"{root} has no {split} split of images and labels. {LAYOUT}")
    prefix = {"img_path": str(folders[0].absolute()), "seg_map_path": str(folders[1].absolute())}
    dataset.update(data_root=None, data_prefix=prefix, part=part)


def _mark(folders: tuple[Path, Path], wanted: str | None) -> str:
    """An image's name and size: the `wanted` one if it is there, or else the first."""
    marks = [f"{image.name} {image.stat().st_size}" for image, _ in find_pairs(*folders)]
    return wanted if wanted in marks else marks[0]


def _classes(datasets: list[Node], root: Path | None, stored: tuple[str, ...]) -> tuple[str, ...]:
    named = named_classes(datasets) or (read_class_names(root) if root else None)
    if named and stored and named != stored:
        raise UsageError(
            f"The checkpoint was trained on the classes {list(stored)}, not {list(named)}."
        )
    classes = stored or named
    if not classes:
        raise UsageError(
            f"Name the classes, from the label 0 on: one to a line in {CLASS_FILE} in the data"
            " folder, or as train_dataloader.dataset.metainfo.classes."
        )
    if not 2 <= len(classes) <= IGNORED:
        raise UsageError(
            f"Segmentation takes 2 to {IGNORED} classes with the background, not {len(classes)}."
        )
    return classes


def _ignore_index(datasets: list[Node], trained: Mapping[str, Any]) -> int | None:
    given = {dataset["ignore_index"] for dataset in datasets if "ignore_index" in dataset}
    if len(given) > 1:
        raise UsageError(f"The data sets' ignore_index differ: {given}. Set it for training only.")
    return next(iter(given), trained.get("ignore_index", IGNORED))


def _check_counts(
    counts: Mapping[str, int], stage: str, ignore_index: int | None, notes: list[str]
) -> None:
    present = [name for name, count in counts.items() if count]
    if stage == "train" and len(present) < 2:
        raise UsageError(
            f"The training labels hold only {present}, beside the ignore index {ignore_index}. If"
            " they are masks of 0 and 255, save them as 0 and 1."
        )
    absent = [n for i, n in enumerate(counts) if n not in present and i != ignore_index]
    if absent:
        notes.append(f"The {stage} labels have no pixel of: {', '.join(absent)}.")
