"""Import the optional packages that a config needs, or say how to install them."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any
from uuid import uuid4

from mmengine.registry import DefaultScope, Registry

from ..config_tree import is_segmentation
from ..errors import UsageError
from .console import hide_idle_warnings

SEGMENTATION_PACKAGES = ("mmseg", "ftfy", "regex")


def require_segmentation() -> None:
    if not all(map(find_spec, SEGMENTATION_PACKAGES)):
        raise UsageError(
            "Semantic segmentation needs MMSegmentation. Install the extra, in a checkout with"
            " pip install -e '.[segmentation]';"
            " or run: pip install mmsegmentation==1.2.2 ftfy regex"
        )


def import_extras(cfg: Any) -> None:
    """Also makes the config's library the default scope."""
    hide_idle_warnings()
    if is_segmentation(cfg):
        require_segmentation()
        import_module("..segmentation", __package__)
    scope = cfg.get("default_scope") or "mmdet"
    current = DefaultScope.get_current_instance()
    if current is None or current.scope_name != scope:
        DefaultScope.get_instance(f"{scope}-{uuid4()}", scope_name=scope)


def registries() -> list[Registry]:
    """MMDetection's; and before them MMSegmentation's, while that is the default scope."""
    current = DefaultScope.get_current_instance()
    libraries = ["mmseg"] * bool(current and current.scope_name == "mmseg") + ["mmdet"]
    tables = (x for name in libraries for x in vars(import_module(f"{name}.registry")).values())
    return [table for table in tables if isinstance(table, Registry)]
