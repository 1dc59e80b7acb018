"""Read what one training run left in its work directory."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from ...engine.runs import read_config
from ..sweep.jobs import FAILURE, status_of
from .results import SCORES, Run, Scores, read_json

LOSS_POINTS = 30
SCALARS = "vis_data/scalars.json"


class RunFolder:
    """A work directory of ours or of MMDetection's own, whose log folders are its sessions."""

    def __init__(self, path: Path) -> None:
        self.path = path
        begun = sorted(
            {file.parents[1] for file in path.glob("*/vis_data/config.py")}
            | {file.parent for file in path.glob("*/run.json")}
        )
        # A test logs no scalars, and neither does a resume that was refused.
        logged = [session for session in begun if (session / SCALARS).exists()]
        self.sessions = logged or [s for s in begun if _record(s).get("trains")]
        self.record = _record(self.sessions[-1]) if self.sessions else {}

    @cached_property
    def config(self) -> Config | None:
        """The one that the run trained with, which names its data and classes."""
        files = [session / "vis_data/config.py" for session in self.sessions[-1:]]
        file = next((f for f in (*files, *self.path.glob("*.py")) if f.is_file()), None)
        return None if file is None else read_config(file, imports=False)

    def read(self, seed: int | None = None) -> Run:
        """A sweep knows its runs' seeds, and which have not begun."""
        status, entries = status_of(self.path), list(self._entries())
        saved = self.path / "metrics.json"
        history = read_json(saved) if saved.exists() else _validations(entries)
        if seed is None:
            settings: Any = self.config or {}
            seed = self.record.get("seed", (settings.get("randomness") or {}).get("seed"))
            if status not in ("finished", "failed"):  # not every run leaves a mark at its end
                status = "finished" if _at_its_end(settings, history) else "unfinished"
        cause = (self.path / FAILURE).read_text("utf-8") if status == "failed" else ""
        validations = [(entry["iter"], _scores(entry)) for entry in history]
        return Run(seed, status, cause, validations, _losses(entries))

    def _entries(self) -> Iterator[dict[str, Any]]:
        for file in (session / SCALARS for session in self.sessions):
            for line in file.read_bytes().splitlines() if file.exists() else ():
                with suppress(ValueError):  # a killed run may leave half a line
                    yield json.loads(line)


def _record(session: Path) -> dict[str, Any]:
    return dict(read_json(file)) if (file := session / "run.json").exists() else {}


def _validations(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """From MMEngine's log, where a validation's step is an epoch or an iteration."""
    found, done = [], 0
    for entry in entries:
        if _scores(entry):
            found.append({**entry, "epoch": entry["step"], "iter": max(done, entry["step"])})
        elif "loss" in entry:
            done = entry["step"]
    return found


def _at_its_end(cfg: Any, history: list[dict[str, Any]]) -> bool:
    loop = cfg.get("train_cfg") or {}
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


def _losses(entries: list[dict[str, Any]]) -> list[tuple[int, float]]:
    by_step = {e["step"]: e["loss"] for e in entries if math.isfinite(e.get("loss", math.nan))}
    if not by_step:
        return []
    groups = np.array_split(np.array(sorted(by_step.items())), min(LOSS_POINTS, len(by_step)))
    return [(round(group[:, 0].mean()), round(float(group[:, 1].mean()), 4)) for group in groups]
