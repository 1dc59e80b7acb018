"""Gather results from sweeps' folders, ordinary work directories and saved results."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mmengine import Config

from ...config_tree import fingerprint, walk
from ...engine.runs import load_config
from ...errors import UsageError, check_choice
from ..sweep.definition import read_sweep
from ..sweep.running import MANIFEST, MANIFEST_FORMAT
from .results import Results, Run, Variant, load_results, read_versioned
from .run_folder import RunFolder

Configs = dict[str, Config]  # by variant
# Settings in which the runs of one variant may differ.
PER_RUN = ("randomness", "work_dir", "resume", "started_from", "launcher")


def collect(sources: Sequence[Path], baseline: str | None = None) -> tuple[Results, Configs]:
    """One table's results, and the configs of the variants that have one here."""
    parts: list[tuple[Results, Configs]] = []
    folders: dict[Path, Path] = {}
    for source in dict.fromkeys(found for given in sources for found in _search(given)):
        if source.name == MANIFEST:
            parts.append(_from_sweep(source))
        elif source.suffix == ".py" and source.is_file():
            parts.append(_from_definition(source))
        elif source.is_file():
            parts.append((load_results(source), {}))
        else:
            folders.setdefault(source.resolve(), source)
    if folders:
        parts.append(_from_folders(list(folders.values())))
    results, configs = parts[0] if len(parts) == 1 else _merged(parts)
    if baseline is not None:
        check_choice("--baseline", baseline, [variant.name for variant in results.variants])
        results.baseline = baseline
    return results, configs


def _search(source: Path) -> list[Path]:
    def below(folder: Path, depth: int) -> Iterator[Path]:
        if (folder / MANIFEST).is_file():
            yield folder / MANIFEST
        elif RunFolder(folder).sessions:
            yield folder
        elif depth:
            # Beside sweeps, `runs` holds their runs, outdated ones too.
            skipped = ("runs",) if any(folder.glob(f"*/{MANIFEST}")) else ()
            for child in sorted(folder.iterdir()):
                if child.is_dir() and child.name not in skipped:
                    yield from below(child, depth - 1)

    if not source.exists():
        raise UsageError(f"{source} does not exist.")
    found = [source] if source.is_file() else list(below(source, 3))
    if not found:
        raise UsageError(f"{source} holds no sweep and no training run.")
    return found


def _variant(name: str, runs: list[Run], cfg: Config | None, configs: Configs) -> Variant:
    if cfg is None:
        return Variant(name, runs)
    configs[name] = cfg
    keys = ("data_root", "ann_file", "data_prefix", "holdout", "part", "indices")
    data = [
        {k: node[k] for k in keys if node.get(k)} for _, node in walk(cfg.get("val_dataloader"))
    ]
    return Variant(name, runs, scored_on=fingerprint(list(filter(None, data))))


def _from_sweep(file: Path) -> tuple[Results, Configs]:
    manifest, variants, configs = read_versioned(file, MANIFEST_FORMAT), [], Configs()
    sys.path += [folder for folder in manifest["module_folders"] if folder not in sys.path]
    for entry in manifest["variants"]:
        folders = {run["seed"]: RunFolder(file.parent / run["folder"]) for run in entry["runs"]}
        cfg = next((folder.config for folder in folders.values() if folder.config), None)
        runs = [folder.read(seed) for seed, folder in folders.items()]
        variants.append(_variant(entry["name"], runs, cfg, configs))
    about = manifest["title"], manifest["baseline"]
    return Results(*about, variants, manifest["published"], manifest["notes"]), configs


def _from_definition(file: Path) -> tuple[Results, Configs]:
    """The table of a sweep that has yet to run, which can hold its costs already."""
    sweep = read_sweep(file)
    configs = {v.name: load_config(v.config, v.options) for v in sweep.variants}
    variants = [Variant(name, [Run(s, "not trained") for s in sweep.seeds]) for name in configs]
    return Results(sweep.title, sweep.baseline, variants, sweep.published), configs


def _from_folders(paths: Sequence[Path]) -> tuple[Results, Configs]:
    """Runs that differ in nothing but the seed are one variant."""
    groups: dict[str, list[RunFolder]] = {}
    for folder in map(RunFolder, paths):
        groups.setdefault(_identity(folder), []).append(folder)
    short = Counter(group[0].path.resolve().name for group in groups.values())

    variants, configs, notes = [], Configs(), []
    for group in groups.values():
        first, by_seed = group[0].path, dict[object, Run]()
        name = first.resolve().name if short[first.resolve().name] == 1 else str(first)
        runs = [(folder.read(), folder.path) for folder in group]
        for run, path in sorted(runs, key=lambda pair: pair[0].status != "finished"):
            if by_seed.setdefault(path if run.seed is None else run.seed, run) is not run:
                notes.append(f"{path} is left out: it repeats seed {run.seed} of {name}.")
        variants.append(_variant(name, list(by_seed.values()), group[0].config, configs))
    return Results("Results", variants[0].name, variants, notes=notes), configs


def _identity(folder: RunFolder) -> str:
    if (cfg := folder.config) is None:
        return str(folder.path)
    settings = {key: value for key, value in cfg.to_dict().items() if key not in PER_RUN}
    # A resumed run has its own checkpoint here, in place of the one that it started from.
    settings["load_from"] = cfg.get("started_from" if cfg.get("resume") else "load_from")
    return fingerprint([settings, folder.record.get("processes")])


def _merged(parts: Sequence[tuple[Results, Configs]]) -> tuple[Results, Configs]:
    merged, configs = Results("Results", parts[0][0].baseline, []), Configs()
    for results, own in parts:
        for variant in results.variants:
            if variant in merged.variants:
                continue
            name = variant.name
            while any(other.name == name for other in merged.variants):
                name = f"{name} ({results.title})"
            merged.variants.append(replace(variant, name=name))
            if variant.name in own:
                configs[name] = own[variant.name]
        merged.published += [row for row in results.published if row not in merged.published]
        merged.notes += [note for note in results.notes if note not in merged.notes]
    return merged, configs
