"""The commands, as users run them."""

import fcntl
import json
import os
import pickle
import pty
import struct
import subprocess
import sys
import termios
from contextlib import suppress

import pytest
import torch
from coco_files import clean, picture, save
from export_forms import FORMS
from mmengine import Config
from PIL import Image
from processes import ON_CPU, Command, metrics, weights, write_config

from fpt_mmdet.engine.config_files import CONFIG_ROOT


def test_a_run_leaves_its_record(trained):
    _, work_dir, output = trained
    kept = {file.name for file in work_dir.glob("*.pth")}
    assert len(kept) == 3 and kept > {"epoch_1.pth", "epoch_2.pth"}
    history = metrics(work_dir)
    assert [(entry["epoch"], entry["iter"]) for entry in history] == [(1, 6), (2, 12)]
    best = max(history, key=lambda entry: entry["coco/bbox_mAP"])
    assert f"best_coco_bbox_mAP_epoch_{best['epoch']}.pth" in kept
    assert list(history[-1]["coco/bbox_per_class"]) == ["bird", "bat"]
    assert 0 < history[1]["val_loss"] < history[0]["val_loss"]
    assert Config.fromfile(work_dir / "mine.py").model.bbox_head.num_classes == 2
    record = json.loads(next(work_dir.glob("*/run.json")).read_text())
    assert (record["seed"], record["versions"]["torch"]) == (0, torch.__version__.split("+")[0])
    for name in ("curves.png", "predictions.jpg"):
        assert Image.open(work_dir / name).width > 1000
    assert "Epoch(train) [2][6/6]" in output and "\r" not in output and "\x1b" not in output


def test_testing_repeats_the_last_validation(trained, context_data, tmp_path):
    config, work_dir, _ = trained
    checkpoint, extras = work_dir / "epoch_2.pth", ["--out", "out.pkl", "--show-dir", "shown"]
    Command("test", config, checkpoint, "--data", context_data, *extras, cwd=tmp_path).succeeds()
    # The saved config needs no --data.
    Command("test", work_dir / "mine.py", checkpoint, "--work-dir=saved", cwd=tmp_path).succeeds()
    for folder in ("work_dirs/mine", "saved"):
        (figures,) = metrics(tmp_path / folder)
        assert figures.items() <= metrics(work_dir)[-1].items() and figures["coco/bbox_AR@100"] > 0
    assert len(pickle.loads((tmp_path / "out.pkl").read_bytes())) == 5
    assert len(list(tmp_path.glob("work_dirs/mine/*/shown/*.png"))) == 5


def test_test_time_augmentation(trained, context_data, tmp_path):
    config, work_dir, _ = trained
    arguments = config, work_dir / "epoch_2.pth", "--data", context_data, "--tta"
    Command("test", *arguments, cwd=tmp_path).succeeds()
    assert metrics(tmp_path / "work_dirs/mine")[0]["coco/bbox_AR@100"] > 0


def test_a_file_without_labels_gives_results_for_a_server(trained, context_data, tmp_path):
    config, work_dir, _ = trained
    coco = json.loads((context_data / "annotations/val.json").read_text())
    del coco["annotations"]
    (tmp_path / "image_info_test-dev.json").write_text(json.dumps(coco))
    where = {
        "data_root": ".",
        "ann_file": "image_info_test-dev.json",
        "data_prefix.img": context_data / "val",
    }
    options = [f"test_dataloader.dataset.{key}={value}" for key, value in where.items()]
    options += ["test_evaluator.ann_file=None"]
    Command(
        "test", config, work_dir / "epoch_2.pth", "--cfg-options", *options, cwd=tmp_path
    ).succeeds()
    results = json.loads((tmp_path / "work_dirs/mine/results.bbox.json").read_text())
    assert {result["image_id"] for result in results} == {1, 2, 3, 4, 5}


@pytest.mark.parametrize(
    "base",
    [
        "retinanet/retinanet_r50_fpn_1x_coco.py",
        "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py",
        "fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py",
        "cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py",
    ],
)
def test_fpt_drops_into_mmdetections_own_configs(tmp_path, probed_config, base):
    coco = clean()
    coco["images"][2].update(width=96, height=200)  # so that its batch is padded
    save(tmp_path / "data", content=coco)
    picture(3).resize((96, 200)).save(tmp_path / "data/train/3.png")
    save(tmp_path / "data", "annotations/val.json", "val")
    (tmp_path / "swap.py").write_text(
        f"_base_ = 'mmdet::{base}'\nmodel = dict(neck=dict(type='FPT'))"
    )
    # These only make it short, and let it run without a download.
    small = [
        "train_cfg.max_epochs=1",
        "model.backbone.init_cfg=None",
        "train_dataloader.batch_size=3",
    ]
    small += [
        "train_dataloader.dataset.pipeline.2.scale=(128,96)",
        "optim_wrapper.optimizer.lr=1e-6",
    ]
    small += ["val_dataloader.dataset.pipeline.1.scale=(128,96)"]
    if "rcnn" in base:
        small += [
            "model.train_cfg.rpn_proposal.max_per_img=20",
            "model.test_cfg.rpn.max_per_img=10",
        ]
    (tmp_path / "watched.py").write_text(
        "_base_ = './swap.py'\ncustom_imports = dict(imports=['probes'])\n"
        "custom_hooks = [dict(type='ReportPadding')]"
    )
    output = Command(
        "train", "watched.py", "--data=data", "--cfg-options", *small, cwd=tmp_path
    ).succeeds()
    assert "padded: True" in output
    assert metrics(tmp_path / "work_dirs/watched")[0]["coco/bbox_mAP"] >= 0
    assert weights(tmp_path / "work_dirs/watched/epoch_1.pth")[
        "neck.transformer.levels.0.fuse.weight"
    ].any()


