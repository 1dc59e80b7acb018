"""Fault: a checkpoint runs code even under torch's safe loader.

Resuming and `DetInferencer` execute the config text that a checkpoint carries. MMEngine writes that
text as plain assignments of data, so any text that is more than that is dropped on loading.
"""

import ast
import re
from typing import Any

from mmengine.logging import print_log

DATA_NODES = (
    *(ast.Module, ast.Assign, ast.Store, ast.Load, ast.Name, ast.Call, ast.keyword),
    *(ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.UnaryOp, ast.USub),
)
# A registry imports and calls any other dotted name, such as 'os.system' or 'mmengine.load'.
REGISTERED_NAME = re.compile(r"((?!mmengine)mm[a-z]+\.(?=[A-Z]))?\w+")


def is_plain_data(text: str) -> bool:
    """Whether reading this config, and building from it, calls only `dict` and registered types."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    # MMEngine substitutes {{...}} in the text before it parses it.
    if "{{" in text or not all(map(_is_data, ast.walk(tree))):
        return False
    config: dict[str, Any] = {}
    try:
        exec(compile(tree, "config", "exec"), {"__builtins__": {"dict": dict}}, config)
    except (TypeError, ValueError):
        return False
    custom = config.get("custom_imports") or {"imports": []}
    imports = custom.get("imports") if isinstance(custom, dict) else None
    return imports in ([], ["fpt_mmdet"], ("fpt_mmdet",), "fpt_mmdet") and _names_registered_types(
        config
    )


def _is_data(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        reads = isinstance(node.ctx, ast.Load)
        return node.id == "dict" if reads else node.id not in ("dict", "_base_")
    return isinstance(node, DATA_NODES)


def _names_registered_types(value: Any) -> bool:
    if isinstance(value, dict):
        # A key such as `resize_type` becomes a `type` too.
        keys = (key for key in value if str(key).endswith(("type", "_scope_", "_scope")))
        names = (value[key] for key in keys if isinstance(value[key], str))
        return all(map(REGISTERED_NAME.fullmatch, names)) and _names_registered_types(
            [*value.values()]
        )
    return not isinstance(value, list | tuple) or all(map(_names_registered_types, value))


def drop_executable_configs(checkpoint: Any) -> Any:
    for path in (("meta", "cfg"), ("meta", "config"), ("message_hub", "runtime_info", "cfg")):
        holder = checkpoint
        for key in path[:-1]:
            holder = holder.get(key) if isinstance(holder, dict) else None
        if isinstance(holder, dict) and path[-1] in holder:
            text = holder[path[-1]]
            if not (isinstance(text, str) and is_plain_data(text)):
                del holder[path[-1]]
                where = ".".join(path)
                print_log(
                    f"Ignoring the checkpoint's {where}: it is more than plain data.", "current"
                )
    return checkpoint
