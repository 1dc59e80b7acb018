"""Small inputs for necks and detectors."""

import torch

from fpt_mmdet import image_sizes
from fpt_mmdet.experiments.workloads import build_untrained, made_up_batch

STRIDES = (4, 8, 16, 32)


def pyramid(size, channels, batch=1, strides=STRIDES):
    return [
        torch.randn(batch, width, -(-size[0] // stride), -(-size[1] // stride))
        for width, stride in zip(channels, strides, strict=False)
    ]


def randomise_zeros(module):
    """At its start the fusion hides the transformers, so a test would prove nothing."""
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.ndim > 1 and not parameter.any():
                parameter.normal_(std=parameter[0].numel() ** -0.5)
    return module


def assert_ignores_padding(module, channels, sizes, padded_size, device="cpu"):
    """Each image gives the same alone as in a batch whose padding is NaN or huge."""
    module = randomise_zeros(module).to(device).eval()
    alone = [[x.to(device) for x in pyramid(size, channels)] for size in sizes]
    for filler in (float("nan"), 1e4):
        batch = [x.to(device).fill_(filler) for x in pyramid(padded_size, channels, len(sizes))]
        for i, levels in enumerate(alone):
            for level, padded in zip(levels, batch, strict=True):
                padded[i, :, : level.shape[2], : level.shape[3]] = level[0]
        with image_sizes(sizes, padded_size):
            together = module(batch)
        for i, levels in enumerate(alone):
            for expected, actual in zip(module(levels), together, strict=True):
                actual = actual[i, :, : expected.shape[2], : expected.shape[3]]
                torch.testing.assert_close(actual, expected[0], rtol=1e-3, atol=2e-4)


def build_detector(cfg):
    if cfg.model.backbone.type == "ResNet":
        cfg.model.backbone.zero_init_residual = False
    model = build_untrained(cfg)
    with torch.no_grad():  # untrained and frozen, the backbone's norms would let it blow up
        for name, parameter in model.backbone.named_parameters():
            if name.endswith(("bn2.weight", "bn3.weight")):
                parameter.fill_(0.3)
    return model


def detection_batch(sizes=((97, 130), (66, 81))):
    return made_up_batch(sizes)
