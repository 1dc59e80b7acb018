"""MMEngine's training loops, made to stop on a signal and to resume exactly."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import torch
from mmengine import dist
from mmengine.registry import LOOPS
from mmengine.runner import EpochBasedTrainLoop, IterBasedTrainLoop, Runner
from torch import nn

from ..errors import UsageError
from .batches import ResumableLoader, seed_from
from .checkpoint_hook import CarefulCheckpointHook
from .divergence import reporting_divergence
from .report_hook import HISTORY
from .signals import Stopped, StopRequest

EPOCH_IN_PROGRESS = "epoch_in_progress"  # in the message hub, and so in checkpoints


class _Resumable:
    """What the two loops share. It comes before one of MMEngine's loops among the bases."""

    runner: Any
    dataloader: ResumableLoader
    val_begin: int
    val_interval: int
    _iter: int
    _decide_current_val_interval: Any

    def __init__(self, runner: Runner, dataloader: Any, **options: Any) -> None:
        per_rank = runner._randomness_cfg.get("diff_rank_seed", False)
        loader = runner.build_dataloader(dataloader, runner.seed, per_rank)
        self.key, self.stop_request = (runner.seed, runner.rank), StopRequest()
        loop: Any = super()
        loop.__init__(runner, ResumableLoader(loader, self.key), **options)

    def run(self) -> nn.Module:
        with self.stop_request.listening():
            self.runner.call_hook("before_train")
            self._train()
            self.runner.call_hook("after_train")
        return self.runner.model

    def _train(self) -> None:
        raise NotImplementedError

    def run_iter(self, *batch: Any) -> None:
        # With a seed for each step, a checkpoint needs no generator state.
        seed = seed_from(*self.key, self._iter)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)
        loop: Any = super()
        with reporting_divergence(self.runner, batch[-1]):
            loop.run_iter(*batch)

        requested = torch.tensor(self.stop_request.number)
        dist.all_reduce(requested, "max")
        # Half-accumulated gradients are in no checkpoint.
        if requested and getattr(self.runner.optim_wrapper, "should_update", lambda: True)():
            self._save()
            dist.barrier()
            self.stop(int(requested))

    def _save(self) -> None:
        for hook in self.runner.hooks:
            if isinstance(hook, CarefulCheckpointHook):
                hook.save_resume_point(self.runner)

    def stop(self, number: int) -> None:
        self.runner.logger.warning(f"Stopped after iteration {self._iter}. Go on with --resume.")
        raise Stopped(number)

    def _validate_if_due(self, done: int, total: int) -> None:
        """`done` of `total` epochs or iterations are over."""
        self._decide_current_val_interval()
        due = done >= max(1, self.val_begin) and (done % self.val_interval == 0 or done == total)
        history = self.runner.message_hub.get_info(HISTORY) or [{}]
        if due and self.runner.val_loop is not None and history[-1].get("iter") != self._iter:
            self._save()  # so that a signal can end the validation at once
            for buffer in self.runner.model.buffers():  # score the BatchNorm that is saved
                dist.broadcast(buffer)
            self.runner.val_loop.run()


@LOOPS.register_module()
class ResumableEpochLoop(_Resumable, EpochBasedTrainLoop):
    def _train(self) -> None:
        if not self._done_in_epoch():  # a run may have ended during validation
            self._validate_if_due(self._epoch, self._max_epochs)
        while self._epoch < self._max_epochs and not self.stop_training:
            self.run_epoch()
            self._validate_if_due(self._epoch, self._max_epochs)

    def _done_in_epoch(self) -> int:
        begun = self.runner.message_hub.get_info(EPOCH_IN_PROGRESS)
        if begun is None:
            return 0
        if begun["length"] != len(self.dataloader):
            raise UsageError(
                f"An epoch had {begun['length']} iterations and now has {len(self.dataloader)}, so"
                " the schedule would not fit. Resume with the same data, batch size and number of"
                " processes, or fine-tune with --cfg-options load_from=FILE."
            )
        return self._iter - begun["first_iter"] if begun["epoch"] == self._epoch else 0

    def run_epoch(self) -> None:
        done = self._done_in_epoch()
        first_iter = self._iter - done
        begun = {"epoch": self._epoch, "first_iter": first_iter, "length": len(self.dataloader)}
        self.runner.message_hub.update_info(EPOCH_IN_PROGRESS, begun)
        self.runner.call_hook("before_train_epoch")
        self.runner.model.train()
        for index, batch in enumerate(self.dataloader.one_pass(first_iter, done), done):
            self.run_iter(index, batch)
        self.runner.call_hook("after_train_epoch")
        self._epoch += 1


@LOOPS.register_module()
class ResumableIterLoop(_Resumable, IterBasedTrainLoop):
    def _train(self) -> None:
        self.runner.call_hook("before_train_epoch")
        self._validate_if_due(self._iter, self._max_iters)
        batches = self._batches()
        while self._iter < self._max_iters and not self.stop_training:
            self.runner.model.train()
            self.run_iter(next(batches))
            self._validate_if_due(self._iter, self._max_iters)
        self.runner.call_hook("after_train_epoch")

    def _batches(self) -> Iterator[Any]:
        sampler, length = self.dataloader.batches.sampler, len(self.dataloader)
        endless = hasattr(sampler, "_infinite_indices")  # MMEngine's and MMDetection's alike
        for epoch in count(0 if endless else self._iter // length):
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
            yield from self.dataloader.one_pass(epoch * length, self._iter - epoch * length)