def test_a_messy_export_trains_to_the_same_weights_as_its_clean_twin(tmp_path):
    messy = ["unused_parent", "one_name_under_two_ids", "overhanging_boxes", "flat_segmentations"]
    messy += ["sixteen_bit_images", "windows_paths", "ids_as_words", "no_optional_fields"]
    small = ["model.backbone.init_cfg=None", "train_cfg.max_epochs=1", "randomness.seed=0"]
    small += [
        "model.test_cfg.rpn.max_per_img=20",
        "train_dataloader.dataset.pipeline.2.scale=(96,96)",
    ]
    for name, forms in (("clean", []), ("messy", messy)):
        file, coco = save(tmp_path / name, "result.json", "images"), clean()
        for form in forms:
            FORMS[form](coco, tmp_path / name / "images")
        file.write_text(json.dumps(coco), "utf-8-sig" if forms else "utf-8")
        arguments = "mask-rcnn_r18_fpt_quick", "--data", name, "--work-dir", f"{name}_run"
        output = Command("train", *arguments, "--cfg-options", *small, cwd=tmp_path).succeeds()
        assert "a seeded one holds out 1 of the 4 images" in output
    assert "boxes that overhang their image, clipped: 2" in output
    assert metrics(tmp_path / "messy_run") == metrics(tmp_path / "clean_run")
    ends = (weights(tmp_path / f"{name}_run/epoch_1.pth") for name in ("clean", "messy"))
    torch.testing.assert_close(*ends, rtol=0, atol=0)

    arguments = "mask-rcnn_r18_fpt_quick", "messy_run/epoch_1.pth", "--data=messy"
    assert "holds out 1 of the 4" in Command("test", *arguments, cwd=tmp_path).succeeds()


@pytest.mark.parametrize("name", FORMS)
def test_check_data_counts_each_form_as_its_clean_twin(tmp_path, name):
    for split in ("train", "val"):
        file, coco = save(tmp_path / "data", f"annotations/{split}.json", split), clean()
        FORMS[name](coco, tmp_path / "data" / split)
        file.write_text(json.dumps(coco))
    output = Command("check-data", "data", "--json", cwd=tmp_path).succeeds()
    summary, _ = json.JSONDecoder().raw_decode(output, output.index("{"))
    counts = [(split["images"], split["boxes"]) for split in summary.values()]
    assert (
        list(summary) == ["train", "val"]
        and counts == [(4, {"cat": 2, "dog": 2, "café ☕": 1})] * 2
    )
    assert Image.open(tmp_path / "work_dirs/check-data/data_samples.jpg").height > 600


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_an_image_that_is_cut_short_is_named(tmp_path, suffix):
    coco = clean()
    coco["images"][1]["file_name"] = f"cut{suffix}"
    save(tmp_path / "data", content=coco), save(tmp_path / "data", "annotations/val.json", "val")
    file = tmp_path / f"data/train/cut{suffix}"
    Image.effect_noise((96, 64), 50).save(file)
    file.write_bytes(file.read_bytes()[:-1000])
    assert str(file) in Command("check-data", "data", cwd=tmp_path).fails()
    config = write_config(tmp_path, "train_dataloader = dict(num_workers=1)")
    assert (
        f"{file} does not decode" in Command("train", config, "--data=data", cwd=tmp_path).fails()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data=nowhere"], "The data folder nowhere does not exist"),
        (["--amp-dtype=fp16"], "fp16 needs a GPU"),
        (["--resume=gone.pth"], "There is no checkpoint at gone.pth"),
        (["--cfg-options", "model.neck.rtt=None"], "no option 'rtt'. Did you mean 'rt'"),
        (["--cfg-options", "model.neck.type=FTP"], "unknown type 'FTP'"),
        (
            ["--cfg-options", "model.backbone.depth=19"],
            "ResNet could not be built: 'invalid depth 19",
        ),
        (["--cfg-options", "train_cfg.max_epoch=1"], "Did you mean 'max_epochs'"),
    ],
)
def test_a_mistake_gets_a_short_message(tmp_path, context_data, arguments, message):
    command = Command(
        "train", write_config(tmp_path), "--data", context_data, *arguments, cwd=tmp_path
    )
    assert message in command.fails() and len(command.output.splitlines()) < 5


