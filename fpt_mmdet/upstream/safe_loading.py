"""Fault: resuming, `load_from` and `DetInferencer` fail with `UnpicklingError`.

MMEngine's checkpoints hold log buffers and numpy values, which torch's safe loader refuses. This
allows exactly those, and applies the safe loader to downloads too, which MMEngine unpickles freely.
"""

import hashlib
import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any
from urllib.error import URLError
from urllib.parse import urlsplit

import numpy as np
import torch
from mmengine import ConfigDict
from mmengine.logging import HistoryBuffer
from mmengine.runner import checkpoint as mmengine_checkpoint
from safetensors import SafetensorError
from safetensors.torch import load_file

from ..errors import UsageError
from .detr_weights import convert_detr, is_transformers_detr
from .embedded_config import drop_executable_configs


def _history_statistic(owner: object, name: str) -> Callable[..., Any]:
    """Stands in for `getattr`, through which pickle refers to HistoryBuffer's methods."""
    if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
        raise pickle.UnpicklingError(f"It asks for the attribute {name!r} of {owner!r}.")
    return getattr(HistoryBuffer, name)


def _allowed_globals() -> list[Any]:
    rebuilders = {"_reconstruct": np.empty(0).__reduce__()[0], "scalar": np.int8().__reduce__()[0]}
    return [
        ConfigDict,  # a dict in a data set's metainfo
        HistoryBuffer,
        (_history_statistic, "builtins.getattr"),
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdU"},
        *(
            (function, f"numpy.{core}.multiarray.{name}")
            for name, function in rebuilders.items()
            for core in ("core", "_core")  # as saved under numpy 1 and 2
        ),
    ]


@contextmanager
def _safely(source: str) -> Iterator[None]:
    try:
        with torch.serialization.safe_globals(_allowed_globals()):
            yield
    except pickle.UnpicklingError as error:
        cause = str(error.__context__ or error).split(". ")[0]
        raise UsageError(
            f"{source} was not loaded: it is damaged, or could run code ({cause})."
        ) from error
    except (EOFError, RuntimeError, SafetensorError, LookupError, ValueError, OSError) as error:
        if isinstance(error, URLError | PermissionError):
            raise UsageError(f"{source} could not be read: {error}") from error
        raise UsageError(f"{source} is damaged or is not a checkpoint: {error}") from error


def load_from_local(filename: str, map_location: Any = None, mmap: bool = False) -> dict[str, Any]:
    path = Path(filename).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no checkpoint at {filename}.")
    with _safely(filename):
        if path.suffix == ".safetensors":
            weights = load_file(path)
            return convert_detr(weights) if is_transformers_detr(weights) else weights
        checkpoint = torch.load(path, map_location, weights_only=True, mmap=mmap)
    if not isinstance(checkpoint, dict):
        raise UsageError(f"{filename} is not a checkpoint: it holds no dict of weights.")
    return drop_executable_configs(checkpoint)


def load_url(url: str, **options: Any) -> dict[str, Any]:
    parts = urlsplit(url)
    name = Path(parts.path).name
    # torch's cache knows only the file's name, which would make one run's epoch_8.pth another's.
    if not re.search(r"[-_][a-f0-9]{8,}\.", name):
        name = f"{hashlib.sha256(url.encode()).hexdigest()[:12]}_{name}"
    # torch prints the whole URL, whose query may be a secret.
    with _safely(f"{parts.scheme}://{parts.hostname}{parts.path}"), redirect_stdout(StringIO()):
        checkpoint = torch.hub.load_state_dict_from_url(
            url, weights_only=True, file_name=name, **options
        )
    return drop_executable_configs(checkpoint)


def install() -> None:
    mmengine_checkpoint.CheckpointLoader.register_scheme("", load_from_local, force=True)
    mmengine_checkpoint.load_from_local = load_from_local
    mmengine_checkpoint.load_url = load_url
