"""Predict on a whole source, and write the results as they come."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from tqdm import tqdm

from ..engine.signals import StopRequest
from ..errors import UsageError, check_count
from .outputs import Outputs, default_folder
from .predictor import Predictor
from .sources import Frame, open_source

Item = TypeVar("Item")
Prepared = tuple[Frame, dict[str, Any]]
WAITING_WRITES = 4


class Summary(NamedTuple):
    folder: Path
    frames: int
    detections: int
    #: A message for each input that could not be read, or not to its end.
    failures: list[str]
    #: The signal that ended it early, or 0.
    signal: int


def predict_source(
    predictor: Predictor,
    source: str | int | Path,
    out: str | Path | None = None,
    *,
    batch_size: int = 1,
    draw: bool = True,
    max_frames: int | None = None,
    reconnects: int = 5,
) -> Summary:
    """As `fpt predict` does. `source` is an image, a folder, a video, a camera or a URL."""
    check_count("--batch-size", batch_size)
    if max_frames is not None:
        check_count("--max-frames", max_frames)
    if reconnects < 0:
        raise UsageError(f"--reconnects must be 0 or more, not {reconnects}.")
    failures: list[str] = []

    def on_failure(message: str) -> None:
        failures.append(message)
        tqdm.write(message, sys.stderr)

    frames = open_source(source, predictor.read, reconnects, on_failure)
    folder, done, found = default_folder() if out is None else Path(out), 0, 0
    total = min(filter(None, (frames.total, max_frames)), default=None)
    request = StopRequest(frames.close)
    with ExitStack() as stack:
        stack.enter_context(request.listening())
        outputs = stack.enter_context(closing(Outputs(folder, drawn=draw, live=frames.live)))
        each: Any = stack.enter_context(closing(iter(frames)))  # type: ignore[type-var]
        pool = ThreadPoolExecutor if _has_spare_cores(predictor) else _Inline
        reader, writer = (stack.enter_context(pool(1)) for _ in range(2))
        bar = stack.enter_context(tqdm(total=total, unit="frame", **_bar_style()))

        prepared = _prepared(predictor, islice(each, max_frames), on_failure)
        batches = _batches(prepared, 1 if frames.live else batch_size)
        writes: deque[Future[None]] = deque()
        for batch in batches if frames.live else _read_ahead(batches, reader):
            results = predictor.predict([item for _, item in batch])
            for (frame, _), detections in zip(batch, results, strict=True):
                writes.append(writer.submit(outputs.write, frame, detections))
                done, found = done + 1, found + len(detections)
            masked = any(own and own[0].mask is not None for own in results)
            while len(writes) > (1 if masked else WAITING_WRITES):  # masks are large
                writes.popleft().result()
            bar.update(len(batch))
            if request.number:
                break
        for write in writes:
            write.result()
    return Summary(folder, done, found, failures, request.number)


def _has_spare_cores(predictor: Predictor) -> bool:
    """If not, a thread that took a core would stall all of torch's, and cost more than it saves."""
    on_cpu = next(predictor.model.parameters()).is_cpu
    return not on_cpu or torch.get_num_threads() < (os.cpu_count() or 1)


class _Inline(Executor):
    def __init__(self, _: int) -> None:
        pass

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        done: Future[Any] = Future()
        done.set_result(work(*arguments))
        return done


def _bar_style() -> dict[str, Any]:
    """In a log file, a line now and then."""
    return {} if sys.stderr.isatty() else {"mininterval": 30, "maxinterval": 60, "delay": 30}


def _prepared(
    predictor: Predictor, frames: Iterable[Frame], on_failure: Callable[[str], None]
) -> Iterator[Prepared]:
    for frame in frames:
        try:
            yield frame, predictor.prepare(frame.pixels)
        except UsageError as error:
            if not frame.number:  # once for a whole video
                on_failure(f"{frame.source}: {error}")


def _batches(prepared: Iterable[Prepared], size: int) -> Iterator[list[Prepared]]:
    """Only images of one size share a batch, since padding would change their results."""
    for _, alike in groupby(prepared, lambda pair: getattr(pair[1]["inputs"], "shape", None)):
        while batch := list(islice(alike, size)):
            yield batch


def _read_ahead(items: Iterator[Item], pool: Executor) -> Iterator[Item]:
    coming = pool.submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = pool.submit(next, items, None)
        yield item
