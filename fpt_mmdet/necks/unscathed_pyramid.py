"""The paper's pyramid for segmentation: maps of one size, with wider and wider views."""

from collections.abc import Sequence

from mmdet.registry import MODELS
from torch import Tensor, nn

from ..errors import UsageError, check_choice, check_count
from ..layers.basic import NORMS, MaskedNorm, to_nchw, to_nhwc
from ..ops import zero_padding
from .levels import LevelGeometry


class GlobalConvolution(nn.Module):
    """A k x k view for the price of four lines: k x 1 then 1 x k, plus 1 x k then k x 1."""

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        shapes = (size, 1), (1, size)
        self.paths = nn.ModuleList(
            nn.ModuleList(
                nn.Conv2d(channels, channels, s, padding="same", bias=False) for s in path
            )
            # At size 1 all four would make one matrix.
            for path in ((shapes, shapes[::-1]) if size > 1 else (shapes[:1],))
        )

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        """`x` is [B, H, W, C], and zero in its padding."""
        total: Tensor | None = None
        for path in self.paths.children():
            first, *rest = path.children()
            y = to_nhwc(first(to_nchw(x)))
            for conv in rest:
                y = to_nhwc(conv(to_nchw(zero_padding(y, mask))))
            total = y if total is None else total + y
        assert total is not None
        return total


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
