import json
import subprocess
import sys

import pytest
import torch
from mmengine import ConfigDict
from models import build_detector, detection_batch
from processes import Command, metrics, weights, write_config

from fpt_mmdet.engine.runs import load_config
from fpt_mmdet.engine.speed import speed_up
from fpt_mmdet.experiments.workloads import count


def test_help_imports_no_torch():
    script = (
        "import sys, fpt_cli.main as m\ntry: m.main(['train', '-h'])\nfinally: print(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "--data DIR" in printed and "torch" not in printed.splitlines()[-1].split()


def test_benchmark_puts_a_config_beside_fpn(tmp_path):
    arguments = "retinanet_r18_fpt_demo", "--size", 70, 100, "--batch-size=2", "--repeats=1"
    output = Command("benchmark", *arguments, "--out=a/b.json", cwd=tmp_path).succeeds()
    assert "neck: FPT" in output and "detector: FPN" in output and "ratio" in output
    fpn, fpt = json.loads((tmp_path / "a/b.json").read_text())["results"].values()
    for figure in ("parameters", "flops"):
        added = fpt["neck"][figure] - fpn["neck"][figure]
        assert 0 < added == fpt["detector"][figure] - fpn["detector"][figure]
    # Three 1x1 and three 3x3 convolutions, on two images padded to 96x128.
    assert fpn["neck"]["flops"] == 2 * 2 * 32 * (192 * 32 + 48 * 64 + 12 * 128 + 252 * 9 * 32)
    assert all(part["step_seconds"] > part["latency_seconds"] > 0 for part in fpt.values())


@pytest.mark.parametrize("side", [64, 128, 384], ids=["tiny", "small", "tiled"])
def test_flops_include_attention(side):
    def flops(attention):
        options = {"model.neck.attention": attention, "model.neck.num_layers": 1}
        cfg = ConfigDict(load_config("retinanet_r18_fpt-encoder_demo", options).to_dict())
        return count(cfg, (side, side), 1)["neck"]["flops"]

    tokens = 21 * (side // 32) ** 2
    strided = {"type": "downsampled", "method": "stride", "ratio": 2}
    assert flops("global") - flops(strided) == 2 * 2 * 32 * tokens * (tokens - tokens // 4)


def test_bf16_and_channels_last_train_as_float32_does(tmp_path, context_data):
    losses = []
    for name, arguments in (("plain", []), ("fast", ["--amp", "--channels-last"])):
        config = write_config(
            tmp_path, "custom_hooks = [dict(type='ValLossHook')]\nval_cfg = dict(fp16=True)"
        )
        Command(
            "train", config, "--data", context_data, "--work-dir", name, *arguments, cwd=tmp_path
        ).succeeds()
        losses.append(metrics(tmp_path / name)[-1]["val_loss"])
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.05)
    stem = weights(tmp_path / "fast/epoch_2.pth")["backbone.conv1.weight"]
    assert stem.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("name", ["mask-rcnn_r18_fpt_quick", "deformable-detr_r50_50e_coco"])
def test_a_detector_trains_and_predicts_in_bf16(device, name):
    model = build_detector(load_config(name)).to(device)
    with torch.autocast(device, torch.bfloat16):
        loss, _ = model.parse_losses(
            model(**model.data_preprocessor(detection_batch(), True), mode="loss")
        )
        with torch.no_grad():
            found = model.eval().test_step(detection_batch())[0].pred_instances
    loss.backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)
    assert found.bboxes.dtype == found.scores.dtype == torch.float32


def test_bf16_keeps_far_anchors_and_rois_in_place(device):
    model = build_detector(load_config("mask-rcnn_r18_fpn_quick")).to(device).eval()
    levels = [
        torch.randn(1, 64, 32 // s + 1, 1344 // s, device=device).bfloat16()
        for s in (4, 8, 16, 32, 64)
    ]
    rois = torch.tensor([[0, 1203.0, 3, 1229, 27]], device=device)
    extract = model.roi_head.bbox_roi_extractor
    expected = extract([x.float() for x in levels[:4]], rois)
    with torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(extract(levels[:4], rois), expected)
        # MMDetection makes its anchors in the type of these scores.
        assert model.rpn_head(levels)[0][0].dtype == torch.float32


def test_compiling_keeps_the_parameter_names():
    model = build_detector(load_config("retinanet_r18_fpt_demo"))
    names = list(model.state_dict())
    speed_up(model, {"compile_modules": ["neck"]})
    assert list(model.state_dict()) == names and model.neck._compiled_call_impl is not None
