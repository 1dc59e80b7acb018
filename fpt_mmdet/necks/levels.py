"""A pyramid's geometry: the strides of its levels, and which places on them are padding."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from ..errors import UsageError, check_count
from ..upstream.image_sizes import ImageSizes, current_image_sizes

Masks = Sequence[Tensor | None]


class LevelGeometry:
    """The strides of `num_levels` levels, finest first.

    Args:
        strides: In image pixels. None means that they double, from whichever power of two fits the
            finest map.
    """

    def __init__(self, num_levels: int, strides: Sequence[int] | None) -> None:
        if strides is not None:
            if not isinstance(strides, Sequence) or len(strides) != num_levels:
                raise UsageError(
                    f"strides must be None or list {num_levels} strides, not {strides!r}."
                )
            for stride in strides:
                check_count("Each of strides", stride)
            if any(b % a or (b // a).bit_count() != 1 for a, b in pairwise(strides)):
                raise UsageError(
                    "Each of strides must be the one before it times 1, 2, 4 or another power of"
                    f" two, not {list(strides)}."
                )
        self.finest_stride = strides[0] if strides else None
        #: Each level's stride over the finest level's.
        self.ratios = (
            [s // strides[0] for s in strides] if strides else [2**i for i in range(num_levels)]
        )

    def check(self, levels: Sequence[Tensor]) -> None:
        """Refuse maps whose sizes contradict the strides by more than rounding explains."""
        sizes = [tuple(level.shape[2:]) for level in levels]
        if len(sizes) != len(self.ratios):
            raise UsageError(f"The neck was built for {len(self.ratios)} levels, not {len(sizes)}.")
        for size, ratio in zip(sizes, self.ratios, strict=True):
            for length, finest in zip(size, sizes[0], strict=True):
                if abs(length * ratio - finest) > ratio + finest // 5:
                    raise UsageError(
                        f"Levels of sizes {sizes} do not have strides in the ratio {self.ratios}."
                        " Give the neck their strides, finest first, as `strides`."
                    )

    def masks(self, levels: Sequence[Tensor]) -> Masks:
        """For each [B, C, H, W] level, its mask [B, H, W], or None if it holds no padding.

        The images' sizes are those of the detector call that is running; outside one, all is real.
        """
        sizes = current_image_sizes()
        if sizes is None:
            return [None] * len(levels)
        if len(sizes.images) != len(levels[0]):
            raise UsageError(
                f"The neck got a batch of {len(levels[0])} and its detector {len(sizes.images)}"
                " images, so their padding is unknown. Call the neck inside"
                " fpt_mmdet.image_sizes(...) with the sizes of this batch."
            )
        finest = self.finest_stride or _infer_stride(sizes, levels[0])
        return [
            _mask(level, sizes, finest * ratio)
            for level, ratio in zip(levels, self.ratios, strict=True)
        ]


def _infer_stride(sizes: ImageSizes, level: Tensor) -> int:
    pixels, cells = max(sizes.batch), max(level.shape[2:])
    stride = 1 << (-(-pixels // cells) - 1).bit_length()
    if -(-pixels // stride) == cells:
        return stride
    return 2 ** max(0, round(math.log2(pixels / cells)))  # the backbone rounds down, or pads


def _mask(level: Tensor, sizes: ImageSizes, stride: int) -> Tensor | None:
    valid = [(-(-height // stride), -(-width // stride)) for height, width in sizes.images]
    if all(height >= level.shape[2] and width >= level.shape[3] for height, width in valid):
        return None
    # Filled on the device: copying the sizes there would make the host wait.
    mask = torch.zeros_like(level[:, 0], dtype=torch.bool, memory_format=torch.contiguous_format)
    for image, (height, width) in enumerate(valid):
        mask[image, :height, :width].fill_(True)
    return mask
