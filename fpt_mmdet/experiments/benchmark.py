"""A config's cost, beside that of the same detector with FPN."""

import copy
from typing import Any

from mmdet.models.necks import FPN
from mmengine import Config, ConfigDict
from terminaltables import AsciiTable
from tqdm import tqdm

from ..config_tree import type_name
from ..errors import UsageError, check_count
from ..necks.fpn_compatible import option_names
from .measuring import in_own_process, measure
from .workloads import Size, count, detector_work, neck_work

Results = dict[str, dict[str, dict[str, float]]]  # by neck, then part, then figure
WORK = {"neck": neck_work, "detector": detector_work}
# Each figure's heading, and the unit that it is shown in.
COLUMNS = {
    "parameters": ("parameters, M", 1e6),
    "flops": ("GFLOPs", 1e9),
    "latency_seconds": ("latency, ms", 1e-3),
    "latency_mb": ("its memory, MB", 1),
    "step_seconds": ("training step, ms", 1e-3),
    "step_mb": ("its memory, MB", 1),
}


def with_fpn(cfg: ConfigDict) -> ConfigDict:
    """`cfg` with FPN in place of its neck, between the same backbone and heads."""
    baseline = copy.deepcopy(cfg)
    neck = cfg.model.neck[0] if isinstance(cfg.model.neck, list) else cfg.model.neck
    if not isinstance(neck.get("in_channels"), list) or not isinstance(
        neck.get("out_channels"), int
    ):
        raise UsageError(f"FPN cannot stand in for {type_name(neck)}, which lacks FPN's arguments.")
    kept = {key: value for key, value in neck.items() if key in option_names(FPN)}
    baseline.model.neck = {"num_outs": len(neck.in_channels), **kept, "type": "FPN"}
    return baseline


def benchmark_config(config: Config, size: Size, batch: int, repeats: int) -> Results:
    for name, value in (("--size", min(size)), ("--batch-size", batch), ("--repeats", repeats)):
        check_count(name, value)
    cfg = ConfigDict(config.to_dict())
    if not cfg.model.get("neck"):
        raise UsageError("The config's model has no neck to measure.")
    necks = cfg.model.neck if isinstance(cfg.model.neck, list) else [cfg.model.neck]
    configs = {"FPN": with_fpn(cfg), " + ".join(map(type_name, necks)): cfg}
    results: Results = {
        name: in_own_process(count, own, size, batch) for name, own in configs.items()
    }
    # The two necks take turns, so that a machine's drift reaches both alike.
    runs = [(p, mode, n) for p in WORK for mode in ("latency", "step") for n in configs]
    for part, mode, name in tqdm(runs, "measuring", leave=False, disable=None):
        found = measure(WORK[part], configs[name], size, batch, mode == "step", repeats=repeats)
        # The neck's process also made a backbone, which is no part of its cost.
        memory = found["extra_mb" if part == "neck" else "total_mb"]
        results[name][part].update({f"{mode}_seconds": found["seconds"], f"{mode}_mb": memory})
    return results


def benchmark_table(results: Results) -> str:
    rows: list[list[Any]] = [["", *(heading for heading, _ in COLUMNS.values())]]
    for part in WORK:
        for name, parts in results.items():
            figures = (f"{parts[part][key] / unit:,.1f}" for key, (_, unit) in COLUMNS.items())
            rows.append([f"{part}: {name}", *figures])
        if len(results) > 1:
            fpn, own = (parts[part] for parts in results.values())
            rows.append(["ratio", *(f"{own[k] / fpn[k]:.2f}x" if fpn[k] else "" for k in COLUMNS)])
    table = AsciiTable(rows)
    table.justify_columns = dict.fromkeys(range(1, len(rows[0])), "right")
    return str(table.table)
