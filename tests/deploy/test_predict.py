import json
import pickle
import shutil
import time

import cv2
import numpy as np
import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from models import build_detector
from PIL import Image
from processes import Command
from pycocotools import mask as rle
from videos import read_video, records, write_video

from fpt_mmdet import Predictor, predict_source
from fpt_mmdet.deploy.outputs import Outputs
from fpt_mmdet.deploy.sources import Files
from fpt_mmdet.engine.runs import load_config
from fpt_mmdet.errors import UsageError
from fpt_mmdet.evaluation.detections import read_sample


def saved_as_users_do(scene, folder):
    """Files that differ in mode, rotation and name."""
    folder.mkdir(parents=True)
    turned = Image.Exif()
    turned[0x0112] = 6
    scene.convert("L").save(folder / "grey.png")
    scene.convert("RGBA").save(folder / "alpha.PNG")
    scene.convert("P").save(folder / "鳥 ü's.png")
    scene.convert("CMYK").save(folder / "print.jpg")
    scene.rotate(90, expand=True).save(folder / "phone.jpg", exif=turned)
    scene.resize((300, 131)).save(folder / "small.webp")
    return sorted(folder.iterdir())


def test_predict_gives_the_detections_of_test(trained, context_data, tmp_path):
    config, checkpoint = trained[0], shutil.copy(trained[1] / "epoch_2.pth", tmp_path)
    files = saved_as_users_do(Image.open(context_data / "val/0001.png"), tmp_path / "daten é/val")
    coco = {
        "images": [{"id": i, "file_name": file.name} for i, file in enumerate(files)],
        "annotations": [],
        "categories": [{"id": 1, "name": "bird"}, {"id": 2, "name": "bat"}],
    }
    (tmp_path / "daten é/val.json").write_text(json.dumps(coco))
    one_by_one = "--cfg-options", "test_dataloader.batch_size=1"
    testing = "test", config, checkpoint, "--data=daten é", "--out=a.pkl", *one_by_one
    Command(*testing, cwd=tmp_path).succeeds()
    predicting = "predict", checkpoint, "daten é/val", "--out=out", "--score-thr=0"
    Command(*predicting, "--batch-size=4", cwd=tmp_path).succeeds()

    tested = pickle.loads((tmp_path / "a.pkl").read_bytes())
    expected = {sample["img_path"].rpartition("/")[2]: sample for sample in tested}
    assert len(records(tmp_path / "out")) == len(files)
    for record in records(tmp_path / "out"):
        sample = expected[record["source"].rpartition("/")[2]]
        found, theirs = record["detections"], sample["pred_instances"]
        assert (record["height"], record["width"]) == tuple(sample["ori_shape"]) and len(found) > 9
        assert [d["label"] for d in found] == [("bird", "bat")[i] for i in theirs["labels"]]
        np.testing.assert_allclose([d["box"] for d in found], theirs["bboxes"], atol=0.011)
        np.testing.assert_allclose([d["score"] for d in found], theirs["scores"], atol=1e-5)
        drawn = Image.open(tmp_path / "out" / record["output"])
        assert drawn.size == (record["width"], record["height"])


def test_threshold_and_classes_only_filter(trained, predictor, context_data):
    image = context_data / "val/0002.png"
    everything = predictor(image)
    name = everything[0].label
    threshold = [d.score for d in everything if d.label == name][5]
    chosen = Predictor(trained[1] / "epoch_2.pth", score_threshold=threshold, classes=name)
    expected = [d for d in everything if d.label == name and d.score >= threshold]
    assert chosen(cv2.imread(str(image))) == expected and 5 < len(expected) < len(everything)
    with pytest.raises(UsageError, match="Did you mean 'bird'"):
        Predictor(trained[1] / "epoch_2.pth", classes=["birds"])
    with pytest.raises(UsageError, match="uint8 array"):
        predictor(np.zeros((5, 5)))


