"""Draw where a point looks, over the image: a row for each query, a column for each level."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..deploy.inferencer import Inferencer
from ..errors import UsageError
from .weights import Look, looks

TILE_INCHES = 4.2
FORMATS = (".png", ".jpg", ".pdf", ".svg")


def point_of_interest(inferencer: Inferencer, image: Path) -> tuple[float, float]:
    """The centre of the surest detection, or of the image if there is none."""
    pixels = inferencer.read(image)
    (sample,) = inferencer.forward(inferencer.collate_fn([inferencer.prepare(pixels)]))
    box = [0, 0, pixels.shape[1], pixels.shape[0]]
    if len(found := sample.get("pred_instances", ())):
        box = found.bboxes[found.scores.argmax()].tolist()
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def draw_attention(
    inferencer: Inferencer, image: Path, point: tuple[float, float], level: int | None, out: Path
) -> list[Look]:
    """`point` is (x, y) in the image's own pixels."""
    if out.suffix.lower() not in FORMATS:
        raise UsageError(f"--out must end in one of {', '.join(FORMATS)}, not {out}.")
    if out.exists() and out.samefile(image):
        raise UsageError(f"--out would overwrite the image {image}.")
    pixels = inferencer.read(image)
    height, width = pixels.shape[:2]
    if not (0 <= point[0] < width and 0 <= point[1] < height):
        raise UsageError(
            f"The point ({point[0]:g}, {point[1]:g}) is outside the image, which is {width} wide"
            f" and {height} high."
        )
    model: Any = inferencer.model
    batch = model.data_preprocessor(inferencer.collate_fn([inferencer.prepare(pixels)]), False)
    sample, padded = batch["data_samples"][0], batch["inputs"].shape[2:]
    scale_x, scale_y = sample.get("scale_factor", (1, 1))[:2]
    top, _, left, _ = sample.get("pad_param", (0, 0, 0, 0))  # of a pipeline that centres the image
    place = (point[1] * scale_y + top) / padded[0], (point[0] * scale_x + left) / padded[1]
    found = looks(model, lambda: model(**batch, mode="predict"), place, level)

    # The padded input's left, right, bottom and top, in the image's pixels.
    extent = (
        -left / scale_x,
        (padded[1] - left) / scale_x,
        (padded[0] - top) / scale_y,
        -top / scale_y,
    )
    figure = _figure(found, pixels, point, extent, padded[1])
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out, dpi=100)
    return found


def _row(look: Look) -> tuple[str, int]:
    return look.kind if look.kind.startswith("layer") else "", look.query


def _figure(
    found: list[Look],
    pixels: np.ndarray,
    point: tuple[float, float],
    extent: tuple[float, float, float, float],
    input_width: int,
) -> Figure:
    rows = list(dict.fromkeys(map(_row, found)))
    columns = 1 + max(look.source for look in found)
    height, width = pixels.shape[:2]
    aspect = min(max(height / width, 0.3), 1.3)
    size = TILE_INCHES * columns, (TILE_INCHES * aspect + 0.4) * len(rows) + 0.4
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(len(rows), columns)
    step = max(1, width // 800)
    grey = pixels[::step, ::step].mean(2)
    names = _level_names(found, input_width)

    for look in found:
        axes = figure.add_subplot(grid[rows.index(_row(look)), look.source])
        weights = look.weights.float().cpu().numpy()
        title = f"{look.kind}: {names(look.query)} from {names(look.source)}"
        if look.kind == "RT":
            axes.bar(range(len(weights)), weights, color="dimgrey")
            axes.set_title(f"{title}, weight by channel", fontsize=10)
            axes.tick_params(labelsize=8)
            continue
        peak = weights.max()
        # The encoder's levels share one softmax, so they share one scale.
        if look.kind.startswith("layer"):
            peak = max(float(other.weights.max()) for other in found if _row(other) == _row(look))
            title += f", {weights.sum():.0%} of the weight"
        else:
            title += f", peak {peak:.1%}"
        axes.imshow(grey, "gray", vmin=0, vmax=255, extent=(0, width, height, 0))
        shares = (weights / max(peak, 1e-12)).clip(0, 1)
        overlay = np.dstack([*np.broadcast_arrays(1, 0.85 * shares, 0), 0.8 * shares**0.6])
        axes.imshow(overlay, extent=extent, interpolation="nearest")
        axes.plot(*point, "o", ms=9, mfc="none", mec="cyan", mew=2)
        axes.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
        axes.set_title(title, fontsize=10)
    figure.supxlabel("The ring is the query. Red is some weight, and yellow the most.", fontsize=10)
    return figure


def _level_names(found: list[Look], input_width: int) -> Callable[[int], str]:
    """P3 for a stride of 8; or the levels' numbers, where all have one stride."""
    powers = {look.source: round(math.log2(input_width / look.shape[1])) for look in found}
    if len(set(powers.values())) < len(powers):
        return lambda level: f"level {level}"
    known, power = next(iter(powers.items()))
    return lambda level: f"P{powers.get(level, power + level - known)}"
