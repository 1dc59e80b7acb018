"""The Feature Pyramid Transformer for MMDetection 3.

Import this before `mmdet.models`: it mends the MMDetection stack and registers the necks.
"""

from . import upstream

upstream.install()

from . import necks, ops  # noqa: E402
from .upstream.image_sizes import image_sizes  # noqa: E402

__all__ = ["image_sizes", "necks", "ops"]
