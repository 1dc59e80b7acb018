"""Registered necks: a tuple of [B, C, H, W] maps in, a tuple of maps out."""

from .conv_control import ConvControl
from .fpt import FPT
from .fpt_encoder import FPTEncoder
from .pyramid_transformer import PyramidTransformer
from .rivals import ASFF, BiFPN
from .unscathed_pyramid import UnscathedPyramid

__all__ = [
    "ASFF",
    "FPT",
    "BiFPN",
    "ConvControl",
    "FPTEncoder",
    "PyramidTransformer",
    "UnscathedPyramid",
]
