"""The encoder's pyramid-to-pyramid part."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..errors import UsageError, check_choice, check_count, check_divides
from ..layers.basic import NORMS, MaskedNorm, to_nchw, to_nhwc
from ..layers.encoder import ATTENTION_KINDS, POSITION_ENCODINGS, TokenLayout
from ..layers.encoder.layer import ACTIVATIONS, EncoderLayer
from ..layers.encoder.registries import build
from ..ops import zero_padding
from .levels import LevelGeometry, Masks


class PyramidEncoder(nn.Module):
    """Joins levels of one width into a sequence, runs an encoder over it, and splits it again.

    Args:
        attention: A name in `ATTENTION_KINDS`, or a dict of such a `type` and its options.
        position: The same, for `POSITION_ENCODINGS`.
        level_embedding: Add a learned vector for each level.
        activation: In the feed-forward layers: 'relu', 'gelu' or 'silu'.
        norm: The norm of each level before it joins: 'GN', 'LN', 'BN', 'SyncBN' or None.
        strides: The levels' strides in pixels, if they do not double from level to level.
        with_cp: Recompute each layer in backward instead of keeping its activations.
    """

    def __init__(
        self,
        num_levels: int,
        channels: int,
        attention: str | Mapping[str, Any] = "sparse",
        position: str | Mapping[str, Any] | None = "sine",
        level_embedding: bool = True,
        num_layers: int = 4,
        num_heads: int = 8,
        feedforward_channels: int = 1024,
        activation: str = "relu",
        dropout: float = 0.1,
        norm: str | None = "GN",
        strides: Sequence[int] | None = None,
        with_cp: bool = False,
    ) -> None:
        super().__init__()
        check_choice("level_embedding", level_embedding, (True, False))
        check_count("num_layers", num_layers)
        check_divides("num_heads", num_heads, channels)
        check_count("feedforward_channels", feedforward_channels)
        check_choice("activation", activation, list(ACTIVATIONS))
        if not isinstance(dropout, int | float) or not 0 <= dropout < 1:
            raise UsageError(f"dropout must be a number from 0 to below 1, not {dropout!r}.")
        check_choice("norm", norm, NORMS)
        check_choice("with_cp", with_cp, (False, True))
        self.geometry, self.with_cp = LevelGeometry(num_levels, strides), with_cp

        context = {"channels": channels, "num_heads": num_heads, "num_levels": num_levels}
        self.norms = nn.ModuleList(MaskedNorm(norm, channels) for _ in range(num_levels))
        self.position = build(POSITION_ENCODINGS, position, **context)
        self.level_embedding = (
            nn.Parameter(torch.randn(num_levels, channels)) if level_embedding else None
        )
        kinds = [build(ATTENTION_KINDS, attention, **context, layer=i) for i in range(num_layers)]
        self.layers = nn.ModuleList(
            EncoderLayer(kind, channels, feedforward_channels, activation, dropout)
            for kind in kinds
        )

    def forward(self, levels: Sequence[Tensor], masks: Masks | None = None) -> list[Tensor]:
        """`masks` has one [B, H, W] mask or None per level; by default the detector gives them."""
        self.geometry.check(levels)
        if masks is None:
            masks = self.geometry.masks(levels)
        maps = [to_nhwc(level) for level in levels]
        layout = TokenLayout(maps, self.geometry.ratios, masks)
        for i, (norm, mask) in enumerate(zip(self.norms, masks, strict=True)):
            maps[i] = self.position(norm(zero_padding(maps[i], mask), mask), i, layout)
            if self.level_embedding is not None:
                maps[i] = maps[i] + self.level_embedding[i]

        tokens = layout.join(maps)
        for layer in self.layers:
            if self.with_cp and torch.is_grad_enabled():
                tokens = checkpoint(layer, tokens, layout, use_reentrant=False)
            else:
                tokens = layer(tokens, layout)
        outs = layout.split(zero_padding(tokens, layout.mask))
        # In each level's own type and memory layout, which the heads may rely on.
        return [
            torch.empty_like(x).copy_(to_nchw(out)) for x, out in zip(levels, outs, strict=True)
        ]
