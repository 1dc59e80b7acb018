"""The options of ST, GT, RT and DropBlock, with their defaults and their checks."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from ..errors import (
    UsageError,
    check_choice,
    check_count,
    check_divides,
    check_positive,
    suggestion,
)
from ..ops.local import EDGES
from ..ops.mixture import BACKENDS
from ..ops.similarity import SIMILARITIES

Pair = tuple[int, int]  # the levels of the queries and of the keys, from 0 at the finest
REACHES = ("global", "pooled", "local")


@dataclass(frozen=True)
class SelfOptions:
    attention: str = "auto"
    pairs: Mapping[str, str] = field(default_factory=dict)
    parts: int = 2
    similarity: str = "dot"
    scale: float | None = None
    mix: str = "keys"
    square_size: int = 5
    edge: str = "mask"
    pool_size: int = 4
    backend: str | None = None

    def check(self, name: str, channels: int, pairs: Collection[Pair]) -> None:
        check_choice(f"{name}.attention", self.attention, ("auto", *REACHES))
        check_divides(f"{name}.parts", self.parts, channels)
        check_choice(f"{name}.similarity", self.similarity, SIMILARITIES)
        if self.scale is not None:
            check_positive(f"{name}.scale", self.scale)
        check_choice(f"{name}.mix", self.mix, ("keys", "queries", "constant"))
        check_count(f"{name}.square_size", self.square_size, odd=True)
        check_choice(f"{name}.edge", self.edge, EDGES)
        check_count(f"{name}.pool_size", self.pool_size)
        check_choice(f"{name}.backend", self.backend, (None, *BACKENDS))
        if not isinstance(self.pairs, Mapping):
            raise UsageError(f"{name}.pairs must be a dict such as {{'0-1': 'pooled'}}.")
        for pair, reach in self.pairs.items():
            check_choice(f"A key of {name}.pairs", pair, [f"{q}-{k}" for q, k in pairs])
            check_choice(f"{name}.pairs[{pair!r}]", reach, REACHES)

    def reach(self, pair: Pair, num_levels: int) -> str:
        """Which of `REACHES` this pair of levels uses."""
        query, key = pair
        chosen = self.pairs.get(f"{query}-{key}", self.attention)
        if chosen != "auto":
            return chosen
        return "global" if key == num_levels - 1 and key - query <= 2 else "local"


@dataclass(frozen=True)
class GroundingOptions(SelfOptions):
    parts: int = 4
    similarity: str = "euclidean"


@dataclass(frozen=True)
class RenderingOptions:
    kernel_size: int = 3


@dataclass(frozen=True)
class DropBlockOptions:
    block_size: int = 5
    keep_prob: float = 0.9


Options = TypeVar("Options", SelfOptions, GroundingOptions, RenderingOptions, DropBlockOptions)


def check_names(owner: str, given: Collection[str], allowed: Collection[str]) -> None:
    for key in given:
        if key not in allowed:
            raise UsageError(
                f"{owner} has no option {key!r}.{suggestion(key, allowed)}"
                f" Its options are: {', '.join(allowed) or 'none'}."
            )


def parse(kind: type[Options], name: str, given: Mapping[str, Any] | None) -> Options | None:
    """A config's dict as options. None, which removes the part, stays None."""
    if given is None:
        return None
    if not isinstance(given, Mapping):
        raise UsageError(f"{name} must be a dict of options, or None to remove it, not {given!r}.")
    check_names(name, given, [option.name for option in fields(kind)])
    return kind(**given)
