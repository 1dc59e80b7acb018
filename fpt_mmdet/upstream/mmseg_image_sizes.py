"""Fault: MMSegmentation, too, tells its necks nothing of the padding around each image.

This is installed only once a segmentation config is read.
"""

from functools import wraps
from typing import Any

from mmseg.models.segmentors import BaseSegmentor
from torch import Tensor

from .image_sizes import Size, image_sizes, real_size


def _size(sample: Any, batch: Size) -> Size:
    if "img_padding_size" in sample:  # in testing, where `img_shape` may be stale
        _, right, _, below = sample.img_padding_size
        return batch[0] - below, batch[1] - right
    return real_size(sample, batch) if "padding_size" in sample else batch


def install() -> None:
    upstream_forward = BaseSegmentor.forward

    @wraps(upstream_forward)
    def forward(self: Any, inputs: Tensor, data_samples: Any = None, mode: str = "tensor") -> Any:
        # A sliding window shows the neck crops, whose padding the sizes would not describe.
        sliding = mode == "predict" and (self.test_cfg or {}).get("mode") == "slide"
        if not data_samples or sliding:
            return upstream_forward(self, inputs, data_samples, mode)
        batch = inputs.shape[-2], inputs.shape[-1]
        with image_sizes([_size(sample, batch) for sample in data_samples], batch):
            return upstream_forward(self, inputs, data_samples, mode)

    BaseSegmentor.forward = forward
