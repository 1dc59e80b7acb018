"""A Transformer encoder layer around any attention kind."""

import torch
from torch import Tensor, nn

from ..basic import TokenLinear
from .layout import TokenLayout

ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU}
# So many values at a time stay in the cache, and their memory is used again without page faults.
CPU_CHUNK = 2**19


class EncoderLayer(nn.Module):
    """Attention, add, norm, feed-forward, add, norm. Attention weights get no dropout."""

    def __init__(
        self, attention: nn.Module, channels: int, hidden: int, activation: str, dropout: float
    ) -> None:
        super().__init__()
        self.attention, self.attention_norm = attention, nn.LayerNorm(channels)
        self.feed_forward = nn.Sequential(
            TokenLinear(channels, hidden),
            ACTIVATIONS[activation](),
            nn.Dropout(dropout),
            TokenLinear(hidden, channels),
        )
        self.feed_forward_norm, self.drop = nn.LayerNorm(channels), nn.Dropout(dropout)

    def forward(self, tokens: Tensor, layout: TokenLayout) -> Tensor:
        attended = self.attention(tokens, layout)
        if not tokens.is_cpu or torch.compiler.is_compiling() or tokens.numel() <= CPU_CHUNK:
            return self._per_token(tokens, attended)
        step = max(1, CPU_CHUNK // tokens[:, 0].numel())
        return torch.cat(
            list(map(self._per_token, tokens.split(step, 1), attended.split(step, 1))), 1
        )

    def _per_token(self, tokens: Tensor, attended: Tensor) -> Tensor:
        tokens = self.attention_norm(tokens + self.drop(attended))
        return self.feed_forward_norm(tokens + self.drop(self.feed_forward(tokens)))
