import json

import pytest
from coco_files import CLASSES, clean, save
from export_forms import FORMS
from mmdet.registry import DATASETS

from fpt_mmdet.data.classes import class_counts
from fpt_mmdet.data.configure import prepare_testing_data, prepare_training_data
from fpt_mmdet.engine.runs import load_config
from fpt_mmdet.errors import UsageError

BOXES, MASKS = "retinanet_r18_fpt_quick", "mask-rcnn_r18_fpt_quick"
NAMED = "train_dataloader.dataset.metainfo.classes"


def folder(root, train=None, val=None):
    for split, change in (("train", train), ("val", val)):
        coco = clean()
        if change:
            change(coco, None)
        save(root, f"annotations/{split}.json", split, coco)
    return root


def prepare(name, root, options=None, *, in_config=False):
    options = dict(options or {})
    for split in ("train", "val") if in_config else ():
        where = {
            "data_root": str(root),
            "ann_file": f"annotations/{split}.json",
            "data_prefix.img": split,
        }
        options |= {f"{split}_dataloader.dataset.{key}": value for key, value in where.items()}
        options.setdefault("val_evaluator.ann_file", None)
    cfg = load_config(name, options)
    notes = prepare_training_data(cfg, None if in_config else root, options)
    return cfg, "\n".join(notes)


def label_lists(dataset_cfg):
    dataset = DATASETS.build({**dataset_cfg, "_scope_": "mmdet"})
    infos = map(dataset.get_data_info, range(len(dataset)))
    return [[instance["bbox_label"] for instance in info["instances"]] for info in infos]


def test_classes_and_every_head_follow_the_data(tmp_path):
    def reorder(coco, _):
        for category, record in zip(coco["categories"], (3, 1, 2), strict=True):
            category["id"] = record
        for record in coco["annotations"]:
            record["category_id"] = {1: 3, 2: 1, 3: 2}[record["category_id"]]

    (tmp_path / "c.py").write_text(
        "_base_ = 'mmdet::cascade_rcnn/cascade-mask-rcnn_r50_fpn_1x_coco.py'"
    )
    cfg, _ = prepare(tmp_path / "c.py", folder(tmp_path, val=reorder))
    assert list(class_counts(cfg.model).values()) == [3] * 4
    assert label_lists(cfg.train_dataloader.dataset) == [[0, 1], [2], [0, 1]]
    for stage in ("val", "test"):
        assert label_lists(cfg[f"{stage}_dataloader"].dataset) == [[0, 1], [2], [0, 1], []]


def test_a_config_that_names_its_files_gets_the_same_reader(tmp_path):
    options = {NAMED: ["dog", "cat"], "model.bbox_head.num_classes": 2}
    cfg, _ = prepare(BOXES, folder(tmp_path, FORMS["windows_paths"]), options, in_config=True)
    for stage in ("train", "val"):
        assert label_lists(cfg[f"{stage}_dataloader"].dataset) == [[1, 0], [], [1, 0], []]
    assert cfg.val_evaluator.type == "CheckedCocoMetric"


def renamed(coco, _):
    coco["categories"][0]["name"] = "Cat"


@pytest.mark.parametrize(
    ("name", "arguments", "changes", "message"),
    [
        (BOXES, {"options": {NAMED: ["cat", "dogs"]}}, {}, "names 'dogs', .* Did you mean 'dog'"),
        (
            BOXES,
            {"options": {"model.bbox_head.num_classes": 4}},
            {},
            "num_classes is 4, but there are 3",
        ),
        (BOXES, {"in_config": True}, {}, "model.bbox_head.num_classes is 80, but there are 3"),
        (BOXES, {"options": {"val_dataloader.dataset.ann_file": "a"}}, {}, "both name the data"),
        (BOXES, {}, {"val": renamed}, "class 'Cat', .* Did you mean 'cat'"),
        (BOXES, {}, {"val": lambda coco, _: coco.pop("annotations")}, "no objects to validate on"),
        (MASKS, {}, {"train": FORMS["empty_segmentations"]}, "train.json has no segmentations"),
        (
            BOXES,
            {
                "in_config": True,
                "options": {"model.bbox_head.num_classes": 3, "val_evaluator.ann_file": "a"},
            },
            {},
            "val_evaluator.ann_file is a, but val_dataloader reads",
        ),
    ],
)
def test_a_mismatch_is_refused(tmp_path, name, arguments, changes, message):
    with pytest.raises(UsageError, match=message):
        prepare(name, folder(tmp_path, **changes), **arguments)


