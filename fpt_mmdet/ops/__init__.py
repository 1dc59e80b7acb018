"""Attention and pooling as functions of tensors. Channels come last throughout."""

from .local import local_attention
from .masking import masked_mean, masked_pool, zero_padding
from .mixture import mixture_attention

__all__ = ["local_attention", "masked_mean", "masked_pool", "mixture_attention", "zero_padding"]
