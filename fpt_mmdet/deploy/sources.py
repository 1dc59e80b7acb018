"""Turn what a user names into frames: an image, a folder, a video, a camera or a stream."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

import cv2
import numpy as np

from ..data.images import IMAGE_SUFFIXES
from ..errors import UsageError
from .video import Capture, LiveReader, read_all

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts"),
    *(".wmv", ".flv", ".gif", ".m2ts", ".3gp", ".ogv"),
)
# OpenCV may not decode the last ones, but then they are named and not passed over.
STILL_SUFFIXES = (*IMAGE_SUFFIXES, ".jp2", ".avif", ".heic", ".heif", ".jxl")
RECORDS = "predictions.jsonl"
URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)


class Frame(NamedTuple):
    source: str  # fit for logs and results
    name: PurePath  # for its output, below the output folder
    pixels: np.ndarray
    #: In a video: its number from 0, its time in seconds, and the video's frames a second.
    number: int | None = None
    seconds: float = 0.0
    rate: float = 0.0


class Source:
    """Iterating gives frames, and tells `on_failure` of each input that is not whole."""

    #: Its frames do not wait, so none may be read ahead.
    live = False
    #: The number of frames, where it is known.
    total: int | None = None

    def __init__(self, on_failure: Callable[[str], None]) -> None:
        self.on_failure = on_failure

    def __iter__(self) -> Iterator[Frame]:
        raise NotImplementedError

    def close(self) -> None:
        """End the frames soon. Any thread may call this."""


class Files(Source):
    def __init__(
        self, path: Path, read: Callable[[Path], np.ndarray], on_failure: Callable[[str], None]
    ) -> None:
        super().__init__(on_failure)
        self.read, self.root = read, path if path.is_dir() else path.parent
        self.files = list(self._below(path)) if path.is_dir() else [path]
        if not self.files:
            raise UsageError(f"{path} holds no images and no videos.")
        if not any(map(_is_video, self.files)):
            self.total = len(self.files)
        elif len(self.files) == 1:
            self.total = Capture.length_of(self.files[0])

    def _below(self, root: Path) -> Iterator[Path]:
        def unreadable(error: OSError) -> None:
            self.on_failure(f"The folder {error.filename} cannot be read: {error.strerror}.")

        seen = set()
        for folder, folders, names in os.walk(root, onerror=unreadable, followlinks=True):
            real = os.path.realpath(folder)
            earlier_output = RECORDS in names and folder != str(root)
            if real in seen or earlier_output:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(f for f in folders if not f.startswith((".", "__MACOSX")))
            for name in sorted(names):
                if name[0] != "." and name.lower().endswith(STILL_SUFFIXES + VIDEO_SUFFIXES):
                    yield Path(folder, name)

    def __iter__(self) -> Iterator[Frame]:
        for file in self.files:
            label, name = str(file), file.relative_to(self.root)
            try:
                if _is_video(file):
                    yield from (
                        Frame(label, name, *frame) for frame in read_all(Capture(file, label))
                    )
                else:
                    yield Frame(label, name, self.read(file))
            except UsageError as error:
                self.on_failure(str(error))


def _is_video(file: Path) -> bool:
    suffix = file.suffix.lower()
    if suffix in STILL_SUFFIXES + VIDEO_SUFFIXES:
        return suffix in VIDEO_SUFFIXES
    return not (str(file).isprintable() and cv2.haveImageReader(str(file)))


def _host(url: str) -> str:
    scheme, _, rest = url.partition("://")
    # After a / or a ?, an @ may end a password or lie in a token, so nothing is safe to show.
    authority, *after = re.split(r"[/?#]", rest, maxsplit=1)
    return f"{scheme}://" + ("..." if "@" in "".join(after) else authority.rpartition("@")[2])


class Stream(Source):
    """A camera or a URL. One that states its length is a file, and gives every frame."""

    def __init__(
        self, address: int | str, reconnects: int, on_failure: Callable[[str], None]
    ) -> None:
        super().__init__(on_failure)
        self.name = PurePath("stream" if isinstance(address, str) else f"camera_{address}")
        # A path or a query can hold a secret as well, so only the host is ever shown.
        self.label = _host(address) if isinstance(address, str) else f"camera {address}"
        self.capture = Capture(address, self.label)
        self.live, self.total = self.capture.length is None, self.capture.length
        self.reader = LiveReader(self.capture, reconnects)

    def __iter__(self) -> Iterator[Frame]:
        try:
            for frame in self.reader if self.live else read_all(self.capture):
                yield Frame(self.label, self.name, *frame)
        except UsageError as error:
            self.on_failure(str(error))

    def close(self) -> None:
        self.reader.close()


def open_source(
    name: str | int | Path,
    read: Callable[[Path], np.ndarray],
    reconnects: int,
    on_failure: Callable[[str], None],
) -> Source:
    """`read` decodes an image. A number is a camera, unless a file has that name."""
    text = str(name)
    if re.fullmatch(r"/dev/video\d+", text) or (text.isdecimal() and not os.path.exists(text)):
        return Stream(int(text.removeprefix("/dev/video")), reconnects, on_failure)
    if URL.match(text):
        return Stream(text, reconnects, on_failure)
    if not os.path.exists(text):
        shown = re.sub(r"^.*:.*@|\?.*", "", text, flags=re.DOTALL)  # a mistyped URL's secrets
        raise UsageError(f"{shown} is not a file, a folder, a camera's number or a URL.")
    return Files(Path(text), read, on_failure)
