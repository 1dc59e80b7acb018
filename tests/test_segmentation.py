import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from mmengine.registry import DATASETS, init_default_scope
from models import assert_ignores_padding, build_detector, randomise_zeros
from PIL import Image
from processes import Command, metrics
from pycocotools import mask as rle
from videos import records

from benchmarks.foreground_labels import write_foreground_labels
from fpt_mmdet.data.configure import prepare_testing_data, prepare_training_data
from fpt_mmdet.engine import extras
from fpt_mmdet.engine.runs import load_config
from fpt_mmdet.errors import UsageError
from fpt_mmdet.experiments.workloads import made_up_batch
from fpt_mmdet.necks import UnscathedPyramid
from fpt_mmdet.necks.unscathed_pyramid import GlobalConvolution
from fpt_mmdet.upstream import package_paths
from fpt_mmdet.upstream.image_sizes import current_image_sizes

QUICK = "fcn_r18_fpt_quick"


@pytest.fixture(scope="module")
def clean(tmp_path_factory, context_data):
    write_foreground_labels(context_data, folder := tmp_path_factory.mktemp("labels"))
    return folder


@pytest.fixture
def data(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "data")


def prepared(data, **options):

    options = {f"train_dataloader.dataset.{key}": value for key, value in options.items()}
    cfg = load_config(QUICK, options)
    prepare_training_data(cfg, data, options)
    init_default_scope("mmseg")
    cfg.train_dataloader.dataset.pipeline = cfg.train_pipeline[:2]
    return cfg, DATASETS.build(cfg.train_dataloader.dataset)


def test_a_global_convolution_is_one_k_by_k_kernel_of_two_products():
    layer, x = GlobalConvolution(3, 5), torch.randn(1, 3, 9, 4)
    tall, wide, wide_first, tall_second = (conv.weight for conv in layer.children())
    kernel = torch.einsum("omx,miy->oiyx", wide[:, :, 0], tall[..., 0])
    kernel += torch.einsum("omy,mix->oiyx", tall_second[..., 0], wide_first[:, :, 0])
    actual = layer(x.permute(0, 2, 3, 1), None).permute(0, 3, 1, 2)
    torch.testing.assert_close(actual, F.conv2d(x, kernel, padding=2))


def test_the_pyramid_ignores_padding():
    pyramid = UnscathedPyramid(4, 8, norm="GN")
    assert_ignores_padding(pyramid, [4], [(37, 50), (20, 61)], (40, 64))


def test_a_segmentor_tells_its_neck_of_padding():
    model, seen = randomise_zeros(build_detector(load_config(QUICK))), []
    model.neck.register_forward_hook(lambda *_: seen.append(current_image_sizes().sizes.tolist()))
    model(**model.data_preprocessor(made_up_batch([(50, 192), (192, 70)]), True), mode="loss")
    assert seen == [[[50, 192], [192, 70], [192, 192]]]


def test_the_tools_train_test_and_predict(data, tmp_path):
    (data / "classes.txt").write_bytes("\ufeffsky\r\nflyer ü\r\n\r\n".encode())
    short = ["train_cfg.max_iters=3", "train_dataloader.batch_size=1"]
    short += ["train_dataloader.num_workers=0", "model.neck.0.kernel_sizes=[1,3,5,7]"]
    training = QUICK, 2, "--data=data", "--work-dir=run", "--cfg-options", *short
    Command("dist_train.sh", *training, cwd=tmp_path).succeeds()
    assert (tmp_path / "run/best_mIoU_iter_3.pth").exists()
    assert (tmp_path / "run/predictions.jpg").exists()

    testing = f"run/{QUICK}.py", "run/iter_3.pth", "--data=data", "--work-dir=test"
    saving = "--cfg-options", "test_evaluator.output_dir=maps"
    Command("test", *testing, *saving, cwd=tmp_path).succeeds()
    assert 0 < metrics(tmp_path / "test")[0]["mIoU"] <= 100
    Command("test", *testing[:3], "--tta", "--show-dir=shown", cwd=tmp_path).succeeds()
    assert len(list(tmp_path.glob("**/shown/**/*.png"))) == 5
    Command("predict", "run/iter_3.pth", "data/images/val", "--out=out", cwd=tmp_path).succeeds()
    assert len(records(tmp_path / "out")) == 5
    for record in records(tmp_path / "out"):
        expected = np.asarray(Image.open(tmp_path / "maps" / record["source"][-8:]))
        masks = {d["label"]: rle.decode(d["mask"]) for d in record["detections"]}
        for index, name in enumerate(("sky", "flyer ü")):
            assert (masks.get(name, 0) == (expected == index)).all()


