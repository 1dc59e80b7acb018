"""What the reader makes of a COCO file: clean records that every consumer can trust."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import UsageError

Id = int | str
Mask = list[list[float]] | dict[str, Any]  # polygons, or RLE
VALIDATION_SHARE = 0.2


class Object(NamedTuple):
    name: str
    box: tuple[float, float, float, float]  # x, y, width, height; inside the image
    area: float
    crowd: bool
    mask: Mask | None

    @property
    def is_tiny(self) -> bool:
        """Under a pixel: scored, but not trained on."""
        return self.box[2] < 1 or self.box[3] < 1


@dataclass(slots=True)
class ImageRecord:
    id: Id
    name: str
    path: str
    width: int
    height: int
    #: The labels were drawn on the pixels as stored, without their EXIF rotation.
    ignore_orientation: bool = False
    objects: list[Object] = field(default_factory=list)

    def lot(self) -> int:
        """A random-looking number that decides whether the image is held out."""
        key = f"{Path(self.path).name} {self.width} {self.height}".encode(errors="replace")
        return int.from_bytes(hashlib.sha256(key).digest()[:6], "big")


@dataclass
class Annotations:
    file: Path
    #: Each class's id in the file, by its name, in label order.
    category_ids: dict[str, Id]
    images: list[ImageRecord]
    #: How often the reader had to mend or leave out something, by what it was.
    notes: Counter[str]

    def objects(self) -> Iterator[Object]:
        return (item for image in self.images for item in image.objects)

    def counts(self) -> dict[str, int]:
        """The number of objects in each class."""
        counted = Counter(item.name for item in self.objects())
        return {name: counted[name] for name in self.category_ids}

    def holdout_cutoff(self) -> int:
        """The lot up to which a `VALIDATION_SHARE` of the images are held out."""
        lots = sorted({image.lot() for image in self.images})
        if len(lots) < 2:
            raise UsageError(
                f"{self.file} has too few images to hold some out for validation. Add more."
            )
        return lots[max(1, round(VALIDATION_SHARE * len(lots))) - 1]

    def was_split_by(self, holdout: Mapping[str, Any]) -> bool:
        """The cutoff is one image's own lot, so it knows the data again after a move."""
        same_file = holdout["file"] == str(self.file)
        return same_file or any(image.lot() == holdout["cutoff"] for image in self.images)

    def part(self, holdout: Mapping[str, Any] | None) -> "Annotations":
        """The 'train' or 'val' `part` on either side of a `cutoff`; all images for None."""
        if holdout is None:
            return self
        cutoff, held_out = holdout["cutoff"], holdout["part"] == "val"
        return replace(self, images=[i for i in self.images if (i.lot() <= cutoff) == held_out])


def describe_notes(file: Path | str, notes: Mapping[str, int]) -> list[str]:
    return [f"{file}: {what}: {count}" for what, count in notes.items() if count]
