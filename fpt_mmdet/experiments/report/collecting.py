"""Gather results from sweeps' folders, ordinary work directories and saved results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from mmengine import Config

from ...config_tree import fingerprint
from ...errors import UsageError, check_choice
from ..sweep.running import MANIFEST, MANIFEST_FORMAT
from .results import Results, Variant, load_results, read_versioned
from .run_folder import is_run_folder, read_run, saved_config

Configs = dict[str, Config]  # by variant
# Settings in which the runs of one variant may differ.
PER_RUN = ("randomness", "work_dir", "resume", "launcher")


def collect(sources: Sequence[Path], baseline: str | None = None) -> tuple[Results, Configs]:
    """One table's results, and the configs of the variants that have been trained here."""
    parts: list[tuple[Results, Configs]] = []
    folders: dict[Path, Path] = {}
    for source in dict.fromkeys(found for source in sources for found in _search(source)):
        if source.name == MANIFEST:
            parts.append(_from_sweep(source))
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
        elif is_run_folder(folder):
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


def _from_sweep(file: Path) -> tuple[Results, Configs]:
    manifest, variants, configs = read_versioned(file, MANIFEST_FORMAT), [], {}
    for entry in manifest["variants"]:
        folders = {run["seed"]: file.parent / run["folder"] for run in entry["runs"]}
        variants.append(Variant(entry["name"], [read_run(f, seed) for seed, f in folders.items()]))
        if cfg := next(filter(None, map(saved_config, folders.values())), None):
            configs[entry["name"]] = cfg
    about = manifest["title"], manifest["baseline"]
    return Results(*about, variants, manifest["published"]), configs


def _from_folders(folders: Sequence[Path]) -> tuple[Results, Configs]:
    """Runs whose configs differ in nothing but the seed are one variant."""
    groups: dict[str, list[Path]] = {}
    config_of = {folder: saved_config(folder) for folder in folders}
    for folder, cfg in config_of.items():
        groups.setdefault(_identity(folder, cfg), []).append(folder)
    short = Counter(group[0].resolve().name for group in groups.values())

    variants, configs = [], {}
    for first, *others in groups.values():
        name = first.resolve().name if short[first.resolve().name] == 1 else str(first)
        runs = [read_run(folder) for folder in (first, *others)]
        # The same seed again says nothing about the noise.
        by_seed = {run.seed: run for run in sorted(runs, key=lambda r: r.status == "finished")}
        variants.append(Variant(name, list(by_seed.values())))
        if cfg := config_of[first]:
            configs[name] = cfg
    return Results("Results", variants[0].name, variants), configs


def _identity(folder: Path, cfg: Config | None) -> str:
    if cfg is None:
        return str(folder)
    settings = {key: value for key, value in cfg.to_dict().items() if key not in PER_RUN}
    # A resumed run has its own checkpoint here, in place of the one that it started from.
    settings["load_from"] = cfg.get("started_from" if cfg.get("resume") else "load_from")
    settings.pop("started_from", None)
    return fingerprint(settings)


def _merged(parts: Sequence[tuple[Results, Configs]]) -> tuple[Results, Configs]:
    merged, configs = Results("Results", parts[0][0].baseline, []), {}
    for results, own in parts:
        for variant in results.variants:
            if variant in merged.variants:
                continue
            name = variant.name
            while any(other.name == name for other in merged.variants):
                name = f"{name} ({results.title})"
            merged.variants.append(Variant(name, variant.runs, variant.cost))
            if variant.name in own:
                configs[name] = own[variant.name]
        merged.published += [row for row in results.published if row not in merged.published]
    methods = dict.fromkeys(results.cost_method for results, _ in parts)
    merged.cost_method = " ".join(filter(None, methods))
    return merged, configs
