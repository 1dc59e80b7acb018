"""MMEngine's checkpoint hook, made to leave a good checkpoint at every moment."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from ..upstream.atomic_saving import PARTIAL_SUFFIX, write_atomically
from .divergence import diverged
from .weights import first_non_finite

RESUME_POINT = "resume_{}.pth"  # by iteration


@HOOKS.register_module()
class CarefulCheckpointHook(CheckpointHook):
    """Removes a checkpoint only once its successor is written, and saves only finite weights."""

    saved_iter = 0
    _removals: list[str] | None = None

    def before_train(self, runner: Runner) -> None:
        super().before_train(runner)
        self.saved_iter = runner.iter
        if is_main_process():
            for leftover in Path(self.out_dir).glob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()

    def save_resume_point(self, runner: Runner) -> None:
        """Save between two iterations, unless this state is saved already."""
        if self.saved_iter == runner.iter:
            return
        name = RESUME_POINT.format(runner.iter)
        with self._saving(runner, runner.iter):
            path = self.file_backend.join_path(self.out_dir, name)
            runner.message_hub.update_info("last_ckpt", path)
            meta = {"epoch": runner.epoch, "iter": runner.iter}
            runner.save_checkpoint(self.out_dir, name, meta=meta, backend_args=self.backend_args)
            if is_main_process():
                write_atomically(Path(runner.work_dir) / "last_checkpoint", path.encode())
        runner.logger.info(f"Saved {path}.")

    def _save_checkpoint_with_step(self, runner: Runner, step: int, meta: dict[str, Any]) -> None:
        with self._saving(runner, meta["iter"]):
            super()._save_checkpoint_with_step(runner, step, meta)

    def _save_best_checkpoint(self, runner: Runner, metrics: dict[str, Any]) -> None:
        with self._removing_afterwards(runner):
            super()._save_best_checkpoint(runner, metrics)

    @contextmanager
    def _saving(self, runner: Runner, iteration: int) -> Iterator[None]:
        # A finite loss can still have had non-finite gradients.
        if weight := first_non_finite(dict(runner.model.named_parameters())):
            raise diverged(runner, f"the weights of {weight} are not finite")
        with self._removing_afterwards(runner) as removals:
            yield
            removals += map(str, Path(self.out_dir).glob(RESUME_POINT.format("*")))
        self.saved_iter = iteration

    @contextmanager
    def _removing_afterwards(self, runner: Runner) -> Iterator[list[str]]:
        if self._removals is not None:  # saving the best also saves the latest again
            yield self._removals
            return
        self._removals = removals = list[str]()
        self.file_backend.remove = removals.append
        try:
            yield removals
        finally:
            del self.file_backend.remove
            self._removals = None
        info = runner.message_hub.runtime_info
        current = {path for key, path in info.items() if key.startswith(("best_ckpt", "last_ckpt"))}
        for path in set(removals) - current if is_main_process() else ():
            # A resumed state may name another run's best checkpoint.
            if Path(path).parent == Path(self.out_dir):
                self.file_backend.remove(path)
