"""Hooks that the tests' configs import, to watch a run from inside or to break it."""

import os
import resource
import signal
from pathlib import Path

import torch
from mmcv.transforms import TRANSFORMS
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from fpt_mmdet.upstream.image_sizes import current_image_sizes


@TRANSFORMS.register_module()
class CountLoads:
    def __call__(self, results):
        with open("loads.txt", "a") as file:
            file.write("x")
        return results


@HOOKS.register_module()
class SaveEachRank(Hook):
    def after_train(self, runner):
        parameters = dict(runner.model.named_parameters())
        torch.save(parameters, Path(runner.work_dir) / f"rank_{runner.rank}.pt")


@HOOKS.register_module()
class ReportPadding(Hook):
    def before_train(self, runner):
        runner.model.neck.transformer.register_forward_pre_hook(
            lambda module, inputs: print(
                f"padded: {module.geometry.masks(inputs[0])[0] is not None}", current_image_sizes()
            )
        )


@HOOKS.register_module()
class Mishap(Hook):
    """Happens before the iteration numbered `at`, from 1, on the last rank."""

    def __init__(self, what, at):
        self.what, self.at = what, at

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter + 1 == self.at and runner.rank == runner.world_size - 1:
            getattr(self, self.what)(runner, getattr(runner.model, "module", runner.model))

    def before_val_iter(self, runner, batch_idx, data_batch=None):
        if self.at == "val":
            getattr(self, self.what)(runner, None)

    def sigterm(self, runner, _):
        os.killpg(0, signal.SIGTERM)
        if runner.distributed:  # torchrun has a process group of its own
            os.kill(os.getppid(), signal.SIGTERM)

    def sigint(self, *_):
        os.killpg(0, signal.SIGINT)

    def death(self, *_):
        os.kill(os.getpid(), signal.SIGKILL)

    def nan_loss(self, _, model):
        model.bbox_head.loss_bbox.loss_weight = float("nan")

    def nan_gradient(self, _, model):
        model.bbox_head.retina_cls.bias.register_hook(lambda grad: grad * float("nan"))

    def full_disk(self, *_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
