import json
import shutil

import pytest
from coco_files import clean, save

from fpt_mmdet.data.context_set import write_context_set
from fpt_mmdet.data.splits import testing_split as split_for_testing
from fpt_mmdet.data.splits import training_splits
from fpt_mmdet.errors import UsageError

# For each split: its file, its image folder, and what stands before each file_name.
LAYOUTS = {
    "coco": [(f"annotations/instances_{s}2017.json", f"{s}2017", "") for s in ("train", "val")],
    "coco under images": [
        (f"annotations/instances_{s}2017.json", f"images/{s}2017", "") for s in ("train", "val")
    ],
    "roboflow": [(f"{s}/_annotations.coco.json", s, "") for s in ("train", "valid", "test")],
    "cvat": [
        (f"annotations/instances_{s}.json", f"images/{s}", "") for s in ("Train", "Validation")
    ],
    "two cvat tasks": [
        (f"{s}/annotations/instances_default.json", f"{s}/images/default", "")
        for s in ("train", "val")
    ],
    "two label studio projects": [
        (f"{s}/result.json", f"{s}/images", "images/") for s in ("train", "val")
    ],
    "one cvat task": [("annotations/instances_default.json", "images/default", "")],
    "an older cvat task": [("annotations/instances_default.json", "images", "")],
    "label studio": [("result.json", "images", "../../label-studio/data/media/upload/7/")],
    "label studio on local files": [("result.json", "images", "/data/local-files/?d=")],
    "labelme": [("annotations.json", "JPEGImages", "JPEGImages\\")],
    "one roboflow split": [("_annotations.coco.json", ".", "")],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_splits_of_each_layout_are_found(tmp_path, name):
    for file, images, prefix in LAYOUTS[name]:
        coco = clean()
        for image in coco["images"]:
            image["file_name"] = prefix + image["file_name"]
        save(tmp_path, file, images, coco)
    (tmp_path / "notes.json").write_text("{}")
    (tmp_path / "train_settings.json").write_text("{}")
    save(tmp_path, "__MACOSX/train.json", "Visualization")
    save(tmp_path, "annotations/captions_train2017.json", "Visualization")

    notes = []
    splits = [split.read() for split in training_splits(tmp_path, notes)]
    for split, (file, images, _) in zip(splits, LAYOUTS[name] * 2, strict=False):
        assert split.file == tmp_path / file
        assert all((tmp_path / images / f"{i.id}.png").samefile(i.path) for i in split.images)
    held_out = len(LAYOUTS[name]) == 1
    assert [len(split.images) for split in splits] == ([3, 1] if held_out else [4, 4])
    assert ["holds out 1 of the 4 images" in note for note in notes] == [True] * held_out


def names(split):
    return {image.name for image in split.read().images}


def test_the_held_out_images_stay_the_same(tmp_path):
    root, moved = tmp_path / "a", tmp_path / "b"
    write_context_set(root, train=30, val=9)
    (root / "annotations/val.json").unlink()
    train, val = training_splits(root, [])
    assert (len(names(train)), len(names(val)), names(train) & names(val)) == (24, 6, set())

    # Moved, in another order, and with more images, it still scores no image that was trained on.
    trained = {"file": str(train.source.file), "cutoff": train.holdout["cutoff"]}
    write_context_set(moved, train=40, val=9)
    (moved / "annotations/val.json").unlink()
    coco = json.loads((moved / "annotations/train.json").read_text())
    coco["images"].reverse()
    (moved / "annotations/train.json").write_text(json.dumps(coco))
    scored = names(split_for_testing(moved, trained, []))
    assert scored >= names(val) and not scored & names(train)

    other = tmp_path / "c"
    save(other)
    assert len(names(split_for_testing(other, trained, []))) == 4


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a.json", "b.json"], "unclear .* It has a.json, b.json. Keep one COCO file with 'train'"),
        (["train2014.json", "train2017.json"], "unclear .* train2014.json, train2017.json"),
        (["all.json", "val.json"], "unclear"),
        (["val.json"], "no training split, only .*val.json"),
        ([], "no COCO annotation file among 1.json, 2.json.*labelme2coco"),
    ],
)
def test_an_unclear_folder_is_described(tmp_path, files, message):
    for file in files:
        save(tmp_path, file, ".")
    for name in ("1.json", "2.json"):
        (tmp_path / name).write_text('{"shapes": []}')
    with pytest.raises(UsageError, match=message):
        training_splits(tmp_path, [])


def test_a_split_never_borrows_the_other_splits_images(tmp_path):
    save(tmp_path)
    save(tmp_path, "annotations/val.json", "val")
    shutil.rmtree(tmp_path / "val")
    with pytest.raises(UsageError, match=r"val\.json: 4 of its 4 images are missing"):
        training_splits(tmp_path, [])
