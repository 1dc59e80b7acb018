"""A pyramid's geometry: the strides of its levels, and which places on them are padding."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from ..errors import UsageError, check_count
from ..upstream.image_sizes import current_image_sizes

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
                slack = 5 * ratio + finest
                if not -slack <= 5 * (length * ratio - finest) <= slack:
                    raise UsageError(
                        f"Levels of sizes {sizes} do not have strides in the ratio {self.ratios}."
                        " Give the neck their strides, finest first, as `strides`."
                    )

    def masks(self, levels: Sequence[Tensor]) -> Masks:
        """For each [B, C, H, W] level, its mask [B, H, W], or None if the batch has no padding.

        The images' sizes are those of the detector call that is running; outside one, all is real.
        """
        current = current_image_sizes()
        if current is None or not current.padded:
            return [None] * len(levels)
        if current.sizes.shape[0] - 1 != levels[0].shape[0]:
            raise UsageError(
                f"The neck got a batch of {len(levels[0])}, not the {len(current.sizes) - 1}"
                " images of its detector, so their padding is unknown. Call the neck inside"
                " fpt_mmdet.image_sizes(...) with the sizes of this batch."
            )
        sizes = current.sizes.to(levels[0].device, non_blocking=True)
        finest = self.finest_stride or _infer_stride(sizes[-1], levels[0])
        masks = []
        for level, ratio in zip(levels, self.ratios, strict=True):
            # A cell is real if its first pixel is.
            rows, columns = (
                torch.arange(cells, device=level.device) * (finest * ratio) < sizes[:-1, axis, None]
                for axis, cells in enumerate(level.shape[2:])
            )
            masks.append(rows[:, :, None] & columns[:, None])
        return masks


def _infer_stride(pixels: Tensor, level: Tensor) -> Tensor:
    """The smallest power of two that comes nearest to giving the level's size, as a tensor [1]."""
    strides = 2 ** torch.arange(10, device=level.device)
    rows, columns = (
        (pixels[axis] + strides - 1) // strides - level.shape[2 + axis] for axis in (0, 1)
    )
    return 2 ** (rows.abs() + columns.abs()).argmin(0, keepdim=True)