@pytest.mark.parametrize("mode", ["P", "RGB", "I;16", "1"])
def test_a_label_means_the_same_in_any_png_mode(data, mode):
    file = data / "labels/train/0001.png"
    expected = np.array(Image.open(file))
    saved = (
        Image.fromarray(expected > 0) if mode == "1" else Image.fromarray(expected).convert(mode)
    )
    if mode == "P":
        saved.putpalette([9, 9, 9, 255, 0, 0])
    saved.save(file)
    np.testing.assert_array_equal(prepared(data)[1][0]["gt_seg_map"], expected)


def test_any_classes_and_ignore_index(data):
    file = data / "labels/train/0001.png"
    labels = np.array(Image.open(file)).astype(np.uint16)
    labels[0], labels[1] = 1000, 2
    Image.fromarray(labels).save(file)
    cfg, dataset = prepared(data, ignore_index=1000, metainfo={"classes": ["a", "b", "c"]})
    assert (
        cfg.model.decode_head.num_classes == 3 and cfg.val_dataloader.dataset.ignore_index == 1000
    )
    assert dataset[0]["gt_seg_map"][:2, 0].tolist() == [255, 2]


def test_a_folder_with_no_splits_holds_some_out(data):
    for kind, name in (("images", "images"), ("labels", "masks")):
        (data / kind / "train").rename(data / "flat")
        shutil.rmtree(data / kind)
        (data / "flat").rename(data / name)
    cfg, train = prepared(data)
    assert 0 < len(train) < 12 and cfg.val_dataloader.dataset.part == "val"
    for trained, part in ((train.metainfo, "val"), ({**train.metainfo, "holdout": "other"}, None)):
        prepare_testing_data(cfg := load_config(QUICK), data, (), trained)
        assert cfg.test_dataloader.dataset.part == part


def test_splits_are_found_under_their_usual_names(data):
    for kind in ("images", "labels"):
        for old, new in (("train", "Train2017"), ("val", "Validation")):
            (data / new).mkdir(exist_ok=True)
            (data / kind / old).rename(data / new / kind.title())
    assert len(prepared(data)[1]) == 12


def relabel(data, change):
    for file in data.glob("labels/train/*"):
        Image.fromarray(change(np.array(Image.open(file)))).save(file)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: (data / "classes.txt").unlink(), "Name the classes"),
        (lambda data: (data / "labels/val/0002.png").unlink(), "0002.png has no label"),
        (lambda data: (data / "labels/val/0002.png").write_text("x"), "does not decode"),
        (lambda data: shutil.rmtree(data / "labels"), "It needs images/SPLIT"),
        (lambda data: relabel(data, lambda x: x * 255), "masks of 0 and 255"),
        (lambda data: relabel(data, lambda x: x * 7), "has the value 7"),
        (lambda data: relabel(data, lambda x: x[1:]), "Make them one size"),
        (lambda data: relabel(data, lambda x: np.dstack([x, x, 0 * x])), "is in colour"),
    ],
)
def test_bad_data_is_named_before_training(data, damage, message):
    damage(data)
    with pytest.raises(UsageError, match=message):
        prepared(data)


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):

    real = package_paths.find_spec
    for module in (extras, package_paths):
        monkeypatch.setattr(
            module, "find_spec", lambda name: None if "mmseg" in name else real(name)
        )
    with pytest.raises(UsageError, match=r"pip install -e '.\[segmentation\]'"):
        load_config(QUICK)
