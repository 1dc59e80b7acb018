"""Semantic segmentation on MMSegmentation. Importing this needs the `segmentation` extra."""

from ..upstream import mmseg_image_sizes

mmseg_image_sizes.install()

from . import dataset  # noqa: E402, F401
