import json

import numpy as np
import pytest
from coco_files import CLASSES, clean, outline, save, score, true_predictions
from export_forms import FORMS
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fpt_mmdet.data.reader import read_annotations
from fpt_mmdet.evaluation.scoring import SCORERS


def read(root, coco=None):
    return read_annotations(save(root, content=coco), root / "train")


@pytest.mark.parametrize("kind", ["bbox", "segm"])
@pytest.mark.parametrize("scorer", SCORERS)
def test_the_twelve_figures_are_pycocotools(tmp_path, kind, scorer):
    coco, rng = clean(), np.random.default_rng(0)
    coco["annotations"][4]["iscrowd"] = 1
    data = read(tmp_path, coco)
    noisy = [
        [(name, (box + rng.uniform(0, 4, 4)).tolist()) for name, box in image * 3]
        for image in true_predictions()
    ]
    figures = score(data, noisy, metric=kind, scorer=scorer, outfile_prefix=str(tmp_path / "out"))
    truth, found = COCO(data.file), json.loads((tmp_path / f"out.{kind}.json").read_text())
    for detection in found if kind == "segm" else ():
        del detection["bbox"]
    theirs = COCOeval(truth, truth.loadRes(found), kind)
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert 0.2 < theirs.stats[0] < 0.9
    assert list(figures.values())[:12] == pytest.approx(theirs.stats.tolist(), abs=1e-4)


@pytest.mark.parametrize("scorer", SCORERS)
def test_no_detections_score_zero(tmp_path, scorer):
    figures = score(read(tmp_path), [[]] * 4, metric=["bbox", "segm"], scorer=scorer)
    assert figures["bbox_mAP"] == figures["segm_mAP"] == 0


def test_each_class_gets_its_own_ap_whatever_the_label_order(tmp_path):
    no_dogs = [[found for found in image if found[0] != "dog"] for image in true_predictions()]
    figures = score(read(tmp_path), no_dogs, classes=("horse", *CLASSES[::-1]))
    assert figures["bbox_per_class"] == {"horse": -1, "café ☕": 1, "dog": 0, "cat": 1}


def test_results_for_a_server_keep_the_files_ids(tmp_path):
    coco = clean()
    FORMS["ids_from_zero"](coco, None)
    expected = [(a["image_id"], a["category_id"], a["bbox"]) for a in coco.pop("annotations")]
    options = {"format_only": True, "outfile_prefix": str(tmp_path / "new/out")}
    assert score(read(tmp_path, coco), true_predictions(), CLASSES[::-1], **options) == {}
    written = json.loads((tmp_path / "new/out.bbox.json").read_text())
    assert [(d["image_id"], d["category_id"], d["bbox"]) for d in written] == expected


def test_the_limit_on_detections_can_be_raised(tmp_path):
    coco = clean()
    boxes = [[4 * (i % 20), 4 * (i // 20), 3, 3] for i in range(200)]
    coco["annotations"] = [{"image_id": 1, "category_id": 1, "bbox": box} for box in boxes]
    data, found = read(tmp_path, coco), [[("cat", box) for box in boxes], [], [], []]
    assert score(data, found)["bbox_mAP"] == pytest.approx(0.5, abs=0.01)
    assert score(data, found, proposal_nums=(1, 10, 300))["bbox_mAP"] == 1


@pytest.mark.parametrize("seed", range(8))
def test_the_scorers_agree_on_random_data_with_other_limits(tmp_path, seed):
    coco, rng = clean(), np.random.default_rng(seed)
    boxes = np.concatenate([rng.uniform(0, 40, (60, 2)), rng.uniform(2, 55, (60, 2))], 1).round(1)
    coco["annotations"] = [
        {"image_id": 1 + i % 3, "category_id": 1 + i % 2, "bbox": box, "iscrowd": int(i % 11 == 0)}
        | {"segmentation": [outline(*box)] * (i % 13 > 0)}
        for i, box in enumerate(boxes.tolist())
    ]
    noisy = (boxes + rng.uniform(0, 3, boxes.shape)).tolist()
    found = [[(CLASSES[rng.integers(3)], box) for box in noisy[i::3] * 2] for i in range(4)]
    options = {"metric": ["bbox", "segm"], "proposal_nums": (2, 5, 9, 12), "iou_thrs": [0.3, 0.5]}
    first, second = (score(read(tmp_path, coco), found, scorer=s, **options) for s in SCORERS)
    assert first == second and 0 < first["segm_mAP"] < 1


def test_proposals_are_scored_as_in_mmdetection(tmp_path):
    assert score(read(tmp_path), true_predictions(), metric="proposal")["AR@1000"] == 1
