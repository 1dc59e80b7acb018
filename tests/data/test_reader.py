import json

import coco_files
import numpy as np
import pytest
from coco_files import CLASSES, clean, labels, picture, save, score, true_predictions
from export_forms import FORMS, WITHOUT_MASKS
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mmengine.registry import init_default_scope
from PIL import Image

from fpt_mmdet.data import images, reader
from fpt_mmdet.data.dataset import CheckedCocoDataset
from fpt_mmdet.data.reader import forget_annotations, read_annotations
from fpt_mmdet.errors import UsageError

reuses_tmp_path = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(root, change=None, encoding="utf-8"):
    file, coco = save(root), clean()
    if change:
        change(coco, root / "train")
    file.write_text(json.dumps(coco, ensure_ascii=False), encoding)
    forget_annotations()
    return read_annotations(file, root / "train")


def training_samples(data, with_mask):
    init_default_scope("mmdet")
    pipeline = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations", "with_mask": with_mask}]
    where = {"ann_file": str(data.file), "data_prefix": {"img": str(reader.image_dir_of(data))}}
    dataset = CheckedCocoDataset(metainfo={"classes": CLASSES}, pipeline=pipeline, **where)
    return [dataset[index] for index in range(len(dataset))]


@pytest.mark.parametrize("name", FORMS)
def test_an_export_equals_its_clean_twin(tmp_path, name):
    twin, data = read(tmp_path / "clean"), read(tmp_path / "export", FORMS[name])
    assert tuple(data.category_ids) == CLASSES
    assert labels(data) == labels(twin)

    masks = name not in WITHOUT_MASKS
    samples = zip(training_samples(data, masks), true_predictions(), strict=True)
    for number, (sample, truth) in enumerate(samples, 1):
        assert np.abs(sample["img"].astype(int) - np.array(picture(number))).max() <= 1
        assert [CLASSES[label] for label in sample["gt_bboxes_labels"]] == [n for n, _ in truth]
        assert sample["gt_bboxes"].tensor.tolist() == [
            [x, y, x + w, y + h] for _, (x, y, w, h) in truth
        ]
        assert not sample["gt_ignore_flags"].any()
        if masks:
            assert sample["gt_masks"].areas.tolist() == [w * h for _, (_, _, w, h) in truth]

    figures = score(data, true_predictions(), metric=["bbox", "segm"][: 1 + masks])
    assert figures["bbox_mAP"] == figures.get("segm_mAP", 1) == 1


def test_many_images_are_checked_by_several_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MANY_IMAGES", 2)
    assert labels(read(tmp_path / "a", FORMS["exif_in_png"])) == labels(read(tmp_path / "b"))
    with pytest.raises(UsageError, match=r"3\.png does not decode"):
        read(tmp_path / "c", lambda _, folder: (folder / "3.png").write_text("<html>"))


def test_the_clean_file_is_read_as_written(tmp_path):
    data = read(tmp_path)
    assert [[(o.name, list(o.box)) for o in i.objects] for i in data.images] == true_predictions()
    assert data.counts() == {"cat": 2, "dog": 2, "café ☕": 1}
    assert not +data.notes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_changes_nothing(tmp_path, encoding):
    assert labels(read(tmp_path / "a", encoding=encoding)) == labels(read(tmp_path / "b"))


def test_an_unused_real_class_stays_and_what_is_dropped_is_counted(tmp_path):
    def change(coco, _):
        coco["categories"].append({"id": 4, "name": "person", "supercategory": "person"})
        coco["annotations"][0]["bbox"] = [200, 4, 30, 20]
        coco["annotations"][1]["bbox"][2] = 0

    data = read(tmp_path, change)
    assert data.counts() == {"cat": 1, "dog": 1, "café ☕": 1, "person": 0}
    assert +data.notes == {"boxes that are empty or outside their image, left out": 2}


def setting(section, place, **values):
    return lambda coco, _: coco[section][place].update(values)


