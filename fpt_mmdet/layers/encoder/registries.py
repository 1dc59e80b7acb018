"""Where attention kinds and position encodings are registered, and how they are built."""

import inspect
from collections.abc import Mapping
from typing import Any

from mmengine import Registry
from torch import nn

from ...errors import UsageError, check_choice
from ..options import check_names

ATTENTION_KINDS = Registry("attention", scope="fpt_mmdet")
POSITION_ENCODINGS = Registry("position", scope="fpt_mmdet")


def build(registry: Registry, given: str | Mapping[str, Any] | None, **context: Any) -> nn.Module:
    """Build from a name, or from a dict of `type` and options.

    The class also gets whichever of `context` its constructor names.
    """
    if not isinstance(given, str | Mapping | None):
        raise UsageError(f"{registry.name} must be a name or a dict with a type, not {given!r}.")
    options = dict(given) if isinstance(given, Mapping) else {"type": given}
    name = options.pop("type", "")
    name = "none" if name is None else name  # --cfg-options reads the word as None
    check_choice(f"{registry.name}.type", name, list(registry.module_dict))
    kind = registry.module_dict[name]
    parameters = inspect.signature(kind).parameters
    check_names(f"{registry.name} {name!r}", options, [p for p in parameters if p not in context])
    return kind(**{key: value for key, value in context.items() if key in parameters}, **options)
