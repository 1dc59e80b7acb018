"""Registered necks: a tuple of [B, C, H, W] maps in, a tuple of maps out."""

from .fpt import FPT
from .fpt_encoder import FPTEncoder
from .pyramid_transformer import PyramidTransformer

__all__ = ["FPT", "FPTEncoder", "PyramidTransformer"]
