"""Prepare a config for training or testing, and build its runner."""

import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from mmdet.registry import RUNNERS
from mmdet.utils import setup_cache_size_limit_of_dynamo
from mmengine import Config
from mmengine.runner import Runner
from mmengine.runner.checkpoint import CheckpointLoader

from ..data.configure import prepare_testing_data, prepare_training_data
from ..errors import UsageError
from .config_files import find_config
from .extras import import_extras, require_segmentation
from .options import apply_options
from .runner import CarefulRunner
from .test_time_augmentation import use_test_time_augmentation
from .weights import trained_metainfo
from .work_dir import plan_start

TRAINING_ONLY = (
    *("train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler"),
    *("val_dataloader", "val_cfg", "val_evaluator"),
)


def read_config(path: Path, *, imports: bool = True) -> Config:
    # So that `custom_imports` finds a user's module beside the config, or where the command runs.
    sys.path += [
        str(folder) for folder in (path.resolve().parent, Path.cwd()) if str(folder) not in sys.path
    ]
    try:
        return Config.fromfile(path, import_custom_modules=imports)
    except Exception as error:  # a config is the user's program
        if isinstance(error, ModuleNotFoundError) and "mmseg" in str(error):
            require_segmentation()
        cause = error.__context__ if isinstance(error, ImportError) and error.__context__ else error
        raise UsageError(f"{path} could not be read: {type(cause).__name__}: {cause}") from error


def load_config(
    name: str | Path, options: Mapping[str, Any] | None = None, work_dir: str | Path | None = None
) -> Config:
    path = find_config(name)
    cfg = read_config(path)
    import_extras(cfg)
    apply_options(cfg, options or {})
    if "model" not in cfg:
        raise UsageError(f"{path} has no `model`, so it is not a detector's config.")
    cfg.work_dir = str(work_dir or cfg.get("work_dir") or Path("work_dirs") / path.stem)
    cfg.setdefault("custom_imports", {"imports": ["fpt_mmdet"]})
    return cfg


def training_runner(
    cfg: Config, data: Path | None = None, options: Collection[str] = (), resume: str | None = None
) -> Runner:
    """A runner that is ready to `train()`.

    Args:
        data: A COCO-format folder, in place of the config's own files.
        options: The keys that the user has overridden, which `data` must not overwrite.
        resume: A checkpoint to go on from, or 'auto' for the newest good one.
    """
    notes = plan_start(cfg, resume)
    return _build(cfg, notes + prepare_training_data(cfg, data, options))


def testing_runner(
    cfg: Config,
    checkpoint: str,
    data: Path | None = None,
    options: Collection[str] = (),
    tta: bool = False,
) -> Runner:
    """A runner that is ready to `test()`, with the checkpoint's classes."""
    trained = trained_metainfo(CheckpointLoader.load_checkpoint(checkpoint, "cpu", logger="silent"))
    notes = prepare_testing_data(cfg, data, options, trained)
    cfg.merge_from_dict({"load_from": checkpoint, "resume": False, **dict.fromkeys(TRAINING_ONLY)})
    if tta:
        use_test_time_augmentation(cfg)
    return _build(cfg, notes)


def _build(cfg: Config, notes: list[str]) -> Runner:
    setup_cache_size_limit_of_dynamo()
    runner = RUNNERS.build(cfg) if "runner_type" in cfg else CarefulRunner.from_cfg(cfg)
    for note in dict.fromkeys(notes):
        runner.logger.warning(note)
    return runner