def mixed_exif(coco, folder):
    FORMS["exif_labelled_as_stored"](coco, folder)
    coco["images"][3].update(width=64, height=96)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            setting("images", 2, id=1),
            r"images\[2\] \('3.png'\) has the duplicate id 1, as has '1.png'",
        ),
        (setting("categories", 1, id=1), r"categories\[1\] \('dog'\) has the duplicate id 1"),
        (setting("images", 1, file_name="gone.png"), "1 of its 4 images are missing .* gone.png"),
        (setting("images", 1, file_name="a/1.png"), "1.png and a/1.png both lead to"),
        (setting("images", 1, width=192), r"2.png \(id 2\) is 192x64, but .*2.png is 96x64"),
        (setting("images", 1, width=64, height=96), "is 64x96, but"),
        (lambda _, folder: (folder / "3.png").write_text("<html>"), "3.png does not decode"),
        (
            setting("annotations", 4, image_id=9),
            r"annotations\[4\] \(id 5\): no image has its image_id, 9",
        ),
        (setting("annotations", 4, category_id=0), "no category has its category_id, 0"),
        (setting("annotations", 0, bbox=[1, 2, 3]), r"bbox must be \[x, y, width, height\]"),
        (setting("annotations", 0, bbox=[1, 2, 3, float("nan")]), "bbox must list coordinates"),
        (
            setting("annotations", 0, bbox=None, segmentation=[]),
            "neither a bbox nor a segmentation",
        ),
        (setting("annotations", 0, segmentation=[[0, 0, 1e12, 0, 5, 5]]), "must list coordinates"),
        (
            setting("annotations", 0, segmentation=[[0, 0, 9, -1e9, 5, 1e9]]),
            "must list coordinates",
        ),
        (
            setting("annotations", 0, segmentation={"size": [96, 64], "counts": [1]}),
            "RLE mask has the size",
        ),
        (setting("annotations", 0, segmentation={"size": [64, 96], "counts": [1]}), "RLE counts"),
        (lambda coco, _: [image.pop("id") for image in coco["images"]], "the images have no ids"),
        (lambda coco, _: coco.pop("categories"), "not a COCO file"),
        (mixed_exif, "unclear for 2.jpg"),
    ],
)
def test_a_broken_file_is_refused_with_its_record(tmp_path, change, message):
    with pytest.raises(UsageError, match=rf"train\.json: .*{message}"):
        read(tmp_path, change)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"images": [', "not valid JSON"),
        (b"[" * 10**6, "nested too deeply"),
        (b'"\xe9"', "not UTF-8"),
    ],
    ids=["cut short", "deep", "latin-1"],
)
def test_what_is_not_json_is_refused(tmp_path, content, message):
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_annotations(tmp_path / "a.json", tmp_path)


def test_input_past_a_limit_is_refused(tmp_path):
    with pytest.raises(UsageError, match="over the limit of 178,956,970 pixels"):
        read(tmp_path, lambda _, folder: Image.new("1", (14000, 14000)).save(folder / "1.png"))
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(reader.MAX_FILE_BYTES + 1)
    with pytest.raises(UsageError, match="over the limit of 4 GiB"):
        read_annotations(tmp_path / "huge.json", tmp_path)


INDEPENDENT_FORMS = [
    ["ids_from_zero", "ids_as_words", "references_as_strings"],
    ["unused_background", "unused_parent", "one_name_under_two_ids", "categories_in_another_order"],
    ["flat_segmentations", "polygons_as_points", "compressed_rle", "empty_segmentations"],
    ["overhanging_boxes", "boxes_drawn_backwards", "numbers_as_text"],
    ["windows_paths", "grey_images", "exif_labelled_upright"],
    ["no_annotation_ids", "no_optional_fields"],
]


@reuses_tmp_path
@given(st.tuples(*(st.sampled_from([None, *names]) for names in INDEPENDENT_FORMS)), st.randoms())
def test_forms_combine_in_any_order_of_records(tmp_path, names, random):
    def change(coco, folder):
        for name in filter(None, [*names[1:], names[0]]):
            for number, record in enumerate(coco["annotations"]):
                if name == names[0]:
                    record.setdefault("id", number)
            FORMS[name](coco, folder)
        random.shuffle(coco["annotations"])
        random.shuffle(coco["images"])

    data = read(tmp_path / "export", change)
    assert (tuple(data.category_ids), labels(data)) == (CLASSES, labels(read(tmp_path / "clean")))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=7) | st.dictionaries(st.sampled_from(["size", "counts"]), inner)
    ),
    max_leaves=10,
)
FIELDS = [(section, key) for section in clean() if section != "info" for key in clean()[section][0]]


@settings(reuses_tmp_path, max_examples=400)
@given(st.sampled_from(FIELDS), JSON)
def test_any_value_gives_sound_records_or_a_message(tmp_path, field, value):
    try:
        data = read(tmp_path, setting(field[0], 0, **{field[1]: value}))
    except UsageError as error:
        assert "train.json" in str(error)
        return
    assert len(data.images) == 4
    for item in data.objects():
        x, y, width, height = item.box
        assert 0 <= x <= x + width <= coco_files.WIDTH and 0 <= y <= y + height <= coco_files.HEIGHT
        assert item.area > 0 and item.name in data.category_ids
