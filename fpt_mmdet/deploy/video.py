"""Read video through OpenCV: every frame of a file, or the newest frame of a live stream."""

import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from ..errors import UsageError

VideoFrame = tuple[np.ndarray, int, float, float]  # pixels, number, seconds and frames a second
USUAL_RATE = 25.0  # for a source that states none
TIMEOUT_MS = 10_000
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 8.0  # seconds before connecting again
STEADY_SECONDS = 60  # a connection that lasts so long earns all its reconnects back
# Other containers only estimate their length.
COUNTED_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi")


def _silence_opencv() -> None:
    """Its messages, and FFmpeg's, quote URLs with their passwords."""
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


class Capture:
    """An open file, URL or camera. Messages call it `label`."""

    def __init__(self, address: Path | str | int, label: str) -> None:
        _silence_opencv()
        self.address, self.label, self.video = address, label, cv2.VideoCapture()
        if not self.connect():
            kind = "is damaged, or is no video" if isinstance(address, Path) else "does not answer"
            raise UsageError(f"{label} cannot be opened: it {kind}.")
        rate, length = (self.video.get(key) for key in (cv2.CAP_PROP_FPS, cv2.CAP_PROP_FRAME_COUNT))
        self.rate = rate if 0 < rate <= 1000 else USUAL_RATE
        self.length = int(length) if length >= 1 else None

    def connect(self) -> bool:
        if isinstance(self.address, int):
            return self.video.open(self.address)
        # An absolute path, or FFmpeg would take what comes before a colon for a protocol.
        name = str(self.address.absolute() if isinstance(self.address, Path) else self.address)
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC]
        return is_unicode(name) and self.video.open(name, cv2.CAP_FFMPEG, [*limits, TIMEOUT_MS])

    @staticmethod
    def length_of(file: Path) -> int | None:
        try:
            return Capture(file, "").length
        except UsageError:
            return None


def is_unicode(name: str) -> bool:
    """OpenCV crashes on a file name that is not."""
    return name.encode(errors="replace").decode() == name


def read_all(capture: Capture) -> Iterator[VideoFrame]:
    count = 0
    try:
        while (pixels := capture.video.read()[1]) is not None:
            yield pixels, count, capture.video.get(cv2.CAP_PROP_POS_MSEC) / 1000, capture.rate
            count += 1
    finally:
        capture.video.release()
    counted = str(capture.address).partition("?")[0].lower().endswith(COUNTED_SUFFIXES)
    listed = capture.length if counted and capture.length else 0
    if not count or count < 0.98 * listed - 2:
        of = f" of its {listed}" if listed else ""
        raise UsageError(f"{capture.label} is damaged or cut short: {count}{of} frames decode.")


class LiveReader:
    """Reads in a thread of its own and keeps only the newest frame, so that no delay builds up."""

    def __init__(self, capture: Capture, reconnects: int) -> None:
        self.capture, self.reconnects = capture, reconnects
        self.newest: VideoFrame | None = None
        self.changed, self.closed, self.lost = threading.Condition(), threading.Event(), False

    def close(self) -> None:
        self.closed.set()

    def __iter__(self) -> Iterator[VideoFrame]:
        thread = threading.Thread(target=self._read, daemon=True)
        thread.start()
        try:
            while not self.closed.is_set() and (thread.is_alive() or self.newest is not None):
                with self.changed:
                    self.changed.wait_for(lambda: self.newest is not None, 0.1)
                    frame, self.newest = self.newest, None
                if frame is not None:
                    yield frame
        finally:
            self.close()
            thread.join()  # a thread that is inside OpenCV when Python ends aborts the process
        if self.lost:
            label = self.capture.label
            raise UsageError(f"{label} was lost, and not back after {self.reconnects} reconnects.")

    def _read(self) -> None:
        capture, number, attempts, start = self.capture, 0, 0, time.monotonic()
        while True:
            connected = last_frame = time.monotonic()
            while not self.closed.is_set() and (pixels := capture.video.read()[1]) is not None:
                last_frame = time.monotonic()
                with self.changed:
                    self.newest = pixels, number, last_frame - start, capture.rate
                    self.changed.notify()
                number += 1
            capture.video.release()
            attempts = 1 if last_frame - connected >= STEADY_SECONDS else attempts + 1
            if self.closed.is_set() or attempts > self.reconnects:
                self.lost = not self.closed.is_set()
                return
            tqdm.write(f"{capture.label} is silent. Reconnecting, {attempts} of {self.reconnects}.")
            if self.closed.wait(min(FIRST_PAUSE * 2 ** min(attempts - 1, 10), LONGEST_PAUSE)):
                return
            capture.connect()
