"""On the real data sets in the folder that FPT_TEST_DATA names. Some download weights."""

import json
import shutil

import pytest
import torch
from coco_files import score
from PIL import Image
from processes import Command, metrics
from torchvision.ops import box_convert, box_iou

from fpt_mmdet import Predictor
from fpt_mmdet.data.reader import read_annotations
from fpt_mmdet.data.splits import training_splits
from fpt_mmdet.errors import UsageError
from fpt_mmdet.evaluation.coco_metric import CheckedCocoMetric
from fpt_mmdet.evaluation.scoring import SCORERS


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


def test_detr_predicts_a_rider_and_a_motorcycle_with_no_config(real_data):
    predictor = Predictor("hf://facebook/detr-resnet-50", score_threshold=0.9)
    split = training_splits(real_data / "coco_sample", [])[1].read()
    names = ["motorcycle", "person"]
    image = next(i for i in split.images if sorted(item.name for item in i.objects) == names)
    found, truth = sorted(predictor(image.path)), sorted(image.objects)
    assert [detection.label for detection in found] == names
    boxes = box_convert(torch.tensor([item[1] for item in truth]), "xywh", "xyxy")
    assert box_iou(boxes, torch.tensor([detection.box for detection in found])).diag().min() > 0.7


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


@pytest.mark.parametrize("scorer", SCORERS)
@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_cocos_published_figures(real_data, tmp_path, scorer, kind):
    folder = real_data / "coco_eval_check"
    file = folder / "instances_val2014_100.json"
    coco = json.loads(file.read_bytes())
    fill_in_images(coco["images"], tmp_path)
    results = json.loads((folder / f"instances_val2014_fake{kind}100_results.json").read_bytes())
    labels = {category["id"]: label for label, category in enumerate(coco["categories"])}

    metric = CheckedCocoMetric(str(file), str(tmp_path), metric=kind, scorer=scorer)
    metric.dataset_meta = {"classes": [category["name"] for category in coco["categories"]]}
    for image in coco["images"]:
        own = [result for result in results if result["image_id"] == image["id"]]
        boxes = torch.tensor([r.get("bbox", [0] * 4) for r in own], dtype=torch.float64).view(-1, 4)
        found = {
            "bboxes": torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1),
            "scores": torch.tensor([result["score"] for result in own]),
            "labels": torch.tensor([labels[r["category_id"]] for r in own], dtype=torch.long),
            "masks": [result.get("segmentation") for result in own],
        }
        metric.process({}, [{"img_id": image["id"], "ori_shape": (1, 1), "pred_instances": found}])
    expected = json.loads((folder / "expected_stats.json").read_bytes())[kind]
    figures = list(metric.compute_metrics(metric.results).values())[:12]
    assert figures == pytest.approx(expected, abs=1e-4)
