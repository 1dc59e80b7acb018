"""Plot a run's losses and validation AP."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

POINTS = 200  # on each loss curve; each is the mean of the iterations that it stands for
PLOTTED_METRICS = ("_mAP", "_mAP_50", "/mAP", "mIoU")


def plot_curves(
    losses: Mapping[str, np.ndarray],
    last_iter: int,
    history: Sequence[Mapping[str, Any]],
    path: Path,
) -> None:
    """`losses` has a value for each iteration up to `last_iter`; `history` is the validations."""
    figure = Figure(figsize=(11, 4), layout="constrained")
    loss_axes, metric_axes = figure.subplots(1, 2, sharex=True)
    for name, values in losses.items():
        iterations = np.arange(last_iter - len(values), last_iter) + 1
        groups = np.array_split(np.arange(len(values)), max(1, min(POINTS, len(values) // 5)))
        xs, ys = ([series[group].mean() for group in groups] for series in (iterations, values))
        loss_axes.plot(xs, ys, label=name, linewidth=1.8 if name == "loss" else 1)
    for name in history[-1] if history else ():
        points = [(entry["iter"], entry[name]) for entry in history if name in entry]
        if name == "val_loss":
            loss_axes.plot(*zip(*points, strict=True), "ko--", label=name)
        elif name.endswith(PLOTTED_METRICS):
            metric_axes.plot(*zip(*points, strict=True), "o-", label=name.rpartition("/")[2])
    for axes, title in ((loss_axes, "Loss"), (metric_axes, "Validation")):
        axes.set(title=title, xlabel="iteration", xlim=(0, 1.02 * max(1, last_iter)))
        axes.set_ylim(0, 1.06 * axes.get_ylim()[1])
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend()
    figure.savefig(path, dpi=110)
