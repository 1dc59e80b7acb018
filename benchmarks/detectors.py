"""Whole detectors on one 800x1344 image, for each neck. `fpt benchmark` runs the same work."""

import torch

from fpt_mmdet.engine.runs import load_config
from fpt_mmdet.experiments.measuring import Work
from fpt_mmdet.experiments.workloads import detector_work

from .recording import measure, save

SIZE = 800, 1344


def detector(name: str, neck: str, step: bool) -> Work:
    return detector_work(load_config(f"{name}_r50_{neck}_1x_coco"), SIZE, 1, step)


def main() -> None:
    results = {}
    for name in ("retinanet", "mask-rcnn"):
        for mode, step in (("prediction", False), ("training step", True)):
            for neck in ("fpn", "fpt", "fpt-encoder"):
                repeats = 1 if neck == "fpt-encoder" else 3
                results[f"{name}/{mode}/{neck}"] = measure(
                    detector, name, neck, step, repeats=repeats
                )
    # On a CPU this step takes a minute, beside which a warm-up is nothing.
    repeats = 3 * torch.cuda.is_available()
    results["mask-rcnn/training step/fpt-paper"] = measure(
        detector, "mask-rcnn", "fpt-paper", True, repeats=repeats
    )
    save("detectors", {"results": results})


if __name__ == "__main__":
    main()
