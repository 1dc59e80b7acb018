"""Fault: labels drawn without an image's EXIF rotation land on the rotated image.

mmcv's loader always rotates. This lets a data set say otherwise, image by image, and turns the bare
assertion for a file that does not decode into an error that names it.
"""

import copy
from functools import wraps
from typing import Any

import cv2
from mmcv.transforms import LoadImageFromFile
from mmdet.datasets.transforms import PackDetInputs

from ..errors import UsageError


def install() -> None:
    upstream_transform, upstream_pack = LoadImageFromFile.transform, PackDetInputs.transform

    @wraps(upstream_transform)
    def transform(self: LoadImageFromFile, results: dict[str, Any]) -> dict[str, Any] | None:
        if results.get("ignore_orientation") and self.color_type in ("color", "grayscale"):
            self = copy.copy(self)
            self.color_type += "_ignore_orientation"
        try:
            return upstream_transform(self, results)
        except (AssertionError, OSError, cv2.error) as error:
            cause = f" ({error.strerror or error})" if isinstance(error, OSError) else ""
            raise UsageError(
                f"The image {results['img_path']} does not decode{cause}. Replace or remove it;"
                " `fpt check-data` finds every such file."
            ) from error

    @wraps(upstream_pack)
    def pack(self: PackDetInputs, results: dict[str, Any]) -> dict[str, Any]:
        packed = upstream_pack(self, results)
        if results.get("ignore_orientation"):  # for whoever draws the predictions
            packed["data_samples"].set_metainfo({"ignore_orientation": True})
        return packed

    LoadImageFromFile.transform, PackDetInputs.transform = transform, pack
