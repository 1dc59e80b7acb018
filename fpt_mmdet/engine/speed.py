"""Mixed precision, compiling and memory layout: the settings that change speed alone."""

import ctypes
import os
import platform
from collections.abc import Mapping
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device
from torch import nn

from ..errors import UsageError, check_choice

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from malloc.h
DTYPES = {"fp16": "float16", "bf16": "bfloat16"}


def use_speed_settings(cfg: Config, amp: str | bool, compiled: bool, channels_last: bool) -> None:
    """`amp` is 'fp16', 'bf16', or True for the config's type or else the device's usual one."""
    if amp:
        on_cpu, wrapper = get_device() == "cpu", cfg.optim_wrapper
        dtype = DTYPES.get(str(amp)) or wrapper.get("dtype") or DTYPES["bf16" if on_cpu else "fp16"]
        if on_cpu and dtype == "float16":
            raise UsageError("fp16 needs a GPU, and torch sees none. Use --amp-dtype bf16.")
        # bf16 has float32's range, so its loss needs no scaling.
        loss_scale = "dynamic" if dtype == "float16" else {"enabled": False}
        wrapper.update(type="AmpOptimWrapper", dtype=dtype, loss_scale=loss_scale)
    if compiled:
        cfg.compile_modules = ["backbone", "neck"]
    if channels_last:
        cfg.channels_last = True


def keep_freed_memory() -> None:
    """Have glibc use a large tensor's memory again, as torch does on a GPU.

    By default it unmaps each one, and a step then spends a third of its time on page faults.
    """
    tuned = any(name.startswith("MALLOC_") for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not tuned:
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)


def speed_up(model: nn.Module, cfg: Mapping[str, Any]) -> None:
    """Apply the config's `channels_last` and `compile_modules`. Parameter names do not change."""
    if get_device() == "cpu":
        keep_freed_memory()
    if cfg.get("channels_last"):
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    parts = dict(getattr(model, "module", model).named_children())
    for name in cfg.get("compile_modules") or ():
        check_choice("Each of compile_modules", name, list(parts))
        # A neck picks its own layouts. Inductor fails on dynamic sizes if it picks them again.
        options: Any = {"layout_optimization": False} if name == "neck" else None
        parts[name].compile(dynamic=True, options=options)  # image sizes differ between batches
