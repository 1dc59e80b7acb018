"""Each bridge, against the fault that it mends. The distributed ones are tested with the tools."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import mmcv.ops
import numpy as np
import pytest
import torch
from mmcv.transforms import Compose
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss
from mmengine import Config, ConfigDict
from mmengine.fileio import LocalBackend
from mmengine.logging import HistoryBuffer
from mmengine.runner.checkpoint import CheckpointLoader
from models import build_detector, detection_batch
from safetensors.torch import save_file

from fpt_mmdet.engine.runs import load_config
from fpt_mmdet.errors import UsageError
from fpt_mmdet.upstream import mmcv_ops
from fpt_mmdet.upstream.image_sizes import current_image_sizes

needs_stand_in = pytest.mark.skipif(mmcv_ops.has_compiled_ops(), reason="mmcv is compiled")


def test_nms_keeps_the_best_of_overlapping_boxes(device):
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]], device=device)
    scores = torch.tensor([0.5, 0.9, 0.7], device=device)
    assert mmcv.ops.nms(boxes, scores, 0.5)[1].tolist() == [1, 2]
    # IoU is 0.68 for these boxes, and 0.70 if they include their last pixel.
    assert len(mmcv.ops.nms(boxes, scores, 0.69)[1]) == 3
    assert len(mmcv.ops.nms(boxes, scores, 0.69, offset=1)[1]) == 2


def test_roi_align_averages_a_ramp_and_has_a_gradient(device):
    ramp = (torch.arange(8.0, device=device) + 0.5).expand(1, 1, 8, 8).clone().requires_grad_()
    rois = torch.tensor([[0.0, 4, 4, 12, 12]], device=device)
    out = mmcv.ops.RoIAlign(2, spatial_scale=0.5)(ramp, rois)
    assert out.flatten().tolist() == pytest.approx([3, 5, 3, 5])
    assert torch.autograd.grad(out.sum(), ramp)[0].sum().item() == pytest.approx(4)


@needs_stand_in
def test_focal_loss_equals_mmdetections_plain_one(device):
    logits = torch.randn(9, 3, device=device, requires_grad=True)
    labels = torch.arange(9, device=device) % 4  # 3 is the background
    served = mmcv.ops.sigmoid_focal_loss(logits, labels, 2.0, 0.25, None, "none")
    targets = torch.nn.functional.one_hot(labels)[:, :3]
    plain = py_sigmoid_focal_loss(logits, targets, reduction="none")
    torch.testing.assert_close(served, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.square().sum(), logits) for x in (served, plain))
    )


@needs_stand_in
def test_an_op_that_is_not_served_says_so_by_name():
    with pytest.raises(UsageError, match="softnms needs compiled mmcv"):
        mmcv.ops.soft_nms(torch.rand(2, 4), torch.rand(2))


@needs_stand_in
def test_compiled_mmcv_is_left_alone(tmp_path):
    (tmp_path / "_ext.py").write_text(
        "def __getattr__(name):\n  if name[0] == '_': raise AttributeError\n"
    )
    script = (
        f"import mmcv; mmcv.__path__.append({str(tmp_path)!r}); import fpt_mmdet, mmcv._ext;"
        "from mmcv.ops import multi_scale_deform_attn as m, roi_align;"
        "print(mmcv._ext.__file__, roi_align.__self__.__name__,"
        " m.MultiScaleDeformableAttnFunction.compiled.__name__)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    expected = [str(tmp_path / "_ext.py"), "RoIAlignFunction", "MultiScaleDeformableAttnFunction"]
    assert printed.stdout.split() == expected, printed.stderr


def test_configs_inherit_from_the_mmdet_package(tmp_path):
    (tmp_path / "mine.py").write_text(
        "_base_ = 'mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py'"
    )
    assert Config.fromfile(tmp_path / "mine.py").model.type == "FCOS"


def test_mmengines_checkpoints_load(tmp_path):
    history = HistoryBuffer([1.0, 3.0], [1, 1])
    torch.save(
        {
            "log": history,
            "seed": np.int64(4),
            "info": ConfigDict(a=dict(b=1)),
            "meta": {"cfg": "a = dict(b=-1)"},
        },
        tmp_path / "a.pth",
    )
    loaded = CheckpointLoader.load_checkpoint(str(tmp_path / "a.pth"))
    assert (loaded["log"].mean(), loaded["seed"], loaded["meta"]["cfg"]) == (2, 4, "a = dict(b=-1)")
    assert loaded["info"] == {"a": {"b": 1}}


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("scheme", ["file", "pickle"])
def test_a_checkpoint_cannot_run_pickled_code(tmp_path, scheme):
    content, path = {"state_dict": MakesAFolder(tmp_path / "ran")}, tmp_path / "a.pth"
    torch.save(content, path) if scheme == "file" else path.write_bytes(pickle.dumps(content, 2))
    with pytest.raises(UsageError, match="could run code"):
        CheckpointLoader.load_checkpoint(str(path))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        "import os",
        "a = open('x', 'w')",
        "a = ().__class__",
        "_base_ = 'other.py'",
        "custom_imports = dict(imports=['other'])",
        "model = dict(type='os.mkdir', path='x')",
        "model = dict(type='mmengine.load', file='x.pkl')",
        "step = dict(type='RandomResize', resize_type='os.mkdir')",
    ],
)
def test_a_config_that_could_run_code_is_dropped(tmp_path, text):
    hub = {"runtime_info": {"cfg": text}}
    torch.save({"meta": {"cfg": text, "config": text}, "message_hub": hub}, tmp_path / "a.pth")
    loaded = CheckpointLoader.load_checkpoint(str(tmp_path / "a.pth"))
    assert loaded == {"meta": {}, "message_hub": {"runtime_info": {}}}


def test_weights_load_by_their_hugging_face_name(tmp_path, monkeypatch):
    save_file({"weight": torch.ones(2)}, tmp_path / "model.safetensors")
    files = {("owner/name", "model.safetensors"): str(tmp_path / "model.safetensors")}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *key: files[key])
    assert CheckpointLoader.load_checkpoint("hf://owner/name")["weight"].tolist() == [1, 1]
    with pytest.raises(UsageError, match="hf://OWNER/NAME"):
        CheckpointLoader.load_checkpoint("hf://name")


def test_two_urls_with_one_file_name_are_two_checkpoints(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(
        torch.hub, "download_url_to_file", lambda url, file, *_, **__: torch.save({"u": url}, file)
    )
    for url in ("http://127.0.0.1/a/epoch_8.pth", "http://127.0.0.1/b/epoch_8.pth?key=secret"):
        assert CheckpointLoader.load_checkpoint(url, logger="silent") == {"u": url}
    assert "secret" not in "".join(capsys.readouterr())


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    LocalBackend().put(b"earlier", tmp_path / "a.pth")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UsageError, match="No space left on device"):
        LocalBackend().put(b"later", tmp_path / "a.pth")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [
        ("a.pth", b"earlier")
    ]


def test_the_neck_learns_each_images_size_even_after_pad():
    model = build_detector(load_config("retinanet_r18_fpt_demo")).eval()
    seen = []
    model.neck.register_forward_pre_hook(lambda *_: seen.append(current_image_sizes()))
    pipeline = Compose([{"type": "Pad", "size": (96, 80)}, {"type": "PackDetInputs"}])
    padded = pipeline({"img": np.zeros((50, 70, 3), np.uint8)})
    batch = detection_batch([(97, 130)])
    for key in batch:
        batch[key].append(padded[key])
    model(**model.data_preprocessor(batch), mode="tensor")
    assert [current.sizes.tolist() for current in seen] == [[[97, 130], [50, 70], [128, 160]]]
    assert current_image_sizes() is None


def test_each_bridge_names_its_fault():
    """So that it can be removed when upstream mends that."""
    files = set(Path(mmcv_ops.__file__).parent.glob("[!_]*.py"))
    assert files and all(file.read_text().startswith('"""Fault: ') for file in files)
