"""On the real data sets in the folder that FPT_TEST_DATA names. Some download weights."""

import json
import shutil

import pytest
from coco_files import score
from PIL import Image
from processes import Command, metrics

from fpt_mmdet.data.reader import read_annotations
from fpt_mmdet.data.splits import training_splits
from fpt_mmdet.errors import UsageError


def fill_in_images(images, folder):
    for image in images:
        if not (folder / image["file_name"]).exists():
            Image.new("L", (image["width"], image["height"])).save(folder / image["file_name"])


def test_detr_from_hugging_face_scores_as_in_transformers(real_data, tmp_path):
    arguments = (
        "detr_r50_150e_coco",
        "hf://facebook/detr-resnet-50",
        "--data",
        real_data / "coco_sample",
    )
    Command("test", *arguments, "--work-dir=run", cwd=tmp_path).succeeds()
    assert metrics(tmp_path / "run")[0]["coco/bbox_mAP"] == pytest.approx(0.457, abs=0.01)


def test_the_quick_config_learns_blood_cells_from_imagenet_weights(real_data, tmp_path):
    arguments = "retinanet_r18_fpt_quick", "--data", real_data / "bccd", "--work-dir=run"
    Command("train", *arguments, "--cfg-options", "train_cfg.max_epochs=1", cwd=tmp_path).succeeds()
    assert metrics(tmp_path / "run")[0]["coco/bbox_mAP_50"] > 0.2


@pytest.mark.parametrize(
    ("name", "images", "classes"),
    [
        ("bccd", (292, 72), 3),
        ("nuclei", (531, 133), 1),
        ("aquarium", (448, 190), 7),
        ("coco_sample", (70, 66), 80),
    ],
)
def test_the_data_sets_are_read_whole(real_data, name, images, classes):
    splits = [split.read() for split in training_splits(real_data / name, [])]
    assert (tuple(len(split.images) for split in splits), len(splits[0].category_ids)) == (
        images,
        classes,
    )


@pytest.mark.parametrize(("name", "boxes", "used"), [("chess", 386, 12), ("facade", 2842, 10)])
def test_real_exports_score_their_own_boxes(real_data, tmp_path, name, boxes, used):
    folder = shutil.copytree(real_data / f"exports/roboflow_{name}", tmp_path / name)
    file = folder / "_annotations.coco.json"
    with pytest.raises(UsageError, match="images are missing"):
        read_annotations(file, folder)
    coco = json.loads(file.read_bytes())
    fill_in_images(coco["images"], folder)
    data = read_annotations(file, folder)
    counts = data.counts().values()
    assert (sum(counts), sum(map(bool, counts))) == (boxes, used)
    names = {category["id"]: category["name"] for category in coco["categories"]}
    own = [
        [
            (names[a["category_id"]], a["bbox"])
            for a in coco["annotations"]
            if a["image_id"] == image.id
        ]
        for image in data.images
    ]
    assert score(data, own, tuple(data.category_ids), proposal_nums=(1, 10, 1000))["bbox_mAP"] == 1
