"""Apply `--cfg-options`, and refuse settings that nothing would read."""

import inspect
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from mmcv.ops import batched_nms
from mmengine import Config, DictAction
from mmengine.optim import DefaultOptimWrapperConstructor
from mmengine.runner import Runner
from mmengine.utils.dl_utils import set_multi_processing
from torch.utils.data import DataLoader

from ..config_tree import type_name, walk
from ..errors import UsageError, suggestion
from .extras import registries

TOP_LEVEL = {
    *inspect.signature(Runner).parameters,
    *("channels_last", "compile_modules"),
    *("custom_imports", "runner_type", "find_unused_parameters", "sync_bn", "model_wrapper_cfg"),
    *("compile", "activation_checkpointing", "efficient_conv_bn_eval", "tta_model", "tta_pipeline"),
}
# Taken out of a dict before its class is built.
BUILDER_KEYS = (
    *("type", "_delete_", "_scope_", "priority", "constructor", "paramwise_cfg"),
    *("convert_to_iter_based", "requires_grad"),
)
# Dicts whose keys are the user's own words, or another library's.
OPEN_DICTS = ("custom_keys", "metainfo", "data_prefix", "init_kwargs", "dist_cfg", "compile")
READERS_OF_PLAIN_DICTS = (Runner, DataLoader, DefaultOptimWrapperConstructor, set_multi_processing)
VERSION_2_KEYS = {
    "fp16": "--amp",
    "data": "train_dataloader, val_dataloader and test_dataloader",
    "optimizer": "optim_wrapper.optimizer",
    "optimizer_config": "optim_wrapper.clip_grad",
    "lr_config": "param_scheduler",
    "runner": "train_cfg",
    "total_epochs": "train_cfg.max_epochs",
    "workflow": "train_cfg.val_interval",
    "evaluation": "val_evaluator and train_cfg.val_interval",
    "checkpoint_config": "default_hooks.checkpoint",
    "log_config": "default_hooks.logger",
    "resume_from": "--resume",
    "dist_params": "env_cfg.dist_cfg",
}


def parse_options(words: Sequence[str]) -> dict[str, Any]:
    """KEY=VALUE words, read as MMDetection's tools read them."""
    for word in words:
        if "=" not in word:
            raise UsageError(f"--cfg-options takes KEY=VALUE, not {word!r}.")
    parsed = Namespace()
    try:
        DictAction([], "options")(ArgumentParser(), parsed, words)
    except AssertionError as error:
        raise UsageError(f"--cfg-options: {error}") from None
    return parsed.options


def apply_options(cfg: Config, options: Mapping[str, Any]) -> None:
    before = cfg.to_dict()
    for key, value in options.items():
        parent, _, last = key.rpartition(".")
        if isinstance(value, dict):
            holder = dict(walk(cfg._cfg_dict)).get(parent, {})
            if holder.get(last, value) is None:
                del holder[last]  # MMEngine refuses to merge a dict into None
        try:
            cfg.merge_from_dict({key: value})
        except (KeyError, TypeError, AttributeError):
            raise UsageError(
                f"{key} cannot be set: the config has no dict of options at {parent}."
            ) from None
    after = cfg.to_dict()
    for key in options:
        _check_key(key, before, after)
    for key in VERSION_2_KEYS.keys() & before.keys():
        # A config may use such a name for a variable of its own, or inherit one from a base.
        own = re.search(rf"^{key}\s*=", _own_text(cfg), re.MULTILINE)
        if (own or key != "optimizer") and not _paths_holding(
            before, partial(_may_come_from, before[key])
        ):
            raise _version_2_error(key)


def _own_text(cfg: Config) -> str:
    """Without its bases'. A config from a checkpoint has no file."""
    file = Path(cfg.filename or "")
    return file.read_text("utf-8") if file.is_file() else ""


def _may_come_from(variable: Any, _: str, value: Any) -> bool:
    """Whether `value` may be `variable`, merged with a base config's."""
    if isinstance(value, dict) and isinstance(variable, dict):
        return bool(variable) and variable.items() <= value.items()
    return bool(value == variable)


def _version_2_error(key: str) -> UsageError:
    return UsageError(
        f"`{key}` is an MMDetection 2 setting, which version 3 ignores. Use {VERSION_2_KEYS[key]}."
    )


