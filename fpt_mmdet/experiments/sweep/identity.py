"""What decides a run's result beside its config: its files, and the code's defaults."""

import hashlib
import inspect
import os
import sys
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mmengine import Config
from torch import nn

from ...config_tree import fingerprint, of_type, walk
from ...data.reader import read_annotations
from ...errors import UsageError


def forget_files() -> None:
    for cached in (_digest, _images, _listing):
        cached.cache_clear()


def data_identity(cfg: Config) -> list[str]:
    """Annotation files by their content, and images and label maps by their names and sizes."""
    found = []
    for _, node in walk([cfg.train_dataloader, cfg.val_dataloader]):
        root, prefix = node.get("data_root") or "", node.get("data_prefix") or {}
        if os.path.isfile(file := os.path.join(root, node.get("ann_file") or "")):
            found.append(_digest(file))
            if node.get("type") == "CheckedCocoDataset":
                found.append(_images(file, os.path.join(root, prefix.get("img", ""))))
        found += [
            _listing(os.path.join(root, prefix[k]))
            for k in ("img_path", "seg_map_path")
            if k in prefix
        ]
    return found


def weights_identity(cfg: Config) -> list[str]:
    names = [cfg.get("load_from"), *(i.get("checkpoint") for i in of_type(cfg.model, "Pretrained"))]
    files = [os.path.expanduser(name) for name in names if name and "://" not in name]
    for file in (file for file in files if not os.path.isfile(file)):
        raise UsageError(f"There is no checkpoint at {file}.")
    return list(map(_digest, files))


def code_identity(cfg: Config, model: nn.Module) -> list[Any]:
    """The weights' shapes, the defaults of our layers, and the user's own modules in full."""
    shapes = {name: tuple(getattr(x, "shape", ())) for name, x in model.state_dict().items()}
    defaults = {}
    for part in (m for m in model.modules() if type(m).__module__.startswith("fpt_mmdet.")):
        for kind in (type(part), *(type(x) for x in vars(part).values() if is_dataclass(x))):
            parameters = inspect.signature(kind).parameters.values()
            defaults[kind.__name__] = {
                p.name: p.default for p in parameters if p.default is not p.empty
            }
    imports = (cfg.get("custom_imports") or {}).get("imports") or ()
    names = {imports} if isinstance(imports, str) else set(imports)
    packages = tuple(f"{name}." for name in names if name.partition(".")[0] != "fpt_mmdet")
    own = [
        module for name, module in sorted(sys.modules.items()) if f"{name}.".startswith(packages)
    ]
    return [shapes, defaults, [_digest(m.__file__) for m in own if getattr(m, "__file__", None)]]


@cache
def _digest(file: str) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


@cache
def _images(file: str, folder: str) -> str:
    return fingerprint([os.path.getsize(i.path) for i in read_annotations(file, folder).images])


@cache
def _listing(folder: str) -> str:
    files = (file for file in Path(folder).rglob("[!.]*") if file.is_file())
    return fingerprint(sorted((file.name, file.stat().st_size) for file in files))
