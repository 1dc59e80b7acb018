"""A config's detector and neck on made-up images, as work to time or to count."""

import math
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.mask import BitmapMasks
from mmengine import ConfigDict
from mmengine.device import get_device
from mmengine.logging import MMLogger
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS
from mmengine.structures import InstanceData, PixelData
from mmengine.utils import import_modules_from_strings
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from ..config_tree import walk
from ..engine.extras import import_extras
from ..engine.speed import speed_up
from ..upstream.image_sizes import image_sizes
from .measuring import Work, forward_or_step

Size = tuple[int, int]
OBJECTS = 8  # about COCO's mean


def build_untrained(cfg: ConfigDict) -> nn.Module:
    """The config's detector with random weights, so that nothing is downloaded."""
    import_modules_from_strings(**cfg.get("custom_imports") or {"imports": []})
    import_extras(cfg)
    MMLogger.get_current_instance().setLevel("ERROR")
    for _, node in walk(cfg.model):
        if any(init.get("type") == "Pretrained" for _, init in walk(node.get("init_cfg"))):
            node["init_cfg"] = None
        if "score_thr" in node:  # or else the number of detections would be left to chance
            node["score_thr"] = 0.0
    model = revert_sync_batchnorm(MODELS.build(cfg.model))
    for part in model.children():  # so that the heads, and the RoIs they sample, ignore the neck
        torch.manual_seed(0)
        getattr(part, "init_weights", lambda: None)()
    model.init_weights()
    torch.manual_seed(0)
    return model


def made_up_batch(sizes: list[Size], *, masks: bool = True) -> dict[str, Any]:
    """Noise images, each with the same `OBJECTS` boxes and masks of class 0 in all sizes.

    For a segmentor, the columns are of classes 0 and 1 in turn.
    """
    images, samples = [], []
    places = torch.linspace(0, 0.5, OBJECTS)[:, None].expand(-1, 2)
    shares = torch.cat([places, places + torch.logspace(-1.3, -0.31, OBJECTS)[:, None]], 1)
    for height, width in sizes:
        shape = {"img_shape": (height, width), "ori_shape": (height, width)}
        sample = DetDataSample(metainfo={**shape, "scale_factor": (1.0, 1.0)})
        sample.gt_instances = InstanceData(
            bboxes=shares * torch.tensor([width, height] * 2),
            labels=torch.zeros(OBJECTS, dtype=torch.long),
        )
        if masks:
            pixels = np.ones((OBJECTS, height, width), np.uint8)
            sample.gt_instances.masks = BitmapMasks(pixels, height, width)
        sample.gt_sem_seg = PixelData(data=(torch.arange(width) % 2).expand(1, height, -1).clone())
        images.append(torch.randint(0, 256, (3, height, width), dtype=torch.uint8))
        samples.append(sample)
    return {"inputs": images, "data_samples": samples}


def predicts_masks(cfg: ConfigDict) -> bool:
    """Others must be given none: RTMDet's assigner would take them for a mask head's."""
    return any({"mask_head", "loss_mask"} & node.keys() for _, node in walk(cfg.model))


def _autocast_type(cfg: ConfigDict) -> torch.dtype | None:
    if cfg.optim_wrapper.get("type") != "AmpOptimWrapper":
        return None
    name = cfg.optim_wrapper.get("dtype")
    return getattr(torch, name) if name else torch.get_autocast_dtype(get_device())


def detector_work(cfg: ConfigDict, size: Size, batch: int, step: bool) -> Work:
    """Prediction, with its post-processing; or a training `step`, with the optimizer's."""
    model: Any = build_untrained(cfg).to(get_device()).train(step)
    speed_up(model, cfg)
    data = made_up_batch([size] * batch, masks=predicts_masks(cfg))
    if not step:
        return forward_or_step(lambda: model.test_step(data), [], False, _autocast_type(cfg))
    cfg.optim_wrapper.optimizer.lr = 0.0  # random weights would soon diverge
    optimiser = build_optim_wrapper(model, cfg.optim_wrapper)
    return lambda: model.train_step(data, optimiser)


def neck_work(cfg: ConfigDict, size: Size, batch: int, step: bool) -> Work:
    model: Any = build_untrained(cfg).to(get_device()).train(step)
    speed_up(model, {**cfg, "compile_modules": ["neck"] if cfg.get("compile_modules") else []})
    with torch.no_grad():
        images = model.data_preprocessor(made_up_batch([size] * batch))["inputs"]
        levels = model.backbone(images)
    neck, padded = model.neck, (images.shape[2], images.shape[3])

    def run(*inputs: Tensor) -> Any:
        with image_sizes([size] * batch, padded):
            return neck(inputs)

    return forward_or_step(run, levels, step, _autocast_type(cfg))


def _fused_attention_flops(q: Any, k: Any, v: Any, *_: Any, **__: Any) -> int:
    return 2 * math.prod(q[:-1]) * k[-2] * (q[-1] + v[-1])


def count(cfg: ConfigDict, size: Size, batch: int) -> dict[str, dict[str, float]]:
    """Parameters, and the FLOPs of a prediction's products and convolutions, attention included.

    They are counted on the CPU, so that they are the same for every device.
    """
    model: Any = build_untrained(cfg).eval()
    torch.backends.mha.set_fastpath_enabled(False)  # the counter cannot see inside it
    uncounted = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _fused_attention_flops}
    counter, marks = FlopCounterMode(display=False, custom_mapping=uncounted), []
    model.neck.register_forward_pre_hook(lambda *_: marks.append(counter.get_total_flops()))
    model.neck.register_forward_hook(lambda *_: marks.append(counter.get_total_flops()))
    with torch.no_grad(), counter:
        model.requires_grad_(False).test_step(made_up_batch([size] * batch))
    parts = {
        "neck": (model.neck, marks[1] - marks[0]),
        "detector": (model, counter.get_total_flops()),
    }
    return {
        name: {"parameters": sum(p.numel() for p in part.parameters()), "flops": flops}
        for name, (part, flops) in parts.items()
    }
