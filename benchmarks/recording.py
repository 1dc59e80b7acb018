"""Measure aloud, and save results with the hardware and the versions that gave them."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from fpt_mmdet.engine.speed import keep_freed_memory
from fpt_mmdet.experiments import measuring
from fpt_mmdet.experiments.measuring import Result, Work

RESULTS = Path(os.environ.get("FPT_RESULTS") or Path(__file__).parent / "results")


def measure(
    prepare: Callable[..., Work], *arguments: Any, repeats: int = 3, warm_ups: int = 1
) -> Result:
    result = measuring.measure(prepare, *arguments, repeats=repeats, warm_ups=warm_ups)
    print(
        prepare.__name__,
        *(str(getattr(x, "__name__", x))[:40] for x in arguments),
        result,
        flush=True,
    )
    return result


def without_onednn(prepare: Callable[..., Work], *arguments: Any) -> Work:
    """The work on torch's default matrix products, as its peers have them."""
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    return prepare(*arguments)


def with_memory_kept(prepare: Callable[..., Work], *arguments: Any) -> Work:
    """The work as it runs inside our commands."""
    keep_freed_memory()
    return prepare(*arguments)


def save(name: str, results: dict[str, Any]) -> None:
    machine = measuring.describe_machine()
    RESULTS.mkdir(parents=True, exist_ok=True)
    file = RESULTS / f"{name}{'_cuda' if machine['gpu'] else ''}.json"
    file.write_text(json.dumps({"machine": machine, **results}, indent=1) + "\n")
