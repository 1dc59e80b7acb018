"""Errors that are the user's to fix, and the checks that raise them."""

import difflib
import math
from collections.abc import Collection
from typing import Any


class UsageError(ValueError):
    """A mistake in an option, a path or a file. Commands print it without a traceback."""


def suggestion(word: object, candidates: Collection[Any]) -> str:
    """A sentence naming the candidate nearest to a mistyped `word`, or nothing."""
    near = difflib.get_close_matches(str(word), [str(c) for c in candidates], n=1)
    return f" Did you mean {near[0]!r}?" if near else ""


def check_choice(name: str, value: object, allowed: Collection[Any]) -> None:
    if not any(value == choice for choice in allowed):
        choices = ", ".join(map(repr, allowed))
        raise UsageError(
            f"{name} must be one of {choices}, not {value!r}.{suggestion(value, allowed)}"
        )


def check_count(name: str, value: object, *, odd: bool = False) -> None:
    if (
        not isinstance(value, int)
        or isinstance(value, bool)
        or value < 1
        or (odd and value % 2 == 0)
    ):
        kind = "an odd positive" if odd else "a positive"
        raise UsageError(f"{name} must be {kind} integer, not {value!r}.")


def check_positive(name: str, value: object, *, most: float = math.inf) -> None:
    if not isinstance(value, int | float) or not 0 < value <= most or math.isinf(value):
        limit = "" if math.isinf(most) else f" and at most {most}"
        raise UsageError(f"{name} must be a number above 0{limit}, not {value!r}.")


def check_divides(name: str, value: Any, channels: int) -> None:
    check_count(name, value)
    if channels % value:
        divisors = [n for n in range(1, channels + 1) if channels % n == 0]
        raise UsageError(
            f"{name} must divide the {channels} channels, so be one of {divisors}, not {value}."
        )
