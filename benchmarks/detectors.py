"""One training step of a whole detector on one 800x1344 image, for each neck."""

import numpy as np
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.mask import BitmapMasks
from mmengine.logging import MMLogger
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData

from fpt_mmdet.engine.runs import load_config

from .measuring import DEVICE, Work, measure, ratio, save

HEIGHT, WIDTH, OBJECTS = 800, 1344, 8


def training_step(name: str) -> Work:
    MMLogger.get_instance("benchmark", log_level="ERROR")
    cfg = load_config(name, {"optim_wrapper.optimizer.lr": 1e-6})
    init_default_scope("mmdet")
    model = revert_sync_batchnorm(MODELS.build(cfg.model))
    model.init_weights()
    optimiser = build_optim_wrapper(model.to(DEVICE).train(), cfg.optim_wrapper)
    image = torch.randint(0, 256, (3, HEIGHT, WIDTH), dtype=torch.uint8)
    corners = torch.rand(OBJECTS, 2) * 400
    boxes = torch.cat([corners, corners + 20 + torch.rand(OBJECTS, 2) * 350], 1)
    masks = BitmapMasks(np.ones((OBJECTS, HEIGHT, WIDTH), np.uint8), HEIGHT, WIDTH)

    def work() -> None:
        sample = DetDataSample(metainfo={"img_shape": (HEIGHT, WIDTH)})
        sample.gt_instances = InstanceData(bboxes=boxes, labels=torch.arange(OBJECTS), masks=masks)
        losses = model.train_step({"inputs": [image], "data_samples": [sample]}, optimiser)
        assert losses["loss"].isfinite()

    return work


def main() -> None:
    results, ratios = {}, {}
    for detector in ("retinanet", "mask-rcnn"):
        for neck in ("fpn", "fpt", "fpt-encoder", "fpt-paper"):
            # On a CPU the paper's setting takes minutes, beside which a warm-up is nothing.
            repeats = 0 if neck == "fpt-paper" and DEVICE == "cpu" else 2
            result = measure(training_step, f"{detector}_r50_{neck}_1x_coco", repeats=repeats)
            results[f"{detector} {neck}"] = result
            ratios[f"{detector} {neck} / fpn"] = {
                key: ratio(result, results[f"{detector} fpn"], key)
                for key in ("seconds", "peak_mb")
            }
    save("detectors", {"results": results, "ratios": ratios})


if __name__ == "__main__":
    main()
