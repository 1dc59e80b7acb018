"""What a run shows on the console. Its log file keeps everything."""

import logging
import re
import sys
import warnings
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from tqdm import tqdm
from tqdm.contrib import DummyTqdmFile

# MMEngine's dumps of the environment, the config, the hooks and the optimizer's groups.
DUMPS = ("\n-----", "Config:\n", "Hooks will be executed", "paramwise_options --", "Exp name:")
# Warnings about nothing that a user can mend.
NOISE = (
    *('"FileClient" will be', '"HardDiskBackend" is the alias'),
    *("since its requires_grad=False", "The prefix is not set in metric"),
)
# The same, for Python's warnings from MMDetection and MMSegmentation.
WARNINGS = (
    *("DeprecationWarning: `num_anchors`", "The draw is False", "For binary segmentation"),
    *("``build_loss`` would be deprecated", "Default ``avg_non_ignore`` is False"),
    "torch.meshgrid: in an upcoming release",
)


def hide_idle_warnings() -> None:
    for start in WARNINGS:
        warnings.filterwarnings("ignore", re.escape(start), UserWarning)


def quieten(logger: logging.Logger) -> None:
    def is_shown(record: logging.LogRecord) -> bool:
        message = str(record.msg)
        return not message.startswith(DUMPS) and not any(noise in message for noise in NOISE)

    logger.handlers[0].addFilter(is_shown)


class ProgressBarHook(Hook):
    """A bar with the time left, in place of the lines that report iterations. For terminals."""

    priority = "LOW"

    def __init__(self) -> None:
        self.bars: list[Any] = []

    def before_run(self, runner: Runner) -> None:
        console = runner.logger.handlers[0]
        console.setStream(DummyTqdmFile(sys.stdout))
        console.addFilter(lambda record: "  eta: " not in str(record.msg))

    def _open(self, name: str, total: int, done: int = 0) -> None:
        options = {"file": sys.stdout, "dynamic_ncols": True, "smoothing": 0.05}
        self.bars.append(tqdm(desc=name, total=total, initial=done, leave=not self.bars, **options))

    def before_train(self, runner: Runner) -> None:
        self._open("train", runner.max_iters, runner.iter)

    def before_val_epoch(self, runner: Runner) -> None:
        self._open("validate", len(runner.val_dataloader))

    def before_test_epoch(self, runner: Runner) -> None:
        self._open("test", len(runner.test_dataloader))

    def _after_iter(self, runner: Runner, *_: Any, mode: str = "train", **__: Any) -> None:
        if mode == "train" and "train/loss" in runner.message_hub.log_scalars:
            loss = runner.message_hub.get_scalar("train/loss").mean(20)
            self.bars[-1].set_postfix_str(f"epoch {runner.epoch + 1}, loss {loss:.3f}", False)
        self.bars[-1].update()

    def _close(self, runner: Runner) -> None:
        self.bars.pop().close()

    after_train = after_val = after_test = _close
