"""Write predictions as JSON Lines, and as drawn images and video, over no other file."""

import json
from itertools import count
from pathlib import Path, PurePath
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as rle

from ..errors import UsageError
from ..evaluation.detections import Detection, as_marks
from ..evaluation.pictures import paint
from .sources import RECORDS, Frame
from .video import Capture, is_unicode

JPEG_QUALITY = 90
LONGEST_HOLD = 2.0  # seconds for which a live recording shows one frame


def default_folder() -> Path:
    return next(p for n in count(1) if not (p := Path(f"work_dirs/predict/run_{n}")).exists())


class Outputs:
    """A folder that is being filled. `live` video keeps real time, though frames are skipped."""

    def __init__(self, folder: Path, *, drawn: bool, live: bool) -> None:
        self.folder, self.drawn, self.live = folder, drawn, live
        self.video: _VideoFile | None = None
        folder.mkdir(parents=True, exist_ok=True)
        try:
            self.records = (folder / RECORDS).open("x", encoding="utf-8", errors="backslashreplace")
        except FileExistsError:
            raise UsageError(f"{folder} holds earlier predictions. Choose another --out.") from None

    def close(self) -> None:
        empty = not self.records.tell()
        self.records.close()
        if empty:  # so that the folder can be named again
            (self.folder / RECORDS).unlink()
        self._end_video()

    def _end_video(self) -> None:
        video, self.video = self.video, None
        if video is not None:
            video.close()

    def write(self, frame: Frame, detections: list[Detection]) -> None:
        height, width = frame.pixels.shape[:2]
        record: dict[str, Any] = {"source": frame.source, "width": width, "height": height}
        if frame.number is not None:
            record |= {"frame": frame.number, "seconds": round(frame.seconds, 3)}
        if self.drawn:
            record["output"] = str(self._draw(frame, detections).relative_to(self.folder))
        record["detections"] = [_record(found) for found in detections]
        self.records.write(json.dumps(record, ensure_ascii=False) + "\n")
        self.records.flush()

    def _draw(self, frame: Frame, detections: list[Detection]) -> Path:
        pixels = paint(frame.pixels, as_marks(detections))
        if self.video is not None and self.video.name != frame.name:
            self._end_video()
        if frame.number is None:
            path = self._claim(frame.name, ".jpg")
            encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
            path.write_bytes(encoded.data)
            return path
        if self.video is None:
            self.video = _VideoFile(self._claim(frame.name, ".mp4"), frame)
        self.video.write(pixels, frame.seconds if self.live else None)
        return self.video.path

    def _claim(self, name: PurePath, suffix: str) -> Path:
        """A new, empty file: NAME.jpg, or if there is one already, NAME_2.jpg and so on."""
        folder = self.folder / name.parent
        folder.mkdir(parents=True, exist_ok=True)
        path, numbers = folder / f"{name.stem}{suffix}", count(2)
        while True:
            try:
                path.touch(exist_ok=False)
                return path
            except FileExistsError:
                path = folder / f"{name.stem}_{next(numbers)}{suffix}"


def _record(found: Detection) -> dict[str, Any]:
    record: dict[str, Any] = {"label": found.label}
    if found.score is not None and found.box is not None:
        record |= {"score": round(found.score, 5), "box": [round(x, 2) for x in found.box]}
    if found.mask is not None:
        # RLE runs down columns, and OpenCV transposes many times as fast as numpy.
        encoded = rle.encode(cv2.transpose(found.mask.view(np.uint8)).T)
        record["mask"] = {"size": encoded["size"], "counts": encoded["counts"].decode()}
    return record


class _VideoFile:
    def __init__(self, path: Path, first: Frame) -> None:
        self.path, self.name, self.rate = path, first.name, first.rate
        self.shape, self.written = first.pixels.shape[:2], 0
        self.last: tuple[np.ndarray, float] | None = None
        self.owed = 0.0  # frames that the time so far calls for
        height, width = (side + side % 2 for side in self.shape)  # the codec would crop an odd one
        self.writer, codec = cv2.VideoWriter(), cv2.VideoWriter.fourcc(*"mp4v")
        name = str(path.absolute())
        if not (is_unicode(name) and self.writer.open(name, codec, self.rate, (width, height))):
            path.unlink()
            raise UsageError(f"The video {path} cannot be written. Try --no-draw.")

    def write(self, pixels: np.ndarray, seconds: float | None) -> None:
        """With `seconds`, the frame before is held until then."""
        if pixels.shape[:2] != self.shape:  # a stream may come back at another size
            pixels = cv2.resize(pixels, self.shape[::-1])
        below, right = (side % 2 for side in self.shape)
        if below or right:
            pixels = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_REPLICATE)
        if seconds is not None:
            if self.last is not None:
                self.owed += min(seconds - self.last[1], LONGEST_HOLD) * self.rate
                while self.written < round(self.owed):
                    self._append(self.last[0])
            self.last = pixels, seconds
        self._append(pixels)

    def _append(self, pixels: np.ndarray) -> None:
        self.writer.write(pixels)
        self.written += 1

    def close(self) -> None:
        self.writer.release()
        # OpenCV's writer reports no errors.
        if Capture.length_of(self.path) != self.written:
            raise UsageError(f"The video {self.path} was not written whole. Is the disk full?")
