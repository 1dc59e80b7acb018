"""The parts of the cross-scale encoder. Importing this registers the shipped kinds."""

from . import deformable, linear, position, softmax_kinds  # noqa: F401
from .attention import ProjectedAttention
from .layout import TokenLayout
from .registries import ATTENTION_KINDS, POSITION_ENCODINGS

__all__ = ["ATTENTION_KINDS", "POSITION_ENCODINGS", "ProjectedAttention", "TokenLayout"]
