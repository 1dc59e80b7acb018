"""A report's table, as figures and as text that no format has escaped yet."""

from collections import Counter
from statistics import fmean
from typing import Any, NamedTuple

from .results import HEADLINES, SCORES, Results, Variant
from .uncertainty import CONFIDENCE, difference, spread

# Each cost's heading, unit and decimals.
COSTS = {
    "parameters": ("Params, M", 1e6, 2),
    "flops": ("GFLOPs", 1e9, 2),
    "seconds": ("Latency, ms", 1e-3, 1),
    "memory_mb": ("Memory, MB", 1, 0),
}
Figures = dict[str, Any]


class Table(NamedTuple):
    title: str
    heading: list[str]
    rows: list[list[str]]
    notes: list[str]


def figures(results: Results) -> list[Figures]:
    """For each row, every figure under a name of its own."""
    baseline = next(variant for variant in results.variants if variant.name == results.baseline)
    rows = [
        {"name": row["name"], "status": "published", **row["scores"]} for row in results.published
    ]
    for variant in results.variants:
        finished = sum(run.status == "finished" for run in variant.runs)
        row = {"name": variant.name, "seeds": finished, "status": _status(variant)}
        comparable = variant is not baseline and variant.scored_on == baseline.scored_on
        for key in SCORES:
            if not (values := variant.scores(key)):
                continue
            row |= {key: fmean(values), f"{key}_sd": spread(values)}
            if key in HEADLINES and comparable and baseline.scores(key):
                found = difference(values, baseline.scores(key))
                row |= {f"{key}_difference": found.mean, f"{key}_margin": found.margin}
                row[f"{key}_verdict"] = found.verdict
        rows.append(row | variant.cost)
    return rows


def _status(variant: Variant) -> str:
    counts = Counter(run.status for run in variant.runs)
    if set(counts) == {"not trained"}:
        return "not yet trained"
    return ", ".join(f"{n} {status}" for status, n in counts.items() if status != "finished")


def make_table(results: Results) -> Table:
    data, columns = figures(results), []
    columns.append(("Variant", [row["name"] for row in data]))
    columns.append(("Seeds", [_seeds(row) for row in data]))
    for key in results.reported():
        columns.append((SCORES[key], [_mean(row, key) for row in data]))
        if any(f"{key}_difference" in row for row in data):
            changes = [_change(row, key, row["name"] == results.baseline) for row in data]
            columns.append(("Against the baseline", changes))
    for key, (heading, unit, decimals) in COSTS.items():
        if any(key in row for row in data):
            cells = [f"{row[key] / unit:,.{decimals}f}" if key in row else "" for row in data]
            columns.append((heading, cells))
    rows = [list(row) for row in zip(*(cells for _, cells in columns), strict=True)]
    return Table(results.title, [heading for heading, _ in columns], rows, _notes(results, data))


def _seeds(row: Figures) -> str:
    if not row.get("seeds"):
        return str(row["status"])
    return f"{row['seeds']} ({row['status']})" if row["status"] else str(row["seeds"])


def _mean(row: Figures, key: str) -> str:
    if key not in row:
        return ""
    deviation = row.get(f"{key}_sd") if key in HEADLINES else None
    return f"{row[key]:.1f}" + ("" if deviation is None else f" ± {deviation:.1f}")


def _change(row: Figures, key: str, is_baseline: bool) -> str:
    if f"{key}_difference" not in row:
        return "baseline" * is_baseline
    mean, margin = row[f"{key}_difference"], row[f"{key}_margin"]
    interval = "" if margin is None else f" [{mean - margin:+.1f}, {mean + margin:+.1f}]"
    return f"{mean:+.1f}{interval} {row[f'{key}_verdict']}"


def _notes(results: Results, data: list[Figures]) -> list[str]:
    notes = []
    if any((row.get("seeds") or 0) > 1 for row in data):
        notes.append(
            "Scores are each run's last, as mean ± standard deviation over seeds. Brackets hold"
            f" Welch's {CONFIDENCE:.0%} interval, not corrected for the number of rows."
        )
    if any(row.get(f"{key}_verdict") == "noise unknown" for row in data for key in HEADLINES):
        notes.append("One seed cannot tell a difference from noise.")
    if len({variant.scored_on for variant in results.variants} - {""}) > 1:
        notes.append("Rows that were scored on other data than the baseline are not compared.")
    notes += results.notes
    sources: dict[str, list[str]] = {}
    for row in results.published:
        sources.setdefault(row["source"], []).append(row["name"])
    notes += [f"{'; '.join(names)}: {source}" for source, names in sources.items()]
    for variant in results.variants:
        failed = (run for run in variant.runs if run.status == "failed")
        notes += [f"{variant.name}, seed {run.seed}, failed: {run.cause}" for run in failed]
    return notes
