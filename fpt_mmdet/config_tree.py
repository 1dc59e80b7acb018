"""Search a config's nested dicts and lists."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any


def walk(node: Any, path: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Every dict in `node`, with its dotted path as `--cfg-options` writes it."""
    if isinstance(node, dict):
        yield path, node
    if isinstance(node, dict | list | tuple):
        for key, child in list(node.items() if isinstance(node, dict) else enumerate(node)):
            yield from walk(child, f"{path}.{key}" if path else str(key))


def type_name(node: Any) -> str:
    """The `type` of a config dict, without its scope; empty if it has none."""
    kind = node.get("type", "") if isinstance(node, dict) else ""
    return getattr(kind, "__name__", str(kind)).rpartition(".")[2]


def of_type(node: Any, *names: str) -> list[dict[str, Any]]:
    return [found for _, found in walk(node) if type_name(found) in names]


def is_segmentation(cfg: Any) -> bool:
    return bool(cfg.get("default_scope") == "mmseg")


def fingerprint(node: Any) -> str:
    """A short text that is the same for equal settings, in whatever order their keys came."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): plain(inner) for key, inner in value.items()}
        return [plain(inner) for inner in value] if isinstance(value, list | tuple) else value

    text = json.dumps(plain(node), sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:12]
