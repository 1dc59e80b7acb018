"""FPN against FPT on the context set: two ordinary training runs, side by side."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torchvision.ops import box_convert, nms
from tqdm import tqdm

from ..data.context_set import CLASSES, write_context_set
from ..data.folders import read_split
from ..errors import UsageError, check_count
from ..evaluation.pictures import Mark, draw, open_image, sheet, true_marks

NECKS = ("FPN", "FPT")
CAVEAT = (
    "A flyer is a bird under the sun and a bat under the moon, and looks the same either way.\n"
    "This set is built to need distant context, and says nothing about COCO."
)
PICTURED_IMAGES = 6
SCORE_THRESHOLD = 0.25
BATCH_SIZE = 8


def run_demo(parent: Path, images: int, epochs: int) -> tuple[dict[str, float], Path]:
    """Each neck's box AP, and the path of a picture that compares them."""
    check_count("--images", images)
    check_count("--epochs", epochs)
    folder = next(path for n in count(1) if not (path := parent / f"run_{n}").exists())
    print(f"Generating {images} training images in {folder / 'data'}", flush=True)
    write_context_set(folder / "data", train=images, val=max(PICTURED_IMAGES, images * 3 // 20))
    _train_both(folder, epochs, iterations=epochs * -(-images // BATCH_SIZE))

    histories = {n: json.loads((folder / n / "metrics.json").read_bytes()) for n in NECKS}
    scores = {neck: history[-1]["coco/bbox_mAP"] for neck, history in histories.items()}
    return scores, _draw_comparison(folder, scores)


def _train_both(folder: Path, epochs: int, iterations: int) -> None:
    threads = str(max(1, torch.get_num_threads() // len(NECKS)))
    with ExitStack() as stack:
        runs = {}
        for neck in NECKS:
            command = [sys.executable, "-m", "fpt_cli", "train"]
            command += [f"retinanet_r18_{neck.lower()}_demo", "--data=data"]
            command += [f"--work-dir={neck}", "--cfg-options"]
            command += [f"train_cfg.max_epochs={epochs}", "default_hooks.logger.interval=1"]
            command += [f"val_evaluator.outfile_prefix={neck}/val"]
            log = stack.enter_context((folder / f"{neck}.log").open("w"))
            environment = {**os.environ, "OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
            runs[neck] = stack.enter_context(
                subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env=environment)
            )
            stack.callback(runs[neck].terminate)

        print("Training a tiny RetinaNet with each neck", flush=True)
        bar = stack.enter_context(tqdm(total=len(NECKS) * iterations, disable=None))
        while True:
            finished = all(run.poll() is not None for run in runs.values())
            logs = {neck: (folder / f"{neck}.log").read_text(errors="replace") for neck in NECKS}
            bar.update(sum(log.count("Epoch(train)") for log in logs.values()) - bar.n)
            for neck, run in runs.items():
                if run.poll():
                    raise UsageError(f"The {neck} run failed:\n{logs[neck][-2000:]}")
            if finished:
                return
            time.sleep(0.5)


def _draw_comparison(folder: Path, scores: dict[str, float]) -> Path:
    truth = read_split(folder / "data", folder / "data/annotations/val.json")
    found = {n: json.loads((folder / n / "val.bbox.json").read_bytes()) for n in NECKS}
    tiles = []
    for image in truth.images[:PICTURED_IMAGES]:
        pixels = open_image(image.path)
        boxes = [mark._replace(mask=None) for mark in true_marks(image, CLASSES)]
        tiles.append(("Truth", draw(pixels, boxes)))
        for neck in NECKS:
            marks = _surest_marks([d for d in found[neck] if d["image_id"] == image.id])
            tiles.append((f"{neck} (AP {100 * scores[neck]:.1f})", draw(pixels, marks)))
    picture = folder / "comparison.png"
    sheet(tiles, 1 + len(NECKS), footer=CAVEAT.replace("\n", " ")).save(picture)
    return picture


def _surest_marks(detections: list[dict[str, Any]]) -> list[Mark]:
    """One for each flyer: a detector that cannot tell its class finds it under both."""
    sure = [found for found in detections if found["score"] >= SCORE_THRESHOLD]
    boxes = box_convert(torch.tensor([found["bbox"] for found in sure]).view(-1, 4), "xywh", "xyxy")
    marks = []
    for place in nms(boxes, torch.tensor([found["score"] for found in sure]), 0.3).tolist():
        label, score = sure[place]["category_id"] - 1, sure[place]["score"]
        marks.append(Mark(boxes[place].tolist(), label, CLASSES[label], score=score))
    return marks
