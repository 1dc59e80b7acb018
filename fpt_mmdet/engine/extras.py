"""Import the optional packages that a config needs, or say how to install them."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ..config_tree import is_segmentation
from ..errors import UsageError

SEGMENTATION_PACKAGES = ("mmseg", "ftfy", "regex")


def require_segmentation() -> None:
    if not all(map(find_spec, SEGMENTATION_PACKAGES)):
        raise UsageError(
            "Semantic segmentation needs MMSegmentation. Install the extra, in a checkout with"
            " pip install -e '.[segmentation]', or else: pip install mmsegmentation==1.2.2 ftfy regex"
        )


def import_extras(cfg: Any) -> None:
    if is_segmentation(cfg):
        require_segmentation()
        import_module("..segmentation", __package__)
