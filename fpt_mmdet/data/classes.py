"""Decide a run's classes, and hold the data and the model's heads to them."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ..config_tree import walk
from ..errors import UsageError, suggestion
from .reader import normal_name
from .records import Annotations

Classes = tuple[str, ...]


def named_classes(datasets: Sequence[dict[str, Any]]) -> Classes | None:
    """The classes that the data sets' `metainfo` names, which must all agree."""
    named = set()
    for dataset in datasets:
        metainfo = dataset.get("metainfo") or {}
        if "CLASSES" in metainfo:
            raise UsageError("metainfo's key is `classes`, in lower case, in MMDetection 3.")
        if classes := metainfo.get("classes"):
            # ('cat') is a string, not the tuple that it was meant to be.
            classes = classes if isinstance(classes, list | tuple) else [classes]
            named.add(tuple(map(normal_name, classes)))
    if len(named) > 1:
        first, second, *_ = sorted(named)
        raise UsageError(
            f"The data sets' metainfo.classes differ: {_some(first)} and {_some(second)}. Name"
            " the same classes in the same order, or name them for training only."
        )
    for classes in named:
        if twice := [name for name in classes if classes.count(name) > 1]:
            raise UsageError(f"metainfo.classes names {twice[0]!r} twice. Remove one.")
        return classes
    return None


def check_classes_exist(classes: Classes, files: Sequence[Annotations]) -> None:
    known = list(dict.fromkeys(name for file in files for name in file.category_ids))
    for name in classes:
        if name not in known:
            raise UsageError(
                f"The config's metainfo.classes names {name!r}, which {files[0].file} lacks."
                f"{suggestion(name, known)} The file has {_some(known)}. Correct the name, or"
                " remove `classes` to use the file's."
            )


def check_scored_classes(classes: Classes, file: Annotations, *, chosen: bool) -> None:
    """Refuse a validation file whose objects the model could not name.

    Args:
        chosen: The classes may be a deliberate subset, so that only a likely misspelling is wrong.
    """
    used = [name for name, count in file.counts().items() if count]
    absent = {name.lower(): name for name in classes if name not in file.category_ids}
    for name in used:
        if name in classes:
            continue
        near = difflib.get_close_matches(name.lower(), absent, n=1, cutoff=0.85)
        if near or not chosen or not set(used) & set(classes):
            hint = f" Did you mean {absent[near[0]]!r}?" if near else ""
            raise UsageError(
                f"{file.file} has objects of the class {name!r}, but the model's classes are"
                f" {_some(classes)}.{hint} Use the same categories in training and validation, or"
                " choose some with train_dataloader.dataset.metainfo.classes."
            )


def class_counts(model: Any) -> dict[str, int]:
    """Each class count in the model, by the option that sets it."""
    return {option: head[key] for option, head, key in _heads(model)}


def _heads(model: Any) -> Iterator[tuple[str, dict[str, Any], str]]:
    for path, node in walk(model, "model"):
        # These count something else: objectness, or the classes of a semantic map.
        if not {"rpn_head", "semantic_head"} & set(path.split(".")):
            for key in {"num_classes", "num_things_classes"} & node.keys():
                yield f"{path}.{key}", node, key


def fit_heads(model: Any, classes: Classes, fixed: Collection[str]) -> None:
    """Give every head the number of `classes`. The options in `fixed` must already have it."""
    for option, head, key in _heads(model):
        if option in fixed and head[key] != len(classes):
            raise UsageError(
                f"{option} is {head[key]}, but there are {len(classes)} classes:"
                f" {_some(classes)}. Set it to {len(classes)};"
                " a detector's background does not count."
            )
        # MaskFormer lists a weight for each class, and then the background's.
        weights = (head.get("loss_cls") or {}).get("class_weight")
        if isinstance(weights, list) and len(set(weights[: head[key]])) == 1:
            head["loss_cls"]["class_weight"] = weights[:1] * len(classes) + weights[head[key] :]
        head[key] = len(classes)


def _some(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return f"{list(names[:most])}{more}"
