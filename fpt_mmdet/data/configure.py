"""Point a config at its data, and refuse before the first iteration what would go wrong later."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from mmdet.datasets import CocoDataset
from mmengine import Config

from ..config_tree import is_segmentation, of_type
from ..errors import UsageError
from ..evaluation.coco_metric import COCO_LIMITS
from . import classes as class_rules
from .classes import Classes
from .configure_labels import prepare_label_data
from .reader import forget_annotations, image_dir_of, read_annotations
from .splits import Split, testing_split, training_splits
from .suitability import (
    allow_rle_masks,
    check_masks,
    check_something_to_train_on,
    note_detection_limits,
    note_shared_images,
)

Node = dict[str, Any]
Sources = list[tuple[Node, Split]]
COCO_CLASSES = CocoDataset.METAINFO["classes"]


def prepare_training_data(cfg: Config, root: Path | None, options: Collection[str]) -> list[str]:
    """Set up the training and validation data. Returns what the log should say.

    Args:
        root: The folder given as `--data`. Without it, the config names its files.
        options: The keys given as `--cfg-options`, which must not be overwritten.
    """
    if is_segmentation(cfg):
        return prepare_label_data(cfg, root, options, None)
    forget_annotations()
    notes: list[str] = []
    splits = training_splits(root, notes) if root else (None, None)
    train = _sources(cfg, "train", splits[0], options)
    val = _sources(cfg, "val", splits[1], options)
    if not train:
        return notes
    files = [split.source for _, split in train]

    named = class_rules.named_classes([dataset for dataset, _ in train + val])
    if named:
        class_rules.check_classes_exist(named, files)
    classes = named or _classes_of(cfg, train, follow=root is not None)
    check_something_to_train_on([split.read() for _, split in train], classes)
    _use_classes(cfg, train + val, classes, options if root else None)
    for dataset, split in train:
        if split.holdout:  # stored in checkpoints, so that testing scores the same images
            dataset["metainfo"]["holdout"] = dict(split.holdout)
        if any(t.get("with_mask") for t in of_type(cfg.train_dataloader, "LoadAnnotations")):
            check_masks(split.read(), classes, notes)
            allow_rle_masks([cfg.train_dataloader, cfg.get("custom_hooks")], split.source, notes)
    _prepare_scoring(cfg, "val", val, classes, notes, chosen=named is not None)

    note_shared_images([s.read() for _, s in train], [s.read() for _, s in val], notes)
    if splits[1] is not None:  # so that the run's saved config can be tested as it is
        test = _sources(cfg, "test", splits[1], options)
        _use_classes(cfg, test, classes, options)
        _prepare_scoring(cfg, "test", test, classes, [], chosen=True)
    return notes


def prepare_testing_data(
    cfg: Config, root: Path | None, options: Collection[str], trained: Mapping[str, Any]
) -> list[str]:
    """Set up the test data, for a checkpoint whose data set had the metainfo `trained`."""
    if is_segmentation(cfg):
        return prepare_label_data(cfg, root, options, trained)
    forget_annotations()
    notes: list[str] = []
    split = testing_split(root, trained.get("holdout"), notes) if root else None
    test = _sources(cfg, "test", split, options)
    if not test:
        return notes
    datasets = [dataset for dataset, _ in test] + _coco_datasets(cfg.get("train_dataloader"))
    named, stored = class_rules.named_classes(datasets), tuple(trained.get("classes") or ())
    if named and stored and named != stored:
        raise UsageError(
            f"The checkpoint was trained on the classes {list(stored)}, but the config's"
            f" metainfo.classes is {list(named)}. Remove it to use the checkpoint's."
        )
    if named and not stored:
        class_rules.check_classes_exist(named, [split.source for _, split in test])
    classes = stored or named or _classes_of(cfg, test, follow=False)
    _use_classes(cfg, test, classes, options if root or stored else None)
    _prepare_scoring(cfg, "test", test, classes, notes, chosen=True)
    return notes


def _coco_datasets(loader: Any) -> list[Node]:
    return of_type(loader, "CocoDataset", "CheckedCocoDataset")


def _sources(cfg: Config, stage: str, split: Split | None, options: Collection[str]) -> Sources:
    """A stage's COCO data sets, switched to our reader, each with what it reads."""
    loader = cfg.get(f"{stage}_dataloader")
    datasets = _coco_datasets(loader)
    if split is None or loader is None:
        # The reader opens local files only.
        local = [d for d in datasets if not d.get("backend_args") and "://" not in _file_of(d)]
        sources = [(dataset, _configured_split(dataset)) for dataset in local]
    elif len(datasets) != 1:
        raise UsageError(
            f"--data needs one CocoDataset in {stage}_dataloader, which has {len(datasets)}. Name"
            " the files in the config instead."
        )
    else:
        for option in options:
            if option.startswith(stage) and {"ann_file", "data_root", "data_prefix"} & set(
                option.split(".")
            ):
                raise UsageError(f"--data and {option} both name the data. Use one of them.")
        images = {"img": str(image_dir_of(split.source))}
        datasets[0].update(data_root=None, ann_file=str(split.source.file), holdout=split.holdout)
        datasets[0]["data_prefix"] = images
        for metric in _coco_metrics(cfg, stage):
            metric["ann_file"] = None
        sources = [(datasets[0], split)]
    for dataset, _ in sources:
        dataset["type"] = "CheckedCocoDataset"
    return sources


