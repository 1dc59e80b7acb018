"""Draw boxes and masks on images, and lay images out on a sheet."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import matplotlib
import numpy as np
from matplotlib.colors import to_rgb
from mmcv.transforms import LoadImageFromFile
from PIL import Image, ImageDraw, ImageFont
from pycocotools import mask as rle

from ..data.objects import encode_mask
from ..data.records import ImageRecord

FONT = Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf"
Colour = tuple[int, ...]  # blue, green, red
COLOURS: list[Colour] = [
    tuple(round(255 * part) for part in to_rgb(colour)[::-1])
    for name in ("tab10", "Dark2")
    for colour in matplotlib.color_sequences[name]
]
TINT = 0.43
TILE_SIDE = 448
CAPTION_HEIGHT, GAP = 22, 6
MOST_LABELS = 25  # more would hide the picture


class Mark(NamedTuple):
    box: Sequence[float] | None  # x1, y1, x2, y2
    label: int  # picks the colour
    text: str
    mask: np.ndarray | None = None
    score: float | None = None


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
    tile = np.asarray(image.resize(size, Image.Resampling.BILINEAR))[..., ::-1].copy()

    def fitted(mark: Mark) -> Mark:
        mask = None if mark.mask is None else cv2.resize(_as_bytes(mark.mask), size)
        return mark._replace(box=mark.box and [value * scale for value in mark.box], mask=mask)

    return Image.fromarray(paint(tile, [fitted(mark) for mark in marks])[..., ::-1])


def _as_bytes(mask: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(mask).view(np.uint8)


def paint(pixels: np.ndarray, marks: Sequence[Mark]) -> np.ndarray:
    """Draw on a BGR image, in place. Marks that get no tag are named in a list in the corner."""
    zoom = max(1.0, max(pixels.shape[:2]) / 640)
    few, font_size = len(marks) <= MOST_LABELS, round(11 * zoom)
    for mark in marks:
        if mark.mask is not None:
            _tint(pixels, _as_bytes(mark.mask), _colour(mark.label))
    boxed = [(mark, [round(x) for x in mark.box]) for mark in marks if mark.box is not None]
    thickness = round(zoom * (1 + few / 2))
    for mark, (left, top, right, bottom) in boxed:
        cv2.rectangle(pixels, (left, top), (right, bottom), _colour(mark.label), thickness)
    for mark, (left, top, _, bottom) in boxed if few else ():
        words = [mark.text] if mark.score is None else [mark.text, f"{mark.score:.2f}"]
        tag = np.hstack([_tag(word, _colour(mark.label), font_size) for word in words])
        _paste(pixels, tag, left, top - len(tag) if top >= len(tag) else bottom)
    listed = sorted({(m.label, m.text) for m in marks if m.box is None or not few})
    for row, (label, text) in enumerate(listed):
        tag = _tag(text, _colour(label), font_size)
        _paste(pixels, tag, 0, row * len(tag))
    return pixels


def _colour(label: int) -> Colour:
    return COLOURS[label % len(COLOURS)]


def _tint(pixels: np.ndarray, mask: np.ndarray, colour: Colour) -> None:
    x, y, width, height = cv2.boundingRect(mask)
    if width:
        region = np.s_[y : y + height, x : x + width]
        blend = np.hstack([np.eye(3) * (1 - TINT), np.array(colour)[:, None] * TINT])
        cv2.copyTo(cv2.transform(pixels[region], blend), mask[region], pixels[region])


@lru_cache(maxsize=2048)
def _tag(text: str, colour: Colour, size: int) -> np.ndarray:
    font, text = _font(size), " ".join(text.split())
    tag = Image.new("RGB", (round(font.getlength(text)) + size // 3 + 1, size * 5 // 4), colour)
    ImageDraw.Draw(tag).text((size // 6 + 1, 0), text, "white", font)
    return np.asarray(tag)


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(FONT, size)


def _paste(pixels: np.ndarray, tag: np.ndarray, x: int, y: int) -> None:
    """As near to (x, y) as the tag fits."""
    tag = tag[: pixels.shape[0], : pixels.shape[1]]
    x, y = max(0, min(x, pixels.shape[1] - tag.shape[1])), max(0, min(y, len(pixels) - len(tag)))
    pixels[y : y + tag.shape[0], x : x + tag.shape[1]] = tag


def sheet(tiles: Sequence[tuple[str, Image.Image]], columns: int, footer: str = "") -> Image.Image:
    """Captioned tiles in rows of `columns`."""
    rows = [tiles[start : start + columns] for start in range(0, len(tiles), columns)]
    heights = [max(tile.height for _, tile in row) + CAPTION_HEIGHT + GAP for row in rows]
    width = min(columns, len(tiles)) * (TILE_SIDE + GAP) + GAP
    page = Image.new("RGB", (width, sum(heights) + CAPTION_HEIGHT * bool(footer)), "white")
    pen, font = ImageDraw.Draw(page), _font(13)
    for number, row in enumerate(rows):
        top = sum(heights[:number])
        for column, (caption, tile) in enumerate(row):
            left = GAP + column * (TILE_SIDE + GAP)
            caption = caption if len(caption) <= 54 else f"{caption[:26]}…{caption[-26:]}"
            pen.text((left, top + 4), caption, "black", font)
            page.paste(tile, (left, top + CAPTION_HEIGHT))
    pen.text((GAP, sum(heights)), footer, "black", font)
    return page
