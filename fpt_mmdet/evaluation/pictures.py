"""Draw boxes and masks on images, and lay images out on a sheet."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from mmcv.transforms import LoadImageFromFile
from PIL import Image, ImageDraw, ImageFont
from pycocotools import mask as rle

from ..data.objects import encode_mask
from ..data.records import ImageRecord

FONT = Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf"
COLOURS = [to_hex(colour) for colour in matplotlib.color_sequences["tab10"]]
TILE_SIDE = 448
CAPTION_HEIGHT, GAP = 22, 6
MOST_LABELS = 25  # more would hide the picture


class Mark(NamedTuple):
    box: Sequence[float]  # x1, y1, x2, y2
    label: int  # picks the colour
    text: str
    mask: np.ndarray | None = None


def load_pixels(path: str, ignore_orientation: bool = False) -> np.ndarray:
    """The image as the model sees it, in BGR."""
    return LoadImageFromFile()({"img_path": path, "ignore_orientation": ignore_orientation})["img"]


def open_image(path: str, ignore_orientation: bool = False) -> Image.Image:
    return Image.fromarray(load_pixels(path, ignore_orientation)[..., ::-1])


def true_marks(image: ImageRecord, classes: Sequence[str]) -> list[Mark]:
    return [
        Mark(
            (x, y, x + width, y + height),
            classes.index(name),
            f"{name} (crowd)" if crowd else name,
            rle.decode(encode_mask(mask, image)) if mask else None,
        )
        for name, (x, y, width, height), _, crowd, mask in image.objects
        if name in classes
    ]


def draw(image: Image.Image, marks: Sequence[Mark]) -> Image.Image:
    """A copy of `image` that fits a tile, with the marks on it."""
    scale = TILE_SIDE / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    tile = image.resize(size, Image.Resampling.BILINEAR)
    pen, font = ImageDraw.Draw(tile), ImageFont.truetype(FONT, 11)
    for mark in marks:
        if mark.mask is not None:
            tint = Image.fromarray(np.ascontiguousarray(mark.mask, np.uint8) * 110).resize(size)
            tile.paste(COLOURS[mark.label % len(COLOURS)], mask=tint)
    for mark in marks:
        colour = COLOURS[mark.label % len(COLOURS)]
        left, top, right, bottom = (value * scale for value in mark.box)
        few = len(marks) <= MOST_LABELS
        pen.rectangle((left, top, max(left, right), max(top, bottom)), None, colour, 1 + few)
        if few:
            width = pen.textlength(text := " ".join(mark.text.split()), font) + 4
            x, y = max(0, min(left, tile.width - width)), top - 13 if top >= 13 else bottom
            y = min(y, tile.height - 13)
            pen.rectangle((x, y, x + width, y + 13), colour)
            pen.text((x + 2, y), text, "white", font)
    return tile


def sheet(tiles: Sequence[tuple[str, Image.Image]], columns: int, footer: str = "") -> Image.Image:
    """Captioned tiles in rows of `columns`."""
    rows = [tiles[start : start + columns] for start in range(0, len(tiles), columns)]
    heights = [max(tile.height for _, tile in row) + CAPTION_HEIGHT + GAP for row in rows]
    width = min(columns, len(tiles)) * (TILE_SIDE + GAP) + GAP
    page = Image.new("RGB", (width, sum(heights) + CAPTION_HEIGHT * bool(footer)), "white")
    pen, font = ImageDraw.Draw(page), ImageFont.truetype(FONT, 13)
    for number, row in enumerate(rows):
        top = sum(heights[:number])
        for column, (caption, tile) in enumerate(row):
            left = GAP + column * (TILE_SIDE + GAP)
            caption = caption if len(caption) <= 54 else f"{caption[:26]}…{caption[-26:]}"
            pen.text((left, top + 4), caption, "black", font)
            page.paste(tile, (left, top + CAPTION_HEIGHT))
    pen.text((GAP, sum(heights)), footer, "black", font)
    return page