def _file_of(dataset: Node) -> str:
    return os.path.join(dataset.get("data_root") or "", dataset.get("ann_file") or "")


def _configured_split(dataset: Node) -> Split:
    prefix = dataset.setdefault("data_prefix", {}).setdefault("img", "")
    images = os.path.join(dataset.get("data_root") or "", prefix)
    source = read_annotations(_file_of(dataset), images)
    # A run's saved config may since have been pointed at another file.
    if dataset.get("holdout") and not source.was_split_by(dataset["holdout"]):
        dataset["holdout"] = None
    return Split(source, dataset.get("holdout"))


def _classes_of(cfg: Config, sources: Sources, *, follow: bool) -> Classes:
    """The files' classes; or COCO's, if those hold them and a COCO model is not to `follow`."""
    classes = tuple(dict.fromkeys(n for _, split in sources for n in split.source.category_ids))
    if not classes:
        raise UsageError(f"{sources[0][1].source.file} has no classes, so nothing to train on.")
    counts = set(class_rules.class_counts(cfg.model).values())
    if not follow and counts == {len(COCO_CLASSES)} and set(classes) <= set(COCO_CLASSES):
        return COCO_CLASSES
    return classes


def _use_classes(
    cfg: Config, sources: Sources, classes: Classes, fixed: Collection[str] | None
) -> None:
    """`fixed` names the class counts that the user has set; None means all of them."""
    if fixed is None:
        fixed = class_rules.class_counts(cfg.model)
    class_rules.fit_heads(cfg.model, classes, fixed)
    for dataset, _ in sources:
        kept = {k: v for k, v in (dataset.get("metainfo") or {}).items() if k != "holdout"}
        dataset["metainfo"] = {**kept, "classes": classes}


def _coco_metrics(cfg: Config, stage: str) -> list[Node]:
    return of_type(cfg.get(f"{stage}_evaluator"), "CocoMetric", "CheckedCocoMetric")


def _prepare_scoring(
    cfg: Config, stage: str, sources: Sources, classes: Classes, notes: list[str], *, chosen: bool
) -> None:
    for _, split in sources:
        metrics = _coco_metrics(cfg, stage)
        if len(sources) > 1:  # each data set then has metrics of its own
            metrics = [m for m in metrics if _is_file(m.get("ann_file"), split.source.file)]
        class_rules.check_scored_classes(classes, split.read(), chosen=chosen)
        _prepare_metrics(cfg, stage, split, metrics, classes, notes)


def _is_file(name: str | None, file: Path) -> bool:
    return name is not None and Path(name).resolve() == file.resolve()


def _prepare_metrics(
    cfg: Config, stage: str, split: Split, metrics: list[Node], classes: Classes, notes: list[str]
) -> None:
    data, limits = split.read(), {}
    if not data.images:
        raise UsageError(f"{data.file} lists no images to score. Add some.")
    for metric in metrics:
        if metric.get("ann_file") and not _is_file(metric["ann_file"], data.file):
            raise UsageError(
                f"{stage}_evaluator.ann_file is {metric['ann_file']}, but {stage}_dataloader reads"
                f" {data.file}. Set it to the same file, or to None."
            )
        metric.update(type="CheckedCocoMetric", ann_file=str(data.file))
        metric["image_dir"] = str(image_dir_of(split.source))
        if not any(split.source.objects()) and not metric.get("format_only"):
            if stage == "val":
                raise UsageError(f"{data.file} has no objects to validate on. Add its labels.")
            notes.append(f"{data.file} has no labels, so the results are saved and not scored.")
            metric["format_only"] = True
        if metric.get("format_only"):
            metric["outfile_prefix"] = metric.get("outfile_prefix") or f"{cfg.work_dir}/results"
            continue
        if "segm" in metric.get("metric", ()):
            check_masks(data, classes, notes)
        limit = max(metric.get("proposal_nums") or COCO_LIMITS)
        limits[f"the last of {stage}_evaluator.proposal_nums"] = limit
    note_detection_limits(data, cfg.model, limits, notes)
