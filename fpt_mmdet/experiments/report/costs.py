"""Add each variant's parameters, FLOPs, latency and memory to a report's results."""

from mmengine import Config, ConfigDict
from tqdm import tqdm

from ...config_tree import of_type
from ...errors import check_count
from ...mistakes import cause_of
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
    sizes = {name: size or scored_size(cfg) for name, cfg in configs.items()}
    settings = {name: ConfigDict(cfg.to_dict()) for name, cfg in configs.items()}
    variants = [variant for variant in results.variants if variant.name in configs]
    # The variants take turns, and each keeps its best: what else the machine does only adds time.
    turns = [(variant, turn) for turn in range(1 + ROUNDS * timed) for variant in variants]
    faults: dict[str, str] = {}
    for variant, turn in tqdm(turns, "measuring costs", leave=False, disable=None):
        if variant.name in faults:
            continue
        subject = settings[variant.name], sizes[variant.name], 1
        try:
            found = _timed(*subject) if turn else in_own_process(count, *subject)["detector"]
        except Exception as error:  # the scores are worth reporting without it
            faults[variant.name] = cause_of(error)
            continue
        variant.cost |= {key: min(x, variant.cost.get(key, x)) for key, x in found.items()}

    shapes = " or ".join(dict.fromkeys(f"{height}x{width}" for height, width in sizes.values()))
    method = f"Costs are for predicting one image of {shapes} with random weights"
    if timed:
        machine = describe_machine()
        device = machine["gpu"] or f"{machine['processor']} with {machine['threads']} threads"
        method += f", in float32, on {device} and torch {machine['torch']}"
    results.notes.append(f"{method}.")
    results.notes += [f"{name} could not be measured: {why}" for name, why in faults.items()]


def _timed(cfg: ConfigDict, size: Size, batch: int) -> dict[str, float]:
    # Runs may have been trained with different settings for speed, which would not be fair here.
    plain = ConfigDict(cfg, optim_wrapper={}, channels_last=False, compile_modules=None)
    found = measure(detector_work, plain, size, batch, False, repeats=5)
    return {"seconds": found["seconds"], "memory_mb": found["total_mb"]}
