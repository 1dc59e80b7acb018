"""Everything that needs a GPU, within ten minutes. It needs no network, and saves as it goes."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from fpt_mmdet.data.context_set import write_context_set

from .recording import RESULTS, save

BUDGET_SECONDS = 570
UNTRAINED = ["init_cfg=None", "frozen_stages=-1", "norm_eval=False"]  # the backbone's


def _run_together(commands: dict[str, list[str]], limit: float, report: dict[str, Any]) -> None:
    """Each command's output goes to a log beside the results."""
    start, runs = time.monotonic(), {}
    for name, arguments in commands.items():
        with (RESULTS / f"{name}.log").open("w") as log:
            runs[name] = subprocess.Popen(
                [sys.executable, "-m", *arguments], stdout=log, stderr=log, start_new_session=True
            )
    for name, run in runs.items():
        try:
            status = run.wait(max(0, start + limit - time.monotonic()))
            report[name] = {"outcome": "failed" if status else "passed"}
        except subprocess.TimeoutExpired:
            os.killpg(run.pid, signal.SIGKILL)
            report[name] = {"outcome": "out of time"}
        report[name]["seconds"] = round(time.monotonic() - start)
        print(name, report[name], flush=True)
    save("gpu_check", {"steps": report})


def training_command(folder: Path, detector: str) -> list[str]:
    command = ["fpt_cli", "train", f"{detector}_r18_fpt_quick", f"--data={folder}"]
    command += [
        f"--work-dir={folder / 'work_dirs' / detector}",
        "--amp-dtype=bf16",
        "--cfg-options",
    ]
    command += ["train_cfg.max_epochs=2", "train_dataloader.batch_size=4"]
    return command + [f"model.backbone.{option}" for option in UNTRAINED]


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("gpu-check needs a GPU, and torch sees none.")
    deadline, report = time.monotonic() + BUDGET_SECONDS, dict[str, Any]()
    RESULTS.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_context_set(folder, train=400, val=40)
        # Nothing here is timed, so these share the GPU.
        commands = {name: training_command(folder, name) for name in ("retinanet", "mask-rcnn")}
        commands["tests"] = [
            "pytest",
            "-k",
            "cuda and not compiles_whole and not shared_memory",
            "-n",
            "6",
            "-q",
        ]
        _run_together(commands, 150, report)
        for file in folder.glob("work_dirs/*/metrics.json"):
            report[file.parent.name]["metrics"] = json.loads(file.read_bytes())[-1]
    for name, limit in (("gpu_kernels", 90), ("detectors", 130), ("gpu_training", BUDGET_SECONDS)):
        _run_together(
            {name: [f"benchmarks.{name}"]}, min(limit, deadline - time.monotonic()), report
        )
    sys.exit(any(step["outcome"] != "passed" for step in report.values()))


if __name__ == "__main__":
    main()
