"""Sizes that nothing was tuned on, and the work around training. Each is [ours, peer] seconds."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from mmengine.fileio import LocalBackend
from mmengine.runner import Runner

from fpt_mmdet.data.context_set import write_context_set
from fpt_mmdet.engine.batches import ResumableLoader
from fpt_mmdet.engine.runs import load_config, training_runner
from fpt_mmdet.experiments.measuring import Work, forward_or_step, seconds
from fpt_mmdet.experiments.workloads import detector_work
from fpt_mmdet.ops import deformable_attention, local_attention, mixture_attention

from .recording import save

Case = tuple[str, Work, Work]
SECONDS_A_CASE = 0.6
TOOLS = Path(__file__).parents[1] / "tools"


def _race(ours: Work, peer: Work) -> list[float]:
    """The two take turns, after a first call each."""
    ours(), peer()
    times, deadline = list[list[float]](), time.monotonic() + SECONDS_A_CASE
    while len(times) < 2 or time.monotonic() < deadline:
        times.append([seconds(ours), seconds(peer)])
    return [round(statistics.median(own), 6) for own in zip(*times, strict=True)]


def _against_reference(
    name: str, op: Callable[..., Any], *shapes: tuple[int, ...]
) -> Iterator[Case]:
    inputs = [torch.rand(shape) for shape in shapes]
    for mode, step in (("forward", False), ("with backward", True)):
        ours, plain = (
            forward_or_step(partial(op, backend=b), inputs, step) for b in (None, "reference")
        )
        yield f"ops/{name}, {mode}", ours, plain


def _ops() -> Iterator[Case]:
    for batch, queries, keys, width, parts in [
        *((1, 12, 6, 64, 4), (8, 77, 77, 64, 2), (1, 391, 108, 64, 4), (8, 391, 108, 256, 8)),
        *(
            (1, 1050, 1050, 64, 1),
            (8, 1551, 408, 64, 4),
            (1, 9999, 35, 64, 8),
            (1, 30, 9999, 256, 1),
        ),
    ]:
        name = f"mixture {batch} x {queries} x {keys} x {width}, {parts} parts"
        shapes = [(batch, tokens, width) for tokens in (queries, keys, keys)]
        op = partial(mixture_attention, similarity="euclidean")
        yield from _against_reference(name, op, *shapes, (batch, parts))
    for batch, height, width, stride, parts in [
        *(
            (1, 3, 2, 1, 2),
            (1, 9, 13, 1, 2),
            (8, 13, 21, 2, 4),
            (1, 25, 43, 8, 8),
            (1, 47, 61, 1, 1),
        ),
    ]:
        keys_shape = batch, -(-height // stride), -(-width // stride), 64
        name = f"local {batch} x {height}x{width}, stride {stride}, {parts} parts"
        maps = [(batch, height, width, 64), keys_shape, keys_shape]
        yield from _against_reference(
            name, partial(local_attention, stride=stride), *maps, (batch, parts)
        )
    for batch, queries, levels in [
        (1, 5, [(2, 3)]),
        (8, 30, [(7, 9), (4, 5)]),
        (1, 300, [(25, 43), (13, 22)]),
    ]:
        tokens, samples = sum(h * w for h, w in levels), (batch, queries, 8, len(levels), 4)

        def sample(value: Any, *points: Any, backend: Any, levels: Any = levels) -> Any:
            return deformable_attention(value, levels, *points, backend=backend)

        name = f"deformable {batch} x {queries} x {tokens}"
        yield from _against_reference(name, sample, (batch, tokens, 8, 32), (*samples, 2), samples)


def _detectors() -> Iterator[Case]:
    def step(name: str, size: tuple[int, int], batch: int, **options: Any) -> Work:
        return detector_work(load_config(name, options), size, batch, True)

    for name, size, batch in [
        ("retinanet_r50_{}_1x_coco", (97, 130), 1),
        ("retinanet_r50_{}_1x_coco", (427, 619), 2),
        ("retinanet_r18_{}_quick", (250, 333), 8),
        ("mask-rcnn_r18_{}_quick", (250, 333), 2),
    ]:
        fpt, fpn = (step(name.format(neck), size, batch) for neck in ("fpt", "fpn"))
        yield f"FPT against FPN/{name.format('fpt')}, {batch} x {size[0]}x{size[1]}", fpt, fpn
    usual = "retinanet_r50_fpt_1x_coco", (427, 619), 2
    yield "settings/--channels-last", step(*usual, channels_last=True), step(*usual)
    amp: Any = {"optim_wrapper.type": "AmpOptimWrapper", "optim_wrapper.dtype": "bfloat16"}
    yield "settings/--amp-dtype bf16", step(*usual, **amp), step(*usual)


def _around_training(folder: Path) -> Iterator[Case]:
    def python(*arguments: Any) -> Work:
        return partial(
            subprocess.run, [sys.executable, *arguments], check=True, capture_output=True
        )

    upstream = python("-c", "import mmengine.runner, torchvision")
    yield "start-up/fpt --help", python("-m", "fpt_cli", "--help"), upstream
    yield "start-up/tools/train.py --help", python(TOOLS / "train.py", "--help"), upstream
    yield "start-up/import fpt_mmdet", python("-c", "import fpt_mmdet"), upstream

    write_context_set(folder, train=200, val=2)
    cfg = load_config("retinanet_r18_fpt_demo", {"log_level": "ERROR"}, folder / "run")
    training_runner(cfg, folder)
    stock = Runner.build_dataloader(cfg.train_dataloader)
    resumable = ResumableLoader(stock, (0, 0))
    yield "files/loading 200 small images", lambda: list(resumable), lambda: list(stock)
    content, file = bytes(350 * 10**6), folder / "a.pth"  # as Mask R-CNN's, with its optimizer
    yield (
        "files/writing a checkpoint",
        partial(LocalBackend().put, content, file),
        partial(file.write_bytes, content),
    )


def main() -> None:
    results = {}
    with TemporaryDirectory() as scratch:
        for cases in (_ops(), _detectors(), _around_training(Path(scratch))):
            for name, ours, peer in cases:
                results[name] = times = _race(ours, peer)
                print(f"{name}: {times}, {times[0] / times[1]:.2f} of its peer's time", flush=True)
    save("wide", {"results": results})


if __name__ == "__main__":
    main()
