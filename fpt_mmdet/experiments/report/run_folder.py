"""Read what one training run left in its work directory."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from ...engine.runs import read_config
from ..sweep.jobs import FAILURE, status_of
from .results import SCORES, Run, Scores, read_json

LOSS_POINTS = 30


def is_run_folder(folder: Path) -> bool:
    return bool(_sessions(folder))


def saved_config(folder: Path) -> Config | None:
    """The config that the run trained with, which names its data and classes."""
    files = [session / "vis_data/config.py" for session in _sessions(folder)[-1:]]
    files += [file for file in folder.glob("*.py")]
    file = next((file for file in files if file.is_file()), None)
    return None if file is None else read_config(file)


def read_run(folder: Path, seed: int | None = None) -> Run:
    sessions, status = _sessions(folder), status_of(folder)
    history = read_json(folder / "metrics.json") if (folder / "metrics.json").exists() else []
    if seed is None and sessions:
        seed = read_json(sessions[-1] / "run.json")["seed"]
        if status != "finished":  # the first release left no mark of its end
            status = "finished" if _reached_its_end(folder, history) else "unfinished"
    return Run(
        seed,
        status,
        (folder / FAILURE).read_text("utf-8") if status == "failed" else "",
        [(entry["iter"], _scores(entry)) for entry in history],
        _losses(sessions),
    )


def _sessions(folder: Path) -> list[Path]:
    """The log folders of training, oldest first. Those of tests hold metrics of their own."""
    started = sorted(file.parent for file in folder.glob("*/run.json"))
    return [session for session in started if _trained(read_json(session / "run.json"), session)]


def _trained(record: dict[str, Any], session: Path) -> bool:
    return bool(record.get("trains", not (session / "metrics.json").exists()))


def _reached_its_end(folder: Path, history: list[dict[str, Any]]) -> bool:
    cfg = saved_config(folder)
    loop = (cfg and cfg.get("train_cfg")) or {}
    ends = (("epoch", loop.get("max_epochs")), ("iter", loop.get("max_iters")))
    return bool(history) and any(history[-1][unit] == end for unit, end in ends)


def _scores(entry: dict[str, Any]) -> Scores:
    scores: Scores = {}
    for name, value in entry.items():
        key = name.rpartition("/")[2]
        # COCO's score is -1 for a size that no object has.
        if key in SCORES and isinstance(value, int | float) and value >= 0:
            scores.setdefault(key, round(value * (1 if key == "mIoU" else 100), 2))
    return scores


def _losses(sessions: list[Path]) -> list[tuple[int, float]]:
    by_step = {}
    for file in (session / "vis_data/scalars.json" for session in sessions):
        for line in file.read_bytes().splitlines() if file.exists() else ():
            with suppress(ValueError):  # a killed run may leave half a line
                entry = json.loads(line)
                if math.isfinite(entry.get("loss", math.nan)):
                    by_step[entry["step"]] = entry["loss"]
    if not by_step:
        return []
    groups = np.array_split(np.array(sorted(by_step.items())), min(LOSS_POINTS, len(by_step)))
    return [(round(group[:, 0].mean()), round(float(group[:, 1].mean()), 4)) for group in groups]