def test_weights_must_fit_in_testing_and_new_parts_are_listed_in_fine_tuning(
    trained, context_data, tmp_path
):
    config, work_dir, _ = trained
    checkpoint, data = work_dir / "epoch_2.pth", ["--data", context_data]
    output = Command("test", "retinanet_r18_fpn_demo", checkpoint, *data, cwd=tmp_path).fails()
    assert "do not fit the model" in output and "not in the model: neck.transformer\n" in output

    save(tmp_path / "pets")
    options = [
        "--cfg-options",
        f"load_from={checkpoint}",
        "model.neck.norm=None",
        "train_cfg.max_epochs=1",
    ]
    output = Command("train", config, "--data=pets", "--resume", *options, cwd=tmp_path).succeeds()
    assert "of another shape in the checkpoint: bbox_head.retina_cls\n" in output


def test_a_terminal_shows_a_progress_bar(tmp_path, context_data):
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
    command = [
        sys.executable,
        "-m",
        "fpt_cli",
        "train",
        write_config(tmp_path),
        "--data",
        context_data,
    ]
    environment = {**os.environ, **ON_CPU}
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=writer, stderr=writer, env=environment
    ) as run:
        os.close(writer)
        shown = b""
        with suppress(OSError):  # how a terminal ends
            while chunk := os.read(reader, 4096):
                shown += chunk
    assert run.returncode == 0 and b"train: 100%" in shown and b"12/12 [" in shown
    assert b"Epoch(train)" not in shown
    assert "Epoch(train)" in next(tmp_path.glob("work_dirs/mine/*/*.log")).read_text()


def test_a_hook_can_switch_the_pipeline_and_average_the_weights(
    tmp_path, context_data, probed_config
):
    """As RTMDet's recipe does."""
    steps = "LoadImageFromFile", "LoadAnnotations", "CountLoads", "PackDetInputs"
    switch = {"switch_epoch": 1, "switch_pipeline": [{"type": step} for step in steps]}
    hooks = [{"type": "PipelineSwitchHook", **switch}, {"type": "EMAHook"}]
    loader = "train_dataloader = dict(num_workers=1, persistent_workers=True)"
    config = probed_config(f"custom_hooks = {hooks}\n{loader}")
    Command("train", config, "--data", context_data, cwd=tmp_path).succeeds()
    assert len((tmp_path / "loads.txt").read_text()) == 12


def test_deformable_detr_with_fpt_trains_and_has_a_validation_loss(tmp_path):
    save(tmp_path / "data")
    (tmp_path / "detr.py").write_text(
        f"_base_ = {str(CONFIG_ROOT / 'detr/deformable-detr_r50_fpt_50e_coco.py')!r}\n"
        "custom_hooks = [dict(type='ValLossHook')]\ntrain_cfg = dict(max_epochs=1)\n"
        "model = dict(backbone=dict(init_cfg=None))\n"
        "steps = ['LoadImageFromFile', 'LoadAnnotations', 'PackDetInputs']\n"
        "train_dataloader = dict(dataset=dict(pipeline=[dict(type=step) for step in steps]))"
    )
    small = "--cfg-options", "val_dataloader.dataset.pipeline.1.scale=(96,96)"
    Command("train", "detr.py", "--data=data", *small, cwd=tmp_path).succeeds()
    assert metrics(tmp_path / "work_dirs/detr")[0]["val_loss"] > 0


def test_early_stopping_is_one_line(tmp_path, context_data):
    hook = {"type": "EarlyStoppingHook", "monitor": "coco/bbox_mAP", "patience": 1, "min_delta": 2}
    line = f"custom_hooks = [{hook}]"
    arguments = write_config(tmp_path, line), "--data", context_data
    Command("train", *arguments, "--cfg-options", "train_cfg.max_epochs=9", cwd=tmp_path).succeeds()
    assert len(metrics(tmp_path / "work_dirs/mine")) == 2


def test_a_users_own_attention_kind_from_the_docs(tmp_path, context_data):
    page = (CONFIG_ROOT.parent / "docs/encoder.md").read_text()
    module, config = (block.split("```")[0] for block in page.split("```python\n")[-2:])
    (tmp_path / "my_attention.py").write_text(module)
    write_config(tmp_path, config, base="retinanet_r18_fpt-encoder_demo")
    Command("train", "mine.py", "--data", context_data, cwd=tmp_path).succeeds()
    assert "coarsest" in (tmp_path / "work_dirs/mine/mine.py").read_text()


def test_the_demo_can_be_run_twice(tmp_path):
    (tmp_path / "work_dirs/demo/run_1").mkdir(parents=True)
    output = Command("demo", "--images=16", "--epochs=1", cwd=tmp_path).succeeds()
    assert "FPN  box AP" in output and "FPT  box AP" in output and "nothing about COCO" in output
    assert Image.open(tmp_path / "work_dirs/demo/run_2/comparison.png").width > 3 * 448
