"""Add each variant's parameters, FLOPs, latency and memory to a report's results."""

from mmengine import Config, ConfigDict
from tqdm import tqdm

from ...config_tree import of_type
from ...errors import check_count
from ..measuring import describe_machine, in_own_process, measure
from ..workloads import Size, count, detector_work
from .collecting import Configs
from .results import Results

COCO_SIZE = (800, 1333)
ROUNDS = 3


def scored_size(cfg: Config) -> Size:
    """The largest image, on its side, that the config's validation lets through."""
    resizes = of_type(cfg.get("val_dataloader"), "Resize", "FixScaleResize")
    scale = next((resize["scale"] for resize in resizes if resize.get("scale")), COCO_SIZE)
    return (scale, scale) if isinstance(scale, int) else (min(scale), max(scale))


def add_costs(results: Results, configs: Configs, size: Size | None, *, timed: bool) -> None:
    if not configs:
        return
    if size is not None:
        check_count("--size", min(size))
    variants = [variant for variant in results.variants if variant.name in configs]
    sizes = {name: size or scored_size(cfg) for name, cfg in configs.items()}
    settings = {name: ConfigDict(cfg.to_dict()) for name, cfg in configs.items()}
    for variant in tqdm(variants, "counting", leave=False, disable=None):
        counted = in_own_process(count, settings[variant.name], sizes[variant.name], 1)
        variant.cost = counted["detector"]

    # The variants take turns, and each keeps its best: what else the machine does only adds time.
    for variant in tqdm(variants * ROUNDS * timed, "timing", leave=False, disable=None):
        work = detector_work, settings[variant.name], sizes[variant.name], 1, False
        found = measure(*work, repeats=5)
        for key, value in (("seconds", found["seconds"]), ("memory_mb", found["total_mb"])):
            variant.cost[key] = min(value, variant.cost.get(key, value))

    shapes = " or ".join(dict.fromkeys(f"{height}x{width}" for height, width in sizes.values()))
    method = f"Costs are for predicting one image of {shapes} with random weights"
    if timed:
        machine = describe_machine()
        device = machine["gpu"] or f"{machine['processor']} with {machine['threads']} threads"
        method += f", on {device} and torch {machine['torch']}"
    results.cost_method = " ".join(filter(None, [results.cost_method, f"{method}."]))
