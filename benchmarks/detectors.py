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
    necks = ("fpn", "fpt") if on_gpu else ("fpn", "fpt", "fpt-encoder")
    # On a CPU the paper's step takes a minute, beside which a warm-up is nothing.
    calls = {"fpt-encoder": {"repeats": 1}, "fpt-paper": {"repeats": 1, "warm_ups": 0}}
    cases = list(product(("retinanet", "mask-rcnn"), ("prediction", "training step"), necks))
    for name, mode, neck in cases + [("mask-rcnn", "training step", "fpt-paper")] * (not on_gpu):
        counts = calls.get(neck, {"repeats": 3, "warm_ups": 2})
        result = measure(detector, name, neck, mode != "prediction", **counts)
        results[f"{name}/{mode}/{neck}"] = result
        save("detectors", {"results": results})


if __name__ == "__main__":
    main()