def test_masks_are_rle_at_the_images_size(context_data, tmp_path):
    options = {"model.test_cfg.rcnn.max_per_img": 3, "model.test_cfg.rpn.max_per_img": 9}
    cfg = load_config("mask-rcnn_r18_fpt_quick", options)
    torch.save({"state_dict": build_detector(cfg).state_dict()}, tmp_path / "bare.pth")
    with pytest.raises(UsageError, match="Name one with --config"):
        Predictor(tmp_path / "bare.pth")
    model = Predictor(
        tmp_path / "bare.pth", config=cfg.filename, options=options, score_threshold=0
    )
    image = context_data / "val/0001.png"
    predict_source(model, image, tmp_path / "out")
    (record,), found = records(tmp_path / "out"), model(image)
    assert len(found) == 3 and any(detection.mask.any() for detection in found)
    for saved, detection in zip(record["detections"], found, strict=True):
        assert detection.mask.shape == (128, 448)
        np.testing.assert_array_equal(rle.decode(saved["mask"]), detection.mask)


def test_bad_files_are_counted_and_nothing_is_overwritten(trained, context_data, tmp_path):
    folder, scene = tmp_path / "in", Image.open(context_data / "val/0001.png")
    (folder / "sub").mkdir(parents=True)
    for name in ("a.jpg", "a.png", "a_2.jpg", "sub/a.jpg"):
        scene.save(folder / name)
    for name in ("bad.jpg", "bad.mp4", "._a.jpg", "notes.txt"):
        (folder / name).write_text("junk")
    (folder / "empty.png").touch()
    scene.resize((5000, 1)).save(folder / "thin.png")
    before = {file: file.read_bytes() for file in folder.rglob("*.*")}

    arguments = "predict", trained[1] / "epoch_2.pth", "in", "--out=in"
    output = Command(*arguments, cwd=tmp_path).fails()
    assert all(name in output for name in ("bad.jpg", "bad.mp4", "empty.png", "thin", "4 of the"))
    outputs = {folder / record["output"] for record in records(folder)}
    assert len(outputs) == 4 and all(map(Image.open, outputs)) and not outputs & before.keys()
    assert all(file.read_bytes() == content for file, content in before.items())
    # Nor does a later run take the drawings of an earlier one for its input.
    assert len(Files(folder / "sub", None, pytest.fail).files) == 2
    with pytest.raises(UsageError, match="holds no images"):
        Files(tmp_path, None, pytest.fail)
    assert "earlier predictions" in Command(*arguments, cwd=tmp_path).fails()


def test_a_video_keeps_its_frames_and_rate(predictor, tmp_path):
    write_video(tmp_path / "é 1:2.avi", 13, 30000 / 1001, (96, 64))
    summary = predict_source(predictor, tmp_path / "é 1:2.avi", tmp_path / "out", batch_size=4)
    assert (summary.frames, summary.failures) == (13, [])
    frames, rate = read_video(tmp_path / "out/é 1:2.mp4")
    assert len(frames) == 13 and frames[0].shape == (64, 96, 3)
    assert rate == pytest.approx(30000 / 1001, abs=1e-3)
    lines = records(tmp_path / "out")
    assert [line["frame"] for line in lines] == list(range(13))
    assert lines[-1]["seconds"] == pytest.approx(12 / rate, abs=1e-3)


def test_a_video_that_is_cut_short_says_so(predictor, tmp_path):
    file = write_video(tmp_path / "a.avi", 30, 10, (96, 64))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    summary = predict_source(predictor, file, tmp_path / "out", draw=False)
    assert 0 < summary.frames < 30 and "of its 30 frames" in summary.failures[0]


def test_a_slow_writer_holds_the_reader_back(predictor, tmp_path, monkeypatch):
    """This is what keeps memory flat over a long video."""

    read, leads, prepare = [], [], predictor.prepare
    monkeypatch.setattr(predictor, "prepare", lambda x: read.append(1) or prepare(x))
    monkeypatch.setattr(predictor, "predict", lambda batch: [[]] * len(batch))

    def write(self, frame, detections):
        time.sleep(0.01)
        leads.append(len(read) - frame.number)

    monkeypatch.setattr(Outputs, "write", write)
    predict_source(predictor, write_video(tmp_path / "a.avi", 60, 10, (96, 64)), tmp_path / "out")
    assert len(leads) == 60 and max(leads) < 10


@pytest.mark.parametrize("labels", [[], [7]])
def test_float_labels_and_unnamed_classes_give_no_detections(labels):
    """SOLO's empty result has float labels, and a head may be wider than its data set."""
    found = InstanceData(
        labels=torch.tensor(labels).float(),
        scores=torch.ones(len(labels)),
        bboxes=torch.ones(len(labels), 4),
    )
    assert read_sample(DetDataSample(pred_instances=found), ["a"], 0) == []
