"""Fault: a neck cannot tell an image from the padding around it.

A batch is padded to its largest image, and MMDetection hands its necks the features alone. Global
attention and pooling would then make an image's result depend on its batch mates. This publishes
each image's size while `BaseDetector.forward` runs. mmcv's `Pad` overwrites `img_shape`, so the
size before it is carried along too.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from typing import Any, NamedTuple

import torch
from mmcv.transforms import Pad
from mmdet.datasets.transforms import PackDetInputs
from mmdet.models.detectors import BaseDetector
from torch import Tensor

Size = tuple[int, int]


class ImageSizes(NamedTuple):
    #: Each image's height and width, then the batch's. A tensor, so that compiled code can vary it.
    sizes: Tensor
    padded: bool


class _Current(threading.local):
    sizes: ImageSizes | None = None


_current = _Current()


def current_image_sizes() -> ImageSizes | None:
    return _current.sizes


def image_sizes(images: Sequence[Size], batch: Size) -> AbstractContextManager[None]:
    """Tell necks each image's (height, width), and the (height, width) that all are padded to."""
    padded = any(tuple(size) != tuple(batch) for size in images)
    return known_sizes(ImageSizes(torch.tensor([*images, batch]), padded))


@contextmanager
def known_sizes(sizes: ImageSizes) -> Iterator[None]:
    previous, _current.sizes = _current.sizes, sizes
    try:
        yield
    finally:
        _current.sizes = previous


def real_size(sample: Any, batch: Size) -> Size:
    height, width = sample.get("img_shape", batch)[:2]
    # A fraction stays true when a batch augmentation resizes the images.
    real_height, real_width = sample.get("unpadded_fraction", (1, 1))
    return round(height * real_height), round(width * real_width)


def _size_before_padding(results: dict[str, Any]) -> Size:
    padded, size = results.get("last_padding", (None, None))
    # A transform that made a new image after `Pad` may have moved or filled the padding.
    return size if padded is results["img"] else results["img"].shape[:2]


def install() -> None:
    upstream_forward = BaseDetector.forward
    upstream_pad, upstream_pack = Pad._pad_img, PackDetInputs.transform

    @wraps(upstream_forward)
    def forward(
        self: BaseDetector, inputs: Any, data_samples: Any = None, mode: str = "tensor"
    ) -> Any:
        if not data_samples or not isinstance(inputs, Tensor):
            return upstream_forward(self, inputs, data_samples, mode)
        batch = inputs.shape[-2], inputs.shape[-1]
        with image_sizes([real_size(sample, batch) for sample in data_samples], batch):
            return upstream_forward(self, inputs, data_samples, mode)

    @wraps(upstream_pad)
    def pad(self: Pad, results: dict[str, Any]) -> None:
        size = _size_before_padding(results)
        upstream_pad(self, results)
        results["last_padding"] = results["img"], size

    @wraps(upstream_pack)
    def pack(self: PackDetInputs, results: dict[str, Any]) -> dict[str, Any]:
        packed = upstream_pack(self, results)
        if "last_padding" in results:
            (height, width), padded = _size_before_padding(results), results["img"].shape
            fraction = height / padded[0], width / padded[1]
            packed["data_samples"].set_metainfo({"unpadded_fraction": fraction})
        return packed

    BaseDetector.forward, Pad._pad_img, PackDetInputs.transform = forward, pad, pack