def _paths_holding(node: Any, matches: Any, prefix: str = "") -> list[str]:
    """The options below the first level of `node` whose key and value match."""
    return [
        f"{path}.{key}"
        for path, inner in walk(node, prefix)
        for key, value in inner.items()
        if path != prefix and (prefix or path.split(".")[0] in TOP_LEVEL) and matches(key, value)
    ]


def _check_key(option: str, before: Any, after: dict[str, Any]) -> None:
    first, *rest = parts = option.split(".")
    if first in VERSION_2_KEYS:
        raise _version_2_error(first)
    if first not in TOP_LEVEL:
        _check_top_level(option, first in before, before)
        return
    owner, node, before = None, after[first], before.get(first)
    for depth, key in enumerate(rest, 1):
        if isinstance(node, list | tuple):
            node = node[int(key)]
            before = before[int(key)] if isinstance(before, list | tuple) else None
            continue
        owner = node if _class_of(node) else owner
        if not isinstance(node, dict) or parts[depth - 1] in OPEN_DICTS:
            return
        known = isinstance(before, dict) and key in before
        new_hook = parts[:depth] == ["default_hooks"] and type_name(node.get(key))
        if not (known or new_hook or key in BUILDER_KEYS):
            _check_new_key(".".join(parts[:depth]), key, node, owner)
        node, before = node.get(key), before[key] if known else None


def _check_top_level(option: str, in_config: bool, config: dict[str, Any]) -> None:
    key = option.split(".")[0]
    places = _paths_holding(config, lambda name, _: name == key)
    if in_config and not places and config[key] is not None:
        places = _paths_holding(config, lambda _, value: value == config[key])
    imports = (config.get("custom_imports") or {}).get("imports", [])
    if in_config and not places and imports not in ([], ["fpt_mmdet"]):
        return  # the user's own code may read it
    if places:
        remedy = " Set " + " or ".join(places[:3]) + (", or use --data." if "root" in key else ".")
    else:
        remedy = suggestion(key, TOP_LEVEL)
    what = "a variable that the config has already used" if in_config else "not a setting"
    raise UsageError(f"--cfg-options {option} would have no effect: `{key}` is {what}.{remedy}")


def _check_new_key(path: str, key: str, node: dict[str, Any], owner: dict[str, Any] | None) -> None:
    """`owner` is `node`, or the nearest dict above it, that names a class."""
    owner_class = _class_of(owner)
    if owner_class and owner_class.__module__.startswith("fpt_mmdet.necks"):
        return  # they check their own options, with their allowed values
    names, closed = _parameters(owner_class) if owner_class and owner is node else ([], False)
    if key in names:
        return
    deeper = _paths_holding(node, lambda name, _: name == key, path)
    if not closed and not deeper and path != "default_hooks":
        classes = (_class_of(inner) for _, inner in walk(owner))
        readers = [*READERS_OF_PLAIN_DICTS, *(base for c in classes if c for base in c.__mro__)]
        readers += [batched_nms] if path.endswith(".nms") else []
        near = suggestion(key, names) if owner is node else ""
        if not near and any(key in _words(inspect.getmodule(reader)) for reader in readers):
            return
    siblings = [*(name for name in node if name != key), *names]
    remedy = f" Did you mean {deeper[0]}?" if deeper else suggestion(key, siblings)
    subject = f"{path} ({type_name(node)})" if type_name(node) else path
    raise UsageError(f"--cfg-options: {subject} has no option {key!r}.{remedy}")


def _class_of(node: Any) -> type | None:
    return next(_registered(type_name(node)), None) if type_name(node) else None


def _registered(name: str) -> Iterator[type]:
    for table in registries():
        if isinstance(found := table.get(name), type):
            yield found


def _parameters(kind: type) -> tuple[list[str], bool]:
    """The keywords that a class or its bases take, and whether it takes no others."""
    names: list[str] = []
    for base in kind.__mro__[:-1]:
        if "__init__" in vars(base):
            parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
            names += [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
            if not any(p.kind is p.VAR_KEYWORD for p in parameters):
                return names, True
    return names, False


@cache
def _words(module: Any) -> frozenset[str]:
    """A plain dict has no signature, but code cannot read a key that its source never mentions."""
    try:
        return frozenset(re.findall(r"\w+", inspect.getsource(module)))
    except (OSError, TypeError):  # built in
        return frozenset()
