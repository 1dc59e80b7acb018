"""Tell a user's mistake from a fault in the program, and say it briefly."""

import re
import traceback

from .engine.extras import registries
from .errors import UsageError, suggestion

PEER_GONE = re.compile("Connection (closed|reset) by peer")


def explain(error: Exception) -> str | None:
    """A short message, or None if the error needs its traceback."""
    text = str(error)
    if isinstance(error, UsageError):
        return text.rpartition("UsageError: ")[2].strip()  # a loader's worker adds its traceback
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else text
    if isinstance(error, KeyError) and (
        unknown := re.search(r"(\w+) is not in the .*registry", text)
    ):
        names = {
            name for t in registries() for own in (t, t.parent or t) for name in own.module_dict
        }
        return f"The config names the unknown type {unknown[1]!r}.{suggestion(unknown[1], names)}"
    if isinstance(error, RuntimeError) and PEER_GONE.search(text):
        return "Another process of this job has ended. Its message, if it left one, says why."
    if "out of memory" in text:
        return f"{text.splitlines()[0]} Lower train_dataloader.batch_size, or use --amp."

    # A constructor that refuses what the config gives it.
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    builds = [frame for frame in frames if frame.f_code.co_name == "build_from_cfg"]
    if builds and isinstance(
        error, TypeError | ValueError | AssertionError | KeyError | ImportError
    ):
        kind = getattr(builds[-1].f_locals.get("obj_cls"), "__name__", "A part of the config")
        reason = text or traceback.extract_tb(error.__traceback__)[-1].line
        return f"{kind} could not be built: {reason} (FPT_TRACEBACK=1 shows where.)"
    return None


def cause_of(error: Exception) -> str:
    """A short message for any error, where one failure must not stop the other work."""
    return explain(error) or f"{type(error).__name__}: {error}"
