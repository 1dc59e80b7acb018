"""Time a piece of work and find its peak memory, in a process of its own."""

import multiprocessing
import platform
import re
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import torch
from mmengine.device import get_device
from torch import Tensor

from ..errors import UsageError
from ..version import __version__

Work = Callable[[], object]
Result = dict[str, float]
Value = TypeVar("Value")


def describe_machine() -> dict[str, Any]:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "processor": processor[0] if processor else platform.machine(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "python": platform.python_version(),
        **{name: version(name) for name in ("torch", "mmdet")},
        "fpt_mmdet": __version__,
    }


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def _megabytes(*, peak: bool = False) -> float:
    """What torch has allocated on a GPU, or else the process's resident memory."""
    if torch.cuda.is_available():
        return (torch.cuda.max_memory_allocated() if peak else torch.cuda.memory_allocated()) / 1e6
    field = "VmHWM" if peak else "VmRSS"
    return (
        int(re.findall(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024e-6
    )


def _measure_here(
    prepare: Callable[..., Work], arguments: Any, repeats: int, warm_ups: int
) -> Result:
    torch.manual_seed(0)
    empty = _megabytes()
    work = prepare(*arguments)
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    else:
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    ready = _megabytes()
    times = [seconds(work) for _ in range(warm_ups + repeats)][warm_ups:]
    peak = _megabytes(peak=True)
    return {
        "seconds": round(statistics.median(times), 5),
        "extra_mb": round(peak - ready, 1),
        "total_mb": round(peak - empty, 1),
        "process_mb": round(peak),
    }


def in_own_process(function: Callable[..., Value], *arguments: Any) -> Value:
    # A server that has imported MMEngine has asked for CUDA, which its children then cannot use.
    context = multiprocessing.get_context("spawn" if torch.cuda.is_available() else "forkserver")
    multiprocessing.set_forkserver_preload(["fpt_mmdet", "torch._dynamo"])
    try:
        with ProcessPoolExecutor(1, context) as pool:
            return pool.submit(function, *arguments).result()
    except BrokenProcessPool:
        raise UsageError("The measurement was killed, most likely for lack of memory.") from None


def measure(
    prepare: Callable[..., Work], *arguments: Any, repeats: int = 3, warm_ups: int = 2
) -> Result:
    """The median time of `prepare(*arguments)()` after the warm-ups, and the peak memory.

    `extra_mb` leaves out what `prepare` made, `total_mb` includes it, and `process_mb` includes the
    libraries too.
    """
    return in_own_process(_measure_here, prepare, arguments, repeats, warm_ups)


def forward_or_step(
    function: Callable[..., Any],
    inputs: Sequence[Tensor],
    step: bool,
    dtype: torch.dtype | None = None,
) -> Work:
    """Call `function`, under autocast to `dtype`; as a training `step`, also go backward."""
    inputs = [x.to(get_device()).requires_grad_(step) for x in inputs]

    def work() -> None:
        with torch.set_grad_enabled(step), torch.autocast(get_device(), dtype, dtype is not None):
            out = function(*inputs)
        outs = [out] if isinstance(out, Tensor) else list(out)
        if step:
            torch.autograd.backward(outs, [x.detach() for x in outs])  # any dense direction does
        for x in inputs:
            x.grad = None

    return work
