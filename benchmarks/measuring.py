"""Time a piece of work and find its peak memory, in a process of its own."""

import json
import multiprocessing
import platform
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

Work = Callable[[], object]
Result = dict[str, float]
RESULTS = Path(__file__).parent / "results"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _status_mb(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found is not None
    return int(found[1]) * 1024 / 1e6


def _seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def _measure_here(
    prepare: Callable[..., Work], arguments: Any, repeats: int, onednn: bool
) -> Result:
    torch.manual_seed(0)
    torch.backends.mkldnn.enabled = onednn  # type: ignore[assignment]
    work = prepare(*arguments)
    on_gpu = torch.cuda.is_initialized()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = torch.cuda.memory_allocated() / 1e6 if on_gpu else _status_mb("VmRSS")
    first = _seconds(work)
    peak = torch.cuda.max_memory_allocated() / 1e6 if on_gpu else _status_mb("VmHWM")
    times = [_seconds(work) for _ in range(repeats)] or [first]
    return {
        "seconds": round(statistics.median(times), 4),
        "extra_mb": round(peak - before),
        "peak_mb": round(peak),
    }


def measure(
    prepare: Callable[..., Work], *arguments: Any, repeats: int = 3, onednn: bool = True
) -> Result:
    """The median time of `prepare(*arguments)()` after a first call, and that call's memory.

    With no repeats, the first call is timed too. On a CPU the memory is the resident set.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["fpt_mmdet"])
    with ProcessPoolExecutor(1, context) as pool:
        result = pool.submit(_measure_here, prepare, arguments, repeats, onednn).result()
    print(prepare.__name__, *arguments, "" if onednn else "without oneDNN", result, flush=True)
    return result


def save(name: str, results: dict[str, Any]) -> None:
    """Write the results with the hardware and the versions that gave them."""
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = {
        "processor": processor[0] if processor else platform.machine(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if DEVICE == "cuda" else None,
        "python": platform.python_version(),
        "torch": version("torch"),
    }
    RESULTS.mkdir(exist_ok=True)
    file = RESULTS / f"{name}{'_cuda' if DEVICE == 'cuda' else ''}.json"
    file.write_text(json.dumps({"machine": machine, **results}, indent=1) + "\n")
    print(json.dumps(results.get("ratios", {}), indent=1), f"Saved {file}", sep="\n")


def ratio(slow: Result, fast: Result, key: str = "seconds") -> float:
    return round(slow[key] / fast[key], 2)


def forward_or_step(function: Callable[..., Any], inputs: list[torch.Tensor], step: bool) -> Work:
    """Call `function`; as a training `step`, also find the gradients of its inputs and weights."""
    inputs = [x.to(DEVICE).requires_grad_(step) for x in inputs]

    def work() -> None:
        with torch.set_grad_enabled(step):
            out = function(*inputs)
        outs = [out] if isinstance(out, torch.Tensor) else list(out)
        if step:
            torch.autograd.backward(outs, [x.detach() for x in outs])  # any dense direction does
        for x in inputs:
            x.grad = None

    return work
