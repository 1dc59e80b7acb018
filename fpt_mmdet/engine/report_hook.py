"""Leave a run's record: its seed and versions, metrics, curves and pictures."""

import json
import platform
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mmcv
import numpy as np
from mmengine.dist import is_main_process, master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..evaluation.curves import plot_curves
from ..evaluation.detections import as_marks, read_sample
from ..evaluation.pictures import draw, open_image, sheet
from ..upstream.atomic_saving import write_atomically
from ..version import __version__

HISTORY = "metric_history"  # in the message hub, and so in checkpoints
FINISHED = "finished"  # an empty file in the work directory of a run that reached its end
PACKAGES = (
    "torch",
    "torchvision",
    "mmdet",
    "mmengine",
    "numpy",
    "pycocotools",
    "hotcoco",
)
PICTURES = 9
SCORE_THRESHOLD = 0.3


def _plain(value: Any) -> Any:
    """MMSegmentation's scores are numpy's float32, which must stay numbers."""
    if isinstance(value, np.floating):
        return float(str(value))  # with no digits beyond its own
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _write_json(path: Path, content: Any) -> None:
    text = json.dumps(content, indent=1, ensure_ascii=False, default=_plain)
    write_atomically(path, text.encode(errors="backslashreplace"))


class RunReportHook(Hook):
    """Training reports into the work directory, and testing into its own log folder."""

    # First, to take the per-class figures out before they reach the log line.
    priority = 1

    def __init__(self) -> None:
        self.tiles: list[Any] = []
        self.sample_count, self.scored = 0, True

    @master_only
    def before_run(self, runner: Runner) -> None:
        versions = {"fpt_mmdet": __version__, **{name: version(name) for name in PACKAGES}}
        _write_json(
            Path(runner.log_dir) / "run.json",
            {
                "command": sys.argv,
                "trains": runner._train_loop is not None,
                "seed": int(runner.seed),
                "processes": runner.world_size,
                "versions": {
                    "python": platform.python_version(),
                    **versions,
                    "mmcv": mmcv.__version__,
                },
            },
        )

    @master_only
    def before_train(self, runner: Runner) -> None:
        (Path(runner.work_dir) / FINISHED).unlink(missing_ok=True)

    def _before_epoch(self, runner: Runner, mode: str = "train") -> None:
        self.tiles, self.sample_count = [], 0

    @master_only
    def _after_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: Any = None,
        outputs: Any = None,
        mode: str = "",
    ) -> None:
        if mode == "train":
            return
        dataset = getattr(runner, f"{mode}_dataloader").dataset
        spacing = max(1, len(dataset) // runner.world_size // PICTURES)
        for sample in outputs:
            wanted = self.sample_count % spacing == 0 and len(self.tiles) < PICTURES
            self.sample_count += 1
            drawable = "pred_instances" in sample or "pred_sem_seg" in sample
            if wanted and drawable and Path(sample.get("img_path", "")).is_file():
                self.scored = "pred_instances" in sample
                self.tiles.append(_picture(sample, dataset.metainfo["classes"]))

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        entry = {"epoch": runner.epoch, "iter": runner.iter, **metrics}
        history = [*(runner.message_hub.get_info(HISTORY) or ()), entry]
        runner.message_hub.update_info(HISTORY, history)
        self._report(Path(runner.work_dir), history, metrics)
        self._plot(runner)

    def after_test_epoch(self, runner: Runner, metrics: Any = None) -> None:
        self._report(Path(runner.log_dir), [dict(metrics)], metrics)

    def after_train(self, runner: Runner) -> None:
        self._plot(runner)
        if is_main_process():
            write_atomically(Path(runner.work_dir) / FINISHED, b"")
        runner.logger.info(f"The checkpoints, metrics and curves are in {runner.work_dir}.")

    def after_test(self, runner: Runner) -> None:
        runner.logger.info(f"The metrics and pictures are in {runner.log_dir}.")

    def _report(self, folder: Path, history: list[Any], metrics: dict[str, Any]) -> None:
        for key in [key for key in metrics if key.endswith("_per_class")]:
            del metrics[key]
        self._write(folder, history)

    @master_only
    def _write(self, folder: Path, history: list[Any]) -> None:
        _write_json(folder / "metrics.json", history)
        if self.tiles:
            footer = f"Predictions with a score of {SCORE_THRESHOLD} or more" * self.scored
            sheet(self.tiles, 3, footer).save(folder / "predictions.jpg", quality=90)

    @master_only
    def _plot(self, runner: Runner) -> None:
        scalars = runner.message_hub.log_scalars
        losses = {
            key.removeprefix("train/"): buffer.data[0]
            for key, buffer in scalars.items()
            if key.startswith("train/") and "loss" in key
        }
        history = runner.message_hub.get_info(HISTORY) or []
        plot_curves(losses, runner.iter, history, Path(runner.work_dir) / "curves.png")


def _picture(sample: Any, classes: list[str]) -> Any:
    marks = as_marks(read_sample(sample, classes, SCORE_THRESHOLD))
    image = open_image(sample.img_path, sample.get("ignore_orientation", False))
    return Path(sample.img_path).name, draw(image, marks)
