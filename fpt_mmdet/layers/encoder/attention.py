"""The projections that most attention kinds share."""

from torch import Tensor, nn

from ..basic import TokenLinear
from .layout import TokenLayout


class ProjectedAttention(nn.Module):
    """Projects tokens to each head's q, k and v, and the result back. A kind adds `attend`."""

    def __init__(self, channels: int, num_heads: int) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.query = TokenLinear(channels, channels)
        self.key = TokenLinear(channels, channels, bias=False)  # a bias would cancel in a softmax
        self.value = TokenLinear(channels, channels)
        self.output = TokenLinear(channels, channels)

    def forward(self, tokens: Tensor, layout: TokenLayout) -> Tensor:
        """[B, N, C] -> [B, N, C]"""
        q, k, v = (
            project(tokens).unflatten(-1, (self.num_heads, -1))
            for project in (self.query, self.key, self.value)
        )
        return self.output(self.attend(q, k, v, layout).flatten(2))

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layout: TokenLayout) -> Tensor:
        """All are [B, N, heads, D]. Keys outside `layout.mask` must have no effect."""
        raise NotImplementedError
