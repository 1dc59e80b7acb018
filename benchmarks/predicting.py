"""The share of `fpt predict`'s time that is not the model's, on a folder and on a video.

python -m benchmarks.predicting FOLDER CHECKPOINT...
"""

import argparse
import statistics
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2

from fpt_mmdet import Predictor, predict_source
from fpt_mmdet.experiments.measuring import seconds

from .recording import save

VIDEO_SIZE = (1280, 720)
ROUNDS = 3
SECONDS_A_ROUND = 2.5


def write_video(images: list[Path], frames: int, file: Path) -> Path:
    """It drifts across each image for ten frames."""
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"mp4v"), 25, VIDEO_SIZE)
    for frame in range(frames):
        image: Any = cv2.imread(str(images[frame // 10 % len(images)]))
        wide, shift = cv2.resize(image, (VIDEO_SIZE[0] + 40, VIDEO_SIZE[1])), 4 * (frame % 10)
        writer.write(wide[:, shift : shift + VIDEO_SIZE[0]].copy())
    writer.release()
    return file


def compare(predictor: Predictor, source: Path, pixels: list[Any], scratch: Path) -> dict[str, Any]:
    """All of predicting, against the model alone on the same frames, prepared beforehand."""
    items = [predictor.prepare(frame) for frame in pixels]

    def model_alone() -> None:
        for item in items:
            predictor.forward(predictor.collate_fn([item]))

    model_alone()
    pairs = []
    for turn in range(ROUNDS):
        whole = partial(
            predict_source, predictor, source, scratch / str(turn), max_frames=len(items)
        )
        pairs.append((seconds(model_alone), seconds(whole)))
    model, total = (statistics.median(times) / len(items) for times in zip(*pairs, strict=True))
    return {"frames": len(items), "model_seconds": round(model, 5), "seconds": round(total, 5)}


def main(folder: Path, checkpoints: list[str]) -> None:
    images, results = sorted(folder.glob("*.jpg")), {}
    for checkpoint in checkpoints:
        predictor = Predictor(checkpoint)
        name = f"{predictor.cfg.model.type}, ResNet-{predictor.cfg.model.backbone.depth}"
        one = min(seconds(partial(predictor, images[0])) for _ in range(3))
        count = min(len(images), max(3, round(SECONDS_A_ROUND / one)))
        with TemporaryDirectory() as scratch:
            video = write_video(images, count, Path(scratch) / "video.mp4")
            capture = cv2.VideoCapture(str(video))
            sources = {
                "folder": (folder, [predictor.read(image) for image in images[:count]]),
                "video": (video, [capture.read()[1] for _ in range(count)]),
            }
            for kind, source in sources.items():
                results[f"{name}/{kind}"] = compare(predictor, *source, Path(scratch) / kind)
                print(name, kind, results[f"{name}/{kind}"], flush=True)
    save("predicting", {"results": results})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of JPEG images")
    parser.add_argument("checkpoints", nargs="+")
    main(**vars(parser.parse_args()))
