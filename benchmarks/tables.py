"""Rewrite the tables and the plot of docs/results.md from the saved results."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from matplotlib.figure import Figure

from fpt_mmdet.experiments.report.formats import with_section

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/results.md"
Rows = Iterator[list[str]]
MODES = ("forward", "with backward")


def load(name: str, key: str = "results") -> Any:
    return json.loads((ROOT / f"benchmarks/results/{name}.json").read_bytes())[key]


def cost(
    result: dict[str, float], base: dict[str, float] | None = None, memory: str = "extra_mb"
) -> list[str]:
    """A time and a memory, each with its ratio to `base`."""
    cells = [f"{result['seconds']:.3g} s", f"{result[memory]:,.0f} MB"]
    if base is None or base is result:
        return cells
    keys = "seconds", memory
    return [f"{cell} ({result[k] / base[k]:.2f}x)" for cell, k in zip(cells, keys, strict=True)]


def mixture_means() -> dict[str, dict[str, dict[str, float]]]:
    """By mode and method, the geometric mean over the part counts."""
    groups: dict[str, dict[str, list[Any]]] = {mode: {} for mode in MODES}
    for name, result in load("mixture").items():
        if name.startswith(MODES):
            mode, method, _ = name.split("/")
            groups[mode].setdefault(method, []).append(result)
    keys = "seconds", "extra_mb"
    return {
        mode: {m: {k: geometric_mean(r[k] for r in runs) for k in keys} for m, runs in own.items()}
        for mode, own in groups.items()
    }


def mixture() -> Rows:
    means = mixture_means()
    yield ["", "Forward", "Its memory", "With backward", "Its memory"]
    for method in means["forward"]:
        yield [method, *(cell for own in means.values() for cell in cost(own[method], own["ours"]))]
    ceiling = load("mixture")["ceiling"]["seconds"]
    share = ceiling / means["forward"]["ours"]["seconds"]
    yield ["the matrix products alone", f"{ceiling:.3g} s ({share:.2f}x)", "", "", ""]


def paper_neck() -> Rows:
    results = load("mixture")
    yield ["Backend", "Training step", "Memory"]
    for name in ("ours", "dense"):
        yield [name, *cost(results[f"neck/{name}"], results["neck/ours"])]


def detectors() -> Rows:
    results = load("detectors")
    yield ["Detector", "Neck", "Prediction", "Its memory", "Training step", "Its memory"]
    for name, neck in dict.fromkeys((key.split("/")[0], key.split("/")[2]) for key in results):
        row = [name, f"`{neck}`"]
        for mode in ("prediction", "training step"):
            own, fpn = results.get(f"{name}/{mode}/{neck}"), results[f"{name}/{mode}/fpn"]
            row += cost(own, fpn, "total_mb") if own else ["", ""]
        yield row


def encoder_peers() -> Rows:
    results = load("encoder")
    yield ["800x800", "Training step", "Memory"]
    for kind in ("global", "nn.TransformerEncoder", "nn.MultiheadAttention"):
        yield [f"`{kind}`", *cost(results[f"{kind}/800x800"], results["global/800x800"])]


def encoder_kinds() -> Rows:
    results, scores = load("encoder"), load("demo_kinds", "box_ap")
    yield [
        "Kind",
        "800x1344",
        "Its memory",
        "Faster than global",
        "1600x2688",
        "Its memory",
        "Demo AP",
    ]
    for kind in ("global", "window", "sparse", "linear", "downsampled", "deformable"):
        own, large = results[f"{kind}/800x1344"], results.get(f"{kind}/1600x2688")
        gain = f"{results['global/800x1344']['seconds'] / own['seconds']:.1f}x" * (kind != "global")
        scaled = cost(large, own) if large else ["", ""]
        yield [f"`{kind}`", *cost(own), gain, *scaled, f"{100 * scores[kind]:.1f}"]


def pairs() -> Rows:
    yield ["Work", "Ours", "Its memory", "Peer", "Its time", "Its memory"]
    for file, prefix, peer, label in [
        ("deformable", "forward/", "mmcv", "Deformable attention on C3-C5 of 800x800, forward"),
        ("deformable", "with backward/", "mmcv", "The same, with backward"),
        ("reading", "20000/", "CocoDataset", "Reading 20,000 images and 146,000 annotations"),
        ("reading", "118000/", "CocoDataset", "Reading 118,000 images and 860,000 annotations"),
        ("scoring", "", "CocoMetric", "Scoring 500,000 boxes on 5,000 images"),
    ]:
        ours, theirs = (load(file)[prefix + method] for method in ("ours", peer))
        yield [label, *cost(ours), f"`{peer}`", *cost(theirs, ours)]


def wide() -> Rows:
    results = load("wide")
    ops = {
        name[4:]: ours / peer for name, (ours, peer) in results.items() if name.startswith("ops/")
    }
    yield ["", "Work", "Ours", "Peer", "Ours / peer"]
    worst, best = max(ops, key=ops.__getitem__), min(ops, key=ops.__getitem__)
    for name, (ours, peer) in results.items():
        group, _, work = name.partition("/")
        if group == "ops":
            group = {worst: f"the worst of {len(ops)} ops", best: "the best of them"}.get(work, "")
        if group:
            yield [group, work, f"{ours:.3g} s", f"{peer:.3g} s", f"{ours / peer:.2f}"]


def predicting() -> Rows:
    yield ["Model", "Source", "Frames", "The model alone", "All of it", "Outside the model"]
    for name, result in load("predicting").items():
        model, total = result["model_seconds"], result["seconds"]
        times = (f"{1000 * seconds:,.1f} ms" for seconds in (model, total))
        yield [*name.split("/"), str(result["frames"]), *times, f"{1 - model / total:.0%}"]


def exported_ap() -> Rows:
    yield ["Runtime", "Box AP", "An image"]
    for name, result in load("exported_ap").items():
        yield [name, f"{100 * result['box_ap']:.2f}", f"{1000 * result['seconds']:.1f} ms"]


TABLES: list[Callable[[], Rows]] = [
    mixture,
    paper_neck,
    detectors,
    encoder_peers,
    encoder_kinds,
    pairs,
    wide,
    predicting,
    exported_ap,
]


def with_tables(page: str) -> str:
    """Each table stands between `<!-- NAME -->` and `<!-- end -->`."""
    for table in TABLES:
        heading, *rows = table()
        lines = ["| " + " | ".join(row) + " |" for row in (heading, ["---"] * len(heading), *rows)]
        page = with_section(page, table.__name__, "\n".join(lines) + "\n")
    return page


def plot(path: Path) -> None:
    means = mixture_means()["with backward"]
    figure = Figure(figsize=(9, 2.6), layout="constrained")
    figure.suptitle("Mixture attention, forward and backward (shorter is better)", fontsize=11)
    colours = ["tab:blue" if method.startswith("ours") else "darkgrey" for method in means]
    for axes, key, unit in zip(
        figure.subplots(1, 2, sharey=True), ("seconds", "extra_mb"), ("s", "MB"), strict=True
    ):
        bars = axes.barh(list(means), [result[key] for result in means.values()], color=colours)
        axes.bar_label(bars, fmt=f"{{:,.{2 * (unit == 's')}f}} {unit}", padding=3)
        axes.set(xticks=[], ylim=(len(means) - 0.5, -0.5))
        axes.margins(x=0.2)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text()))
    plot(PAGE.with_name("mixture.png"))
