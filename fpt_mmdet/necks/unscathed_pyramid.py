"""The paper's pyramid for segmentation: maps of one size, with wider and wider views."""

from collections.abc import Sequence

import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn

from ..errors import UsageError, check_choice, check_count
from ..layers.basic import NORMS, MaskedNorm, to_nchw, to_nhwc
from ..ops import zero_padding
from .levels import LevelGeometry


class _Line(nn.Conv2d):
    """A k x 1 or 1 x k convolution of a [B, H, W, C] map, to which padding looks like the edge."""

    def __init__(self, channels: int, shape: tuple[int, int]) -> None:
        super().__init__(channels, channels, shape, bias=False)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        # Padded here: oneDNN's backward can corrupt memory if its padding is as large as the map.
        above, left = (side // 2 for side in self.kernel_size)
        x = F.pad(zero_padding(x, mask), (0, 0, left, left, above, above))
        return to_nhwc(super().forward(to_nchw(x)))


class GlobalConvolution(nn.Module):
    """A k x k view for the price of four lines: k x 1 then 1 x k, plus 1 x k then k x 1."""

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.tall, self.single = _Line(channels, (size, 1)), size == 1
        if not self.single:  # at size 1, all four would make one matrix
            self.then_wide, self.wide = _Line(channels, (1, size)), _Line(channels, (1, size))
            self.then_tall = _Line(channels, (size, 1))

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        """`x` is [B, H, W, C], and zero in its padding."""
        if self.single:
            return self.tall(x)
        return self.then_wide(self.tall(x), mask) + self.then_tall(self.wide(x), mask)


@MODELS.register_module()
class UnscathedPyramid(nn.Module):
    """Narrows the backbone's last map, and gives one map for each kernel size, the smallest first.

    Args:
        in_channels: The width of that last map.
        norm: After the narrowing and after each branch: 'SyncBN', 'BN', 'GN', 'LN' or None.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_sizes: Sequence[int] = (1, 7, 15, 31),
        norm: str | None = "SyncBN",
    ) -> None:
        super().__init__()
        check_count("in_channels", in_channels)
        check_count("out_channels", out_channels)
        if not isinstance(kernel_sizes, Sequence) or not kernel_sizes:
            raise UsageError(f"kernel_sizes must list odd sizes, not {kernel_sizes!r}.")
        for size in kernel_sizes:
            check_count("Each of kernel_sizes", size, odd=True)
        check_choice("norm", norm, NORMS)
        self.geometry = LevelGeometry(1, None)
        self.narrow = nn.Conv2d(in_channels, out_channels, 1, bias=norm is None)
        self.narrow_norm = MaskedNorm(norm, out_channels)
        self.branches = nn.ModuleList(GlobalConvolution(out_channels, k) for k in kernel_sizes)
        self.norms = nn.ModuleList(MaskedNorm(norm, out_channels) for _ in kernel_sizes)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """The new maps, followed by the backbone's others, which an auxiliary head may take."""
        (mask,) = self.geometry.masks(inputs[-1:])
        x = zero_padding(self.narrow_norm(to_nhwc(self.narrow(inputs[-1])), mask).relu(), mask)
        levels = [
            to_nchw(norm(branch(x, mask), mask).relu())
            for branch, norm in zip(self.branches, self.norms, strict=True)
        ]
        return *levels, *inputs[:-1]
