"""FPT's pyramid-to-pyramid part."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from types import MappingProxyType
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..errors import UsageError, check_choice, check_count, check_positive
from ..layers.basic import NORMS, MaskedConv, MaskedNorm, to_nhwc
from ..layers.fusion import FUSIONS, LevelFusion
from ..layers.options import (
    DropBlockOptions,
    GroundingOptions,
    Pair,
    RenderingOptions,
    SelfOptions,
    parse,
)
from ..layers.transformers import MixtureTransformer, RenderingTransformer
from ..ops import zero_padding
from ..ops.projection import project
from .levels import LevelGeometry, Masks

DEFAULTS: Mapping[str, Any] = MappingProxyType({})


@MODELS.register_module()
class PyramidTransformer(nn.Module):
    """Every level queries every level: ST on itself, GT on each coarser and RT on each finer one.

    It keeps the shapes of its inputs, so it can follow any neck in a list of necks.

    Args:
        in_channels: The width of each level to transform, finest first. Levels after these pass
            through unchanged.
        st: The fields of `SelfOptions`, or None to remove ST.
        gt: The fields of `GroundingOptions`, or None to remove GT.
        rt: The fields of `RenderingOptions`, or None to remove RT.
        channels: A 1x1 convolution and a norm narrow each level to this width for the
            transformers. None gives them the levels as they are.
        fusion: 'residual' adds to each level a projection that starts at zero. 'concat' replaces
            the level by a 3x3 convolution, as the paper does.
        norm: The norm after the narrowing and after each transformer: 'LN' (over each place's
            channels), 'GN', 'BN', 'SyncBN' or None.
        drop_block: The fields of `DropBlockOptions`, applied to each transformer's result, or None.
        strides: The levels' strides in pixels, if they do not double from level to level.
        with_cp: Recompute the transformers in backward instead of keeping their activations.
        start_gain: With 'residual' fusion, what the weights of the norm after each transformer
            start at.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        st: Mapping[str, Any] | None = DEFAULTS,
        gt: Mapping[str, Any] | None = DEFAULTS,
        rt: Mapping[str, Any] | None = DEFAULTS,
        channels: int | None = 64,
        fusion: str = "residual",
        norm: str | None = "LN",
        drop_block: Mapping[str, Any] | None = None,
        strides: Sequence[int] | None = None,
        with_cp: bool = False,
        start_gain: float = 1.0,
    ) -> None:
        super().__init__()
        if not isinstance(in_channels, Sequence) or not in_channels:
            raise UsageError(f"in_channels must list each level's width, not {in_channels!r}.")
        if channels is not None:
            check_count("channels", channels)
        check_choice("fusion", fusion, FUSIONS)
        check_choice("norm", norm, NORMS)
        check_choice("with_cp", with_cp, (False, True))
        check_positive("start_gain", start_gain)
        if drop := parse(DropBlockOptions, "drop_block", drop_block):
            check_count("drop_block.block_size", drop.block_size, odd=True)
            check_positive("drop_block.keep_prob", drop.keep_prob, most=1)
        self.geometry = LevelGeometry(len(in_channels), strides)
        self.with_cp = with_cp

        widths = [channels or width for width in in_channels]
        transformers = _build_transformers(widths, self.geometry.ratios, st, gt, rt)
        self.levels = nn.ModuleDict()
        for level, width in enumerate(widths):
            own = {source: t for (query, source), t in transformers.items() if query == level}
            if own or fusion == "concat":
                self.levels[str(level)] = LevelFusion(
                    level, own, width, in_channels[level], fusion, norm, drop, start_gain
                )

        self.used = sorted({*map(int, self.levels), *(source for _, source in transformers)})
        self.narrow, self.narrow_norms = nn.ModuleDict(), nn.ModuleDict()
        if channels is not None:
            for level in self.used:
                self.narrow[str(level)] = MaskedConv(in_channels[level], channels)
                self.narrow_norms[str(level)] = MaskedNorm(norm, channels)

    def init_weights(self) -> None:
        """MMEngine calls this after a parent's `init_cfg`, which overwrites the zeroed fusion."""
        for fusion in self.modules():
            if isinstance(fusion, LevelFusion):
                fusion.init_weights()

    def forward(self, inputs: Sequence[Tensor], masks: Masks | None = None) -> tuple[Tensor, ...]:
        """`masks` has one [B, H, W] mask or None per level; by default the detector gives them."""
        levels = inputs[: len(self.geometry.ratios)]
        self.geometry.check(levels)
        if masks is None:
            masks = self.geometry.masks(levels)

        maps = [to_nhwc(level) for level in levels]
        for i in self.used:
            if self.narrow:  # padding cannot spread here, and is cheaper to zero afterwards
                narrowed = project(levels[i], self.narrow[str(i)].get_parameter("weight"))
                maps[i] = self.narrow_norms[str(i)](narrowed, masks[i])
            maps[i] = zero_padding(maps[i].contiguous(), masks[i])

        outs = list(inputs)
        for fusion in self.levels.values():
            assert isinstance(fusion, LevelFusion)
            arguments = levels[fusion.level], maps, masks
            if self.with_cp and torch.is_grad_enabled():
                outs[fusion.level] = checkpoint(fusion, *arguments, use_reentrant=False)
            else:
                outs[fusion.level] = fusion(*arguments)
        return tuple(outs)


def _build_transformers(
    widths: Sequence[int],
    strides: Sequence[int],
    st: Mapping[str, Any] | None,
    gt: Mapping[str, Any] | None,
    rt: Mapping[str, Any] | None,
) -> dict[Pair, nn.Module]:
    count = len(widths)
    fine_to_coarse = list(combinations(range(count), 2))
    built: dict[Pair, nn.Module] = {}
    for name, options, pairs in (
        ("st", parse(SelfOptions, "st", st), [(level, level) for level in range(count)]),
        ("gt", parse(GroundingOptions, "gt", gt), fine_to_coarse),
    ):
        if options is None:
            continue
        for width in widths:
            options.check(name, width, pairs)
        for query, source in pairs:
            reach = options.reach((query, source), count)
            built[query, source] = MixtureTransformer(
                widths[query], widths[source], options, reach, strides[source] // strides[query]
            )
    if rendering := parse(RenderingOptions, "rt", rt):
        check_count("rt.kernel_size", rendering.kernel_size, odd=True)
        for source, query in fine_to_coarse:
            built[query, source] = RenderingTransformer(
                widths[query],
                widths[source],
                rendering.kernel_size,
                strides[query] // strides[source],
            )
    return built
