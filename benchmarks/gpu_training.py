"""Training steps on two 800x1344 images on a GPU: our settings against MMDetection's FPN recipe.

The FPN runs also need our stand-in for mmcv's ops, which pools RoIs in float32.
"""

import torch

from fpt_mmdet.engine.runs import load_config
from fpt_mmdet.engine.speed import use_speed_settings
from fpt_mmdet.experiments.measuring import Work
from fpt_mmdet.experiments.workloads import detector_work

from .recording import measure, save

# Without a GPU this is a rehearsal, on small images and without compiling.
ON_GPU = torch.cuda.is_available()
SIZE, BATCH = (800, 1333) if ON_GPU else (64, 96), 2
# The neck, then --amp, --compile and --channels-last.
SETTINGS: dict[str, tuple[str, str | bool, bool, bool]] = {
    "fpn as shipped": ("fpn", False, False, False),
    "fpn --amp": ("fpn", True, False, False),
    "fpt bf16": ("fpt", "bf16", False, False),
    "fpt bf16 --channels-last": ("fpt", "bf16", False, True),
    "fpt-paper bf16": ("fpt-paper", "bf16", False, False),
    "fpt bf16 --channels-last --compile": (
        "fpt",
        "bf16",
        ON_GPU,
        True,
    ),  # last: it compiles for long
}


def training_step(setting: str) -> Work:
    neck, *speed = SETTINGS[setting]
    cfg = load_config(f"mask-rcnn_r50_{neck}_1x_coco")
    use_speed_settings(cfg, *speed)  # type: ignore[arg-type]
    return detector_work(cfg, SIZE, BATCH, True)


def main() -> None:
    results = {}
    for setting in SETTINGS:
        result = measure(training_step, setting, repeats=9 if ON_GPU else 1, warm_ups=3 * ON_GPU)
        results[setting] = {**result, "images_a_second": round(BATCH / result["seconds"], 2)}
        save("gpu_training", {"results": results})


if __name__ == "__main__":
    main()
