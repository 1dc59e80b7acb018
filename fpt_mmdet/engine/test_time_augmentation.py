"""Test-time augmentation: the config's own, or else each image and its mirror image."""

from mmengine import Config, ConfigDict

from ..config_tree import walk

META_KEYS = (
    "img_id",
    "img_path",
    "ori_shape",
    "img_shape",
    "scale_factor",
    "flip",
    "flip_direction",
)
MERGE = {"nms": {"type": "nms", "iou_threshold": 0.5}, "max_per_img": 100}


def use_test_time_augmentation(cfg: Config) -> None:
    wrapper = cfg.get("tta_model", {"type": "DetTTAModel", "tta_cfg": MERGE})
    cfg.model = ConfigDict(**wrapper, module=cfg.model)
    flips = [{"type": "RandomFlip", "prob": prob} for prob in (1.0, 0.0)]
    pack = [{"type": "PackDetInputs", "meta_keys": META_KEYS}]
    for _, dataset in walk(cfg.test_dataloader.dataset):
        if "pipeline" in dataset and "dataset" not in dataset:
            mirrored = [
                *dataset["pipeline"][:-1],
                {"type": "TestTimeAug", "transforms": [flips, pack]},
            ]
            dataset["pipeline"] = cfg.get("tta_pipeline", mirrored)
