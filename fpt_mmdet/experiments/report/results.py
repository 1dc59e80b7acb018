"""What a report is made from, and the file that keeps it without the work directories."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ...errors import UsageError
from ...upstream.atomic_saving import write_atomically

FORMAT = 1
Scores = dict[str, float]  # by a key of `SCORES`, from 0 to 100
SCORES = {
    "bbox_mAP": "Box AP",
    "bbox_mAP_s": "Small",
    "bbox_mAP_m": "Medium",
    "bbox_mAP_l": "Large",
    "segm_mAP": "Mask AP",
    "segm_mAP_s": "Mask small",
    "segm_mAP_m": "Mask medium",
    "segm_mAP_l": "Mask large",
    "mAP": "VOC mAP",
    "mIoU": "mIoU",
}
HEADLINES = ("bbox_mAP", "segm_mAP", "mAP", "mIoU")


@dataclass
class Run:
    seed: int | None
    status: str  # 'finished', 'failed', 'unfinished' or 'not trained'
    cause: str = ""
    #: Each validation's iteration and scores. A finished run counts with its last.
    validations: list[tuple[int, Scores]] = field(default_factory=list)
    losses: list[tuple[int, float]] = field(default_factory=list)


@dataclass
class Variant:
    name: str
    runs: list[Run]
    #: `parameters`, `flops`, `seconds` and `memory_mb`, as far as they were measured.
    cost: dict[str, float] = field(default_factory=dict)
    #: Stands for the validation data. Variants that differ in it are not compared.
    scored_on: str = ""

    def scores(self, key: str) -> list[float]:
        last = [r.validations[-1][1] for r in self.runs if r.status == "finished" and r.validations]
        return [scores[key] for scores in last if key in scores]


@dataclass
class Results:
    title: str
    baseline: str
    variants: list[Variant]
    #: Others' figures, each with a `name`, a `source` and `scores`.
    published: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def reported(self) -> list[str]:
        """The scores that some row has."""
        quoted = {key for row in self.published for key in row["scores"]}
        return [k for k in SCORES if k in quoted or any(v.scores(k) for v in self.variants)]


def save_results(results: Results, path: Path) -> None:
    content = {"format": FORMAT, **asdict(results)}
    # A line to each run, so that a diff of a committed file can be read.
    text = re.sub(r' ?(\{"(?:name|seed)": )', r"\n\1", json.dumps(content))
    write_atomically(path, f"{text}\n".encode())


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    content = read_json(path)
    version = content.pop("format", None) if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise UsageError(f"{path} is not a file that `fpt sweep` or `fpt report` wrote.")
    if version > newest:
        raise UsageError(f"{path} has format {version}, which needs a newer fpt_mmdet.")
    return dict(content)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}") from None


def load_results(path: Path) -> Results:
    content = read_versioned(path, FORMAT)
    try:
        variants = [
            Variant(**{**variant, "runs": [Run(**run) for run in variant["runs"]]})
            for variant in content.pop("variants")
        ]
        return Results(**content, variants=variants)
    except (KeyError, TypeError) as error:
        raise UsageError(f"{path} is not a report's results.json ({error}).") from None
