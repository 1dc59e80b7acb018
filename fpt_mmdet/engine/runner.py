"""MMEngine's runner, with the loops, hooks and checks that keep a run safe."""

import sys
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.model import BaseTTAModel, is_model_wrapper
from mmengine.runner import Runner
from mmengine.runner.checkpoint import CheckpointLoader
from torch.utils.data import DataLoader

from ..config_tree import of_type, type_name
from ..data.reader import forget_annotations
from ..errors import UsageError
from .checkpoint_hook import CarefulCheckpointHook
from .console import ProgressBarHook, quieten
from .divergence import FiniteLossHook
from .loops import ResumableEpochLoop, ResumableIterLoop
from .report_hook import RunReportHook
from .signals import ShieldedWorker
from .speed import speed_up
from .weights import load_weights
from .work_dir import claim

AP_METRICS = ("CheckedCocoMetric", "CocoMetric", "VOCMetric", "LVISMetric", "CityScapesMetric")
LOOPS = {"EpochBasedTrainLoop": ResumableEpochLoop, "IterBasedTrainLoop": ResumableIterLoop}


def _headline(metric: dict[str, Any]) -> str:
    if type_name(metric) != "IoUMetric":
        return "auto"  # the first figure
    wanted = metric.get("iou_metrics", "mIoU")
    name = wanted if isinstance(wanted, str) else wanted[0]
    return f"{metric['prefix']}/{name}" if metric.get("prefix") else name


class _HousekeepingHook(Hook):
    started = False

    def before_train_epoch(self, runner: "CarefulRunner") -> None:
        if not self.started:
            runner.save_config()
        self.started = True

    def before_run(self, runner: Runner) -> None:
        forget_annotations()  # the data sets have taken what they need

    def after_val_iter(self, runner: Runner, *_: Any, **__: Any) -> None:
        request = getattr(runner.train_loop, "stop_request", None)
        if request is not None and request.number:  # the loop saved before it validated
            runner.train_loop.stop(request.number)


class CarefulRunner(Runner):
    """Takes any MMDetection config. Loops and checkpoint hooks of the user's own are left alone."""

    @property
    def trains(self) -> bool:
        return self._train_loop is not None

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        super().setup_env(env_cfg)
        if self.trains and is_main_process():
            self._claim = claim(Path(self.work_dir))

    def build_logger(self, *args: Any, **options: Any) -> Any:
        logger = super().build_logger(*args, **options)
        quieten(logger)
        return logger

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> Any:
        speed_up(model, self.cfg)
        return super().wrap_model(model_wrapper_cfg, model)

    def dump_config(self) -> None:
        """Not yet: a test or a refused resume must leave the earlier checkpoints their config."""

    def save_config(self) -> None:
        source = Path(self.cfg.filename or "")
        if source.resolve() != (Path(self.work_dir) / source.name).resolve():  # the user's own
            super().dump_config()

    def register_default_hooks(self, hooks: dict[str, Any] | None = None) -> None:
        hooks = {"checkpoint": {"type": "CheckpointHook", "interval": 1}, **(hooks or {})}
        if type_name(hooks["checkpoint"]) == "CheckpointHook":
            scored = [
                m
                for m in of_type(self._val_evaluator, *AP_METRICS, "IoUMetric")
                if not m.get("format_only")
            ]
            best = {}
            if scored and "save_best" not in hooks["checkpoint"]:
                best = {"save_best": _headline(scored[0]), "rule": "greater"}
            hooks["checkpoint"] = {**best, **hooks["checkpoint"], "type": CarefulCheckpointHook}
        super().register_default_hooks(hooks)
        for hook in (FiniteLossHook(), RunReportHook(), _HousekeepingHook()):
            self.register_hook(hook)
        if sys.stdout.isatty() and is_main_process():
            self.register_hook(ProgressBarHook())

    def build_train_loop(self, loop: Any) -> Any:
        if isinstance(loop, dict):
            loop = dict(loop)
            if "by_epoch" in loop and "type" not in loop:
                loop["type"] = ResumableEpochLoop if loop.pop("by_epoch") else ResumableIterLoop
            loop["type"] = LOOPS.get(type_name(loop), loop.get("type"))
        return super().build_train_loop(loop)

    @staticmethod
    def build_dataloader(
        dataloader: Any, seed: int | None = None, diff_rank_seed: bool = False
    ) -> DataLoader[Any]:
        if isinstance(dataloader, dict) and not dataloader.get("num_workers"):
            dataloader = {**dataloader, "persistent_workers": False}  # torch refuses the pair
        loader = Runner.build_dataloader(dataloader, seed, diff_rank_seed)
        loader.worker_init_fn = ShieldedWorker(loader.worker_init_fn)
        return loader

    def _init_model_weights(self) -> None:
        # A resumed run loads every weight, and so needs no download.
        if not (self._resume and self._load_from):
            super()._init_model_weights()

    def load_checkpoint(self, filename: str, map_location: Any = "cpu", **_: Any) -> Any:
        checkpoint = CheckpointLoader.load_checkpoint(filename, map_location, logger="silent")
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        model = self.model
        while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
            model = model.module
        if self._resume:
            self._check_same_classes(checkpoint, filename)
            self._check_same_schedule(checkpoint, filename)
        fine_tuning = self.trains and not self._resume
        misfits = load_weights(model, checkpoint, filename, fine_tuning=fine_tuning)
        self.logger.info(f"Loaded {filename}." + "".join(f"\n  {line}" for line in misfits))
        self._has_loaded = True
        return checkpoint

    def _check_same_classes(self, checkpoint: Any, filename: str) -> None:
        stored = checkpoint["meta"].get("dataset_meta", {}).get("classes")
        current = getattr(self.train_dataloader.dataset, "metainfo", {}).get("classes")
        if stored and current and list(stored) != list(current):
            raise UsageError(
                f"{filename} was trained on the classes {list(stored)}, not {list(current)}. Resume"
                " with the same data, or fine-tune with --cfg-options load_from=FILE."
            )

    def _check_same_schedule(self, checkpoint: Any, filename: str) -> None:
        """The saved schedule replaces the config's, so a longer run would keep its last rate."""
        saved, built = checkpoint.get("param_schedulers"), self.param_schedulers
        if isinstance(saved, list) and isinstance(built, list):
            spans = [(state["begin"], state["end"]) for state in saved]
            if spans != (own := [(scheduler.begin, scheduler.end) for scheduler in built]):
                raise UsageError(
                    f"The learning rate's schedule in {filename} spans {spans}, but this config's"
                    f" spans {own}. Resume with the same length, data, batch size and number of"
                    " processes, or train on with --cfg-options load_from=FILE."
                )
