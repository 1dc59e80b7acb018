"""Fault: a kill or a full disk during saving leaves half a checkpoint under its final name.

MMEngine's local backend writes the final path directly.
"""

import os
from pathlib import Path

from mmengine.fileio import LocalBackend

from ..errors import UsageError

PARTIAL_SUFFIX = ".partial"


def write_atomically(path: str | Path, content: bytes) -> None:
    """Afterwards `path` holds all of `content`, or what it held before."""
    path = Path(path)
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        advice = " Earlier checkpoints are kept. Make room, then go on with --resume."
        raise UsageError(
            f"Could not write {path}: {error.strerror}.{advice if path.suffix == '.pth' else ''}"
        ) from error
    finally:
        if partial.exists():
            partial.unlink()


def install() -> None:
    LocalBackend.put = lambda self, obj, filepath: write_atomically(filepath, obj)