@pytest.mark.parametrize("change", [{"iscrowd": 1}, {"bbox": [0.1, 0.2, 0.3, 0.4]}])
def test_nothing_to_train_on_is_refused(tmp_path, change):
    folder(tmp_path, lambda coco, _: [record.update(change) for record in coco["annotations"]])
    with pytest.raises(
        UsageError, match=r"nothing to train on.* 5 (have iscrowd|are under a pixel)"
    ):
        prepare(BOXES, tmp_path)


def test_mask2formers_class_counts_and_weights_follow_the_data(tmp_path):
    (tmp_path / "c.py").write_text(
        "_base_ = 'mmdet::mask2former/mask2former_r50_8xb2-lsj-50e_coco.py'"
    )
    cfg, _ = prepare(tmp_path / "c.py", folder(tmp_path))
    assert list(class_counts(cfg.model).values()) == [3, 3]
    assert cfg.model.panoptic_head.loss_cls.class_weight == [1, 1, 1, 0.1]


def test_a_saved_holdout_applies_to_its_own_file_alone(tmp_path):
    save(tmp_path / "a")
    cfg, _ = prepare(BOXES, tmp_path / "a")
    prepare_testing_data(cfg, None, (), {})
    assert len(label_lists(cfg.test_dataloader.dataset)) == 1
    coco = clean()
    file = save(tmp_path / "b")
    FORMS["exif_in_webp"](coco, tmp_path / "b/train")  # other names
    file.write_text(json.dumps(coco))
    cfg.test_dataloader.dataset.update(
        ann_file=str(file), data_prefix={"img": str(tmp_path / "b/train")}
    )
    cfg.test_evaluator.ann_file = None
    prepare_testing_data(cfg, None, (), {})
    assert len(label_lists(cfg.test_dataloader.dataset)) == 4


def test_rle_masks_are_trained_on_by_a_config_made_for_polygons(tmp_path):
    cfg, notes = prepare(MASKS, folder(tmp_path, FORMS["compressed_rle"]))
    sample = DATASETS.build(cfg.train_dataloader.dataset)[0]["data_samples"]
    assert len(sample.gt_instances.masks) == 2 and "poly2mask=True" in notes


def test_limits_on_detections_are_named(tmp_path):
    def crowded(coco, _):
        coco["annotations"] += [coco["annotations"][0]] * 110

    _, notes = prepare(BOXES, folder(tmp_path, val=crowded))
    assert "1 images hold more than 100 objects (up to 112)" in notes
    assert "model.test_cfg.max_per_img" in notes and "val_evaluator.proposal_nums" in notes
    options = {"model.test_cfg.max_per_img": 200, "val_evaluator.proposal_nums": (1, 10, 200)}
    assert prepare(BOXES, tmp_path, options)[1] == ""


def test_testing_takes_the_checkpoints_classes(tmp_path):
    trained = {"classes": ("dog", "horse", *CLASSES[::2])}
    cfg = load_config(BOXES)
    prepare_testing_data(cfg, folder(tmp_path), (), trained)
    assert cfg.model.bbox_head.num_classes == 4
    assert label_lists(cfg.test_dataloader.dataset) == [[2, 0], [3], [2, 0], []]
    with pytest.raises(UsageError, match="the model's classes are"):
        prepare_testing_data(load_config(BOXES), tmp_path, (), {"classes": ("bird", "bat")})
    with pytest.raises(UsageError, match="trained on the classes"):
        prepare_testing_data(load_config(BOXES, {NAMED: list(CLASSES)}), tmp_path, (), trained)


def test_the_users_files_are_not_written_to(tmp_path):
    folder(tmp_path, FORMS["overhanging_boxes"])
    before = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}
    label_lists(prepare(BOXES, tmp_path)[0].train_dataloader.dataset)
    assert {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")} == before
    assert (
        json.loads((tmp_path / "annotations/train.json").read_text())["annotations"][0]["bbox"][0]
        == -9
    )
