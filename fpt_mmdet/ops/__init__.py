"""Attention and pooling as functions of tensors. Channels come last throughout."""

from .deformable import deformable_attention
from .heads import multi_head_attention
from .local import local_attention
from .masking import masked_grid_pool, masked_mean, masked_pool, zero_padding
from .mixture import mixture_attention

__all__ = [
    "deformable_attention",
    "local_attention",
    "masked_grid_pool",
    "masked_mean",
    "masked_pool",
    "mixture_attention",
    "multi_head_attention",
    "zero_padding",
]
