"""Read a sweep file into its list of variants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from ...engine.config_files import find_config, find_sweep
from ...engine.runs import read_config
from ...errors import UsageError, check_choice, check_count, suggestion

SETTINGS = (
    *("base", "options", "variants", "grid", "seeds", "baseline", "title"),
    *("data", "arguments", "processes", "slurm", "published"),
)
ARGUMENTS = (
    *("--amp", "--amp-dtype=fp16", "--amp-dtype=bf16"),
    *("--compile", "--channels-last", "--auto-scale-lr"),
)
MOST_RUNS = 2000
# Each run's own, which the sweep sets.
RESERVED = {"randomness.seed": "`seeds`", "work_dir": "--work-dir", "resume": "the same command"}


@dataclass(frozen=True)
class Variant:
    name: str
    config: Path
    options: dict[str, Any]
    #: The variant from whose last checkpoint, of the same seed, this one is fine-tuned.
    start_from: str | None = None


@dataclass(frozen=True)
class Sweep:
    file: Path
    title: str
    variants: list[Variant]
    seeds: list[int]
    baseline: str
    data: Path | None = None
    arguments: list[str] = field(default_factory=list)
    processes: int = 1
    slurm: dict[str, Any] = field(default_factory=dict)
    published: list[dict[str, Any]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.file.stem


def read_sweep(name: str | Path, **settings: Any) -> Sweep:
    """`settings` replace the file's."""
    path = find_sweep(name)
    content = read_config(path).to_dict() | settings
    try:
        return _sweep(path, content)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _sweep(path: Path, content: dict[str, Any]) -> Sweep:
    for key in content:
        # Other variables are the file's own; one that begins with _ can be no slip.
        if key not in SETTINGS and key[0] != "_":
            raise UsageError(
                f"`{key}` is not a sweep's setting.{suggestion(key, SETTINGS)} They are"
                f" {', '.join(SETTINGS)}. Begin a variable of your own with _."
            )
    seeds = content.get("seeds", [0])
    whole = isinstance(seeds, list | tuple) and all(type(s) is int and s >= 0 for s in seeds)
    if not whole or not seeds or len(set(seeds)) < len(seeds):
        raise UsageError(f"seeds must list different integers from 0 up, not {seeds!r}.")
    check_count("processes", processes := content.get("processes", 1))
    arguments = content.get("arguments", [])
    arguments = arguments.split() if isinstance(arguments, str) else list(arguments)
    for argument in arguments:
        check_choice("Each of arguments", argument, ARGUMENTS)

    variants = _variants(path.parent, content, MOST_RUNS // len(seeds))
    baseline = content.get("baseline", variants[0].name)
    check_choice("baseline", baseline, [variant.name for variant in variants])
    published = list(content.get("published", ()))
    for row in published:
        if not isinstance(row, Mapping) or not {"name", "source", "scores"} <= row.keys():
            raise UsageError(f"Each of published needs a name, a source and scores, not {row!r}.")
    return Sweep(
        file=path.resolve(),
        title=str(content.get("title", path.stem)),
        variants=variants,
        seeds=list(seeds),
        baseline=baseline,
        data=Path(content["data"]) if content.get("data") else None,
        arguments=sorted(arguments),
        processes=processes,
        slurm=_mapping("slurm", content.get("slurm", {})),
        published=published,
    )


def _mapping(what: str, value: Any) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise UsageError(f"{what} must be a dict, not {value!r}.")
    return dict(value)


def _variants(folder: Path, content: dict[str, Any], most: int) -> list[Variant]:
    shared = {"config": content.get("base"), **_mapping("options", content.get("options", {}))}
    named = _mapping("variants", content.get("variants", {}))
    axes = [_axis(key, values) for key, values in _mapping("grid", content.get("grid", {})).items()]
    if not named and not axes:
        raise UsageError("A sweep needs `variants`, a `grid`, or both.")

    variants: dict[str, Variant] = {}
    for (label, own), *point in product(named.items() or [("", {})], *axes):
        if len(variants) == most:
            raise UsageError(f"A sweep may have at most {MOST_RUNS} runs.")
        own = {"config": own} if isinstance(own, str) else _mapping(f"The variant {label!r}", own)
        options: dict[str, Any] = {}
        for layer in (shared, own, *(setting for _, setting in point)):
            for key, value in layer.items():
                options.pop(key, None)  # options apply in order, so the later one must move back
                options[key] = value
        place = [text for text, _ in point]
        name, start = _join(label, *place), options.pop("start_from", None)
        if name in variants or not name.strip():
            raise UsageError(f"Each variant needs a name of its own, which {name!r} is not.")
        if start is not None:
            start = _join(start, *place)
            check_choice(f"start_from of {name!r}, an earlier variant,", start, variants)
        config = options.pop("config")
        if not isinstance(config, str):
            raise UsageError(f"{name!r} has no config. Give the sweep a `base`, or it a `config`.")
        for key, instead in RESERVED.items():
            if key in options:
                raise UsageError(f"{name!r} may not set {key}. Use {instead}.")
        beside = folder / config
        variants[name] = Variant(
            name, beside if beside.is_file() else find_config(config), options, start
        )
    return list(variants.values())


def _join(*labels: Any) -> str:
    return ", ".join(str(label) for label in labels if label != "")


def _axis(key: str, values: Any) -> list[tuple[str, dict[str, Any]]]:
    """An option's values, from a list of them or from a dict that names them."""
    if isinstance(values, Mapping) and values:
        return [(str(label), {key: value}) for label, value in values.items()]
    if isinstance(values, Sequence) and values and not isinstance(values, str):
        short = str(key).removeprefix("model.").removeprefix("neck.")
        return [(f"{short}={value}", {key: value}) for value in values]
    raise UsageError(f"grid[{key!r}] must list values, or be a dict of named ones, not {values!r}.")
