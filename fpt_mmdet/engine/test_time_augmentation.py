"""Test-time augmentation: the config's own, or else each image and its mirror image."""

from mmengine import Config, ConfigDict

from ..config_tree import is_segmentation, type_name, walk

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
            steps, after = dataset["pipeline"][:-1], [pack]
            if is_segmentation(cfg):  # its labels must not be mirrored, so they are loaded last
                labels = [step for step in steps[1:] if type_name(step).startswith("Load")]
                steps = [step for step in steps if step not in labels]
                after = [[step] for step in (*labels, dataset["pipeline"][-1])]
            mirrored = [*steps, {"type": "TestTimeAug", "transforms": [flips, *after]}]
            dataset["pipeline"] = cfg.get("tta_pipeline", mirrored)
