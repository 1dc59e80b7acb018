"""A Transformer encoder layer around any attention kind."""

from torch import Tensor, nn

from ..basic import TokenLinear
from .layout import TokenLayout

ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU}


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
        tokens = self.attention_norm(tokens + self.drop(self.attention(tokens, layout)))
        return self.feed_forward_norm(tokens + self.drop(self.feed_forward(tokens)))
