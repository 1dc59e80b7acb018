"""Deformable DETR, whole, trained on a few images of a data folder and scored on them.

They are those whose smallest object is largest, since the images are shrunk to suit a CPU.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from fpt_mmdet.data.reader import image_dir_of
from fpt_mmdet.data.splits import training_splits
from fpt_mmdet.engine.runs import load_config, training_runner

from .recording import save

IMAGES, EPOCHS, SIZE = 5, 70, (224, 224)


def main(root: Path) -> None:
    source = training_splits(root, [])[0].source
    smallest = [min((item.area for item in image.objects), default=0) for image in source.images]
    chosen = sorted(range(len(smallest)), key=smallest.__getitem__)[-IMAGES:]
    load, resize = (
        {"type": "LoadImageFromFile"},
        {"type": "Resize", "scale": SIZE, "keep_ratio": True},
    )
    options = {
        "train_dataloader.dataset.pipeline": [
            load,
            {"type": "LoadAnnotations"},
            resize,
            {"type": "PackDetInputs"},
        ],
        "val_dataloader.dataset.pipeline.1.scale": SIZE,
        "train_dataloader.batch_size": 1,
        "val_evaluator.ann_file": None,
        "param_scheduler": [{"type": "CosineAnnealingLR", "convert_to_iter_based": True}],
        "optim_wrapper.optimizer.fused": True,
        "train_cfg.max_epochs": EPOCHS,
        "train_cfg.val_interval": EPOCHS // 2,
        "default_hooks.checkpoint.interval": EPOCHS,
        "randomness.seed": 0,
    }
    for part in ("encoder.layer_cfg.self", "decoder.layer_cfg.self", "decoder.layer_cfg.cross"):
        options[f"model.{part}_attn_cfg.dropout"] = 0.0
    for part in ("encoder", "decoder"):
        options[f"model.{part}.layer_cfg.ffn_cfg.ffn_drop"] = 0.0
    where = {"ann_file": str(source.file), "data_prefix.img": str(image_dir_of(source))}
    for split in ("train", "val"):
        for key, value in {**where, "indices": chosen, "filter_cfg": None}.items():
            options[f"{split}_dataloader.dataset.{key}"] = value
    with TemporaryDirectory() as scratch:
        training_runner(load_config("deformable-detr_r50_50e_coco", options, scratch)).train()
        figures = json.loads((Path(scratch) / "metrics.json").read_bytes())[-1]
    aps = {name: figures[f"coco/bbox_{name}"] for name in ("mAP", "mAP_50")}
    save("overfit", {"data": root.name, **aps})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
