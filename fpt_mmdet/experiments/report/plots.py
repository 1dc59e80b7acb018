"""Plot accuracy against cost, and the variants' training curves."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from .formats import one_line
from .results import HEADLINES, SCORES, Results
from .table import COSTS
from .uncertainty import spread

COLOURS = matplotlib.color_sequences["tab10"]
MARKERS, DASHES = "osD^vP*X", ("-", "--", ":", "-.")


def _style(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}


def _headline(results: Results) -> str | None:
    return next((k for k in HEADLINES if any(v.scores(k) for v in results.variants)), None)


def _finish(figure: Figure, title: str, handles: dict[str, Any], path: Path) -> bool:
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    # Given by hand, since a legend drops names that begin with _.
    names = [textwrap.fill(one_line(name), 36) for name in handles]
    columns = 1 + (len(names) - 1) // 16
    legend = figure.legend(
        handles.values(), names, loc="outside right center", frameon=False, ncols=columns
    )
    figure.set_figwidth(figure.get_figwidth() + 2.8 * columns)
    for text in (figure.suptitle(one_line(title)), *legend.get_texts()):
        text.set_parse_math(False)
    figure.savefig(path, dpi=100)
    return True


def plot_costs(results: Results, path: Path) -> bool:
    """Returns whether there was anything to plot."""
    key = _headline(results)
    costs = [
        c for c in ("parameters", "flops", "seconds") if any(c in v.cost for v in results.variants)
    ]
    if key is None or not costs:
        return False
    figure, handles = Figure(figsize=(3 * len(costs) + 0.5, 4), layout="constrained"), {}
    panels = figure.subplots(1, len(costs), sharey=True, squeeze=False)[0]
    for axes, cost in zip(panels, costs, strict=True):
        heading, unit, _ = COSTS[cost]
        for place, variant in enumerate(results.variants):
            if (values := variant.scores(key)) and cost in variant.cost:
                point = variant.cost[cost] / unit, fmean(values)
                bars = axes.errorbar(*point, spread(values), capsize=3, ls="", **_style(place))
                handles[variant.name] = bars.lines[0]
        axes.set_xlabel(heading)
        axes.locator_params("x", nbins=4)
    panels[0].set_ylabel(f"{SCORES[key]}, mean ± standard deviation")
    return _finish(figure, results.title, handles, path)


def _over_seeds(curves: Iterable[Sequence[tuple[int, float]]]) -> dict[int, list[float]]:
    values: dict[int, list[float]] = {}
    for step, value in sorted(point for curve in curves for point in curve):
        values.setdefault(step, []).append(value)
    return values


def plot_training(results: Results, path: Path) -> bool:
    """The mean of each variant's finished runs, in a band from the lowest to the highest."""
    if (key := _headline(results)) is None:
        return False
    figure, handles = Figure(figsize=(9, 4), layout="constrained"), {}
    loss_axes, score_axes = figure.subplots(1, 2, sharex=True)
    for place, variant in enumerate(results.variants):
        runs = [run for run in variant.runs if run.status == "finished"]
        scores = ([(step, s[key]) for step, s in run.validations if key in s] for run in runs)
        style = {**_style(place), "ls": DASHES[place // len(COLOURS) % len(DASHES)]}
        for axes, curves in ((loss_axes, (run.losses for run in runs)), (score_axes, scores)):
            if values := _over_seeds(curves):
                steps, groups = list(values), values.values()
                size = 5 * (axes is score_axes)
                (handles[variant.name],) = axes.plot(steps, [*map(fmean, groups)], ms=size, **style)
                low, high = [*map(min, groups)], [*map(max, groups)]
                axes.fill_between(steps, low, high, color=style["color"], alpha=0.12, lw=0)
    loss_axes.set(xlabel="iteration", ylabel="training loss")
    loss_axes.set_xlim(left=0)
    score_axes.set(xlabel="iteration", ylabel=f"validation {SCORES[key]}")
    return _finish(figure, results.title, handles, path)
