"""Find a config by its path, or a shipped one by its name."""

from pathlib import Path

from ..errors import UsageError, suggestion

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the configs inside the package, and a checkout holds them beside it.
CONFIG_ROOT = (
    _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
)


def shipped_configs() -> dict[str, Path]:
    """Every shipped config that can be run, by its stem."""
    files = sorted(CONFIG_ROOT.glob("*/*.py"))
    return {file.stem: file for file in files if file.parent.name not in ("_base_", "sweeps")}


def shipped_sweeps() -> dict[str, Path]:
    return {file.stem: file for file in sorted(CONFIG_ROOT.glob("sweeps/*.py"))}


def find_config(name: str | Path) -> Path:
    """`name` is a file, or else a shipped config's stem or its path in a checkout."""
    return _find(name, shipped_configs(), "config")


def find_sweep(name: str | Path) -> Path:
    return _find(name, shipped_sweeps(), "sweep")


def _find(name: str | Path, shipped: dict[str, Path], kind: str) -> Path:
    path = Path(name)
    if path.is_file():
        return path
    stem = path.name.removesuffix(".py")
    if stem in shipped:
        folder = shipped[stem].parent.name
        # Any other folder means a file of the user's, which must not be swapped for ours.
        if path.parent.parts in ((), (folder,), ("configs", folder)):
            return shipped[stem]
    raise UsageError(f"There is no {kind} {name}.{suggestion(stem, shipped)}")
