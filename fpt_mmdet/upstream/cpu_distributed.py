"""Fault: distributed training fails on a machine without a GPU.

MMEngine selects a CUDA device, asks for NCCL and gives DDP a device id; and SyncBN needs a GPU.
"""

from functools import wraps
from typing import Any
from unittest import mock

import torch
from mmengine.device import get_device
from mmengine.dist import init_dist as upstream_init_dist
from mmengine.logging import print_log
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from mmengine.runner import runner as runner_module
from torch import nn


def init_dist(launcher: str, backend: str = "nccl", **options: Any) -> None:
    if get_device() != "cpu":
        return upstream_init_dist(launcher, backend, **options)
    # Each launcher's set-up is right but for this one call.
    with mock.patch.object(torch.cuda, "set_device"):
        return upstream_init_dist(launcher, "gloo", **options)


def install() -> None:
    runner_module.init_dist = init_dist
    upstream_ddp_init = MMDistributedDataParallel.__init__

    @wraps(upstream_ddp_init)
    def ddp_init(self: nn.Module, module: nn.Module, *args: Any, **options: Any) -> None:
        if get_device() == "cpu":
            options.pop("device_ids", None)
            if any(isinstance(layer, nn.SyncBatchNorm) for layer in module.modules()):
                print_log("SyncBN needs a GPU, so each process uses BatchNorm instead.", "current")
                module = revert_sync_batchnorm(module)
        upstream_ddp_init(self, module, *args, **options)

    MMDistributedDataParallel.__init__ = ddp_init
