"""Whole detectors on one 800x1344 image, for each neck. `fpt benchmark` runs the same work."""

from itertools import product

import torch

from fpt_mmdet.engine.runs import load_config
from fpt_mmdet.experiments.measuring import Work
from fpt_mmdet.experiments.workloads import detector_work

from .recording import measure, save

SIZE = 800, 1333  # padded to 800x1344, so that the necks work with masks as they do on COCO


def detector(name: str, neck: str, step: bool) -> Work:
    return detector_work(load_config(f"{name}_r50_{neck}_1x_coco"), SIZE, 1, step)


def main() -> None:
    results, on_gpu = {}, torch.cuda.is_available()
    # The repeats of each neck. On a CPU the paper's step takes a minute, and needs no warm-up.
    necks = {"fpn": 5, "fpt": 5} if on_gpu else {"fpn": 3, "fpt": 3, "fpt-encoder": 1}
    cases = list(product(("retinanet", "mask-rcnn"), ("prediction", "training step"), necks))
    for name, mode, neck in cases + [("mask-rcnn", "training step", "fpt-paper")] * (not on_gpu):
        result = measure(detector, name, neck, mode != "prediction", repeats=necks.get(neck, 0))
        results[f"{name}/{mode}/{neck}"] = result
        save("detectors", {"results": results})


if __name__ == "__main__":
    main()
