"""Fault: `_base_ = 'mmdet::...'` fails with "No module named 'pkg_resources'".

MMEngine finds packages through pkg_resources, which setuptools no longer ships.
"""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from mmengine.config.utils import MODULE2PACKAGE

# Each of these holds its own reference to the functions.
HOLDERS = (
    "mmengine.utils.package_utils",
    "mmengine.utils",
    "mmengine.config.config",
    "mmengine.hub.hub",
)


def _module_file(package: str) -> str | None:
    modules = [module for module, name in MODULE2PACKAGE.items() if name == package]
    specs = (find_spec(module) for module in (package, *modules))
    return next((spec.origin for spec in specs if spec and spec.origin), None)


def is_installed(package: str) -> bool:
    return _module_file(package) is not None


def get_installed_path(package: str) -> str:
    file = _module_file(package)
    if file is None:
        raise ModuleNotFoundError(f"{package} is not installed.")
    return str(Path(file).parent)


def install() -> None:
    for holder in HOLDERS:
        names = vars(import_module(holder))
        for function in (is_installed, get_installed_path):
            if function.__name__ in names:
                names[function.__name__] = function
