import json
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from mmdet.models import DetDataPreprocessor, FasterRCNN
from models import build_detector, randomise_zeros
from processes import Command
from torch import nn

from fpt_mmdet.deploy.export import exporting
from fpt_mmdet.deploy.export.checking import compare_detections, run_onnx, trial_images
from fpt_mmdet.deploy.export.exporting import export_model
from fpt_mmdet.deploy.inferencer import Inferencer
from fpt_mmdet.engine.runs import load_config
from fpt_mmdet.errors import UsageError
from fpt_mmdet.necks import FPT, FPTEncoder

SMALL = {"num_layers": 1, "num_heads": 2, "feedforward_channels": 16}
PAPER = {"pyramid": "lateral", "channels": None, "fusion": "concat", "norm": "BN"}
NECKS = {
    "fpt-paper, pooled": (FPT, {**PAPER, "st": {"attention": "pooled"}, "rt": None}),
    "global": (FPTEncoder, {**SMALL, "attention": "global", "position": "learned"}),
    "window": (FPTEncoder, {**SMALL, "num_layers": 2, "attention": "window"}),
    "sparse": (FPTEncoder, {**SMALL, "attention": "sparse", "position": "conditional"}),
    "linear": (FPTEncoder, {**SMALL, "attention": {"type": "linear", "feature_map": "performer"}}),
    "downsampled": (FPTEncoder, {**SMALL, "attention": "downsampled", "position": None}),
    "deformable": (FPTEncoder, {**SMALL, "attention": "deformable"}),
}


class TwoLevels(nn.Module):
    def __init__(self):
        super().__init__()
        self.fine, self.coarse = nn.Conv2d(3, 8, 16, 16), nn.Conv2d(8, 8, 3, 2, 1)

    def forward(self, x):
        return (fine := self.fine(x)), self.coarse(fine)


class NeckOnly(FasterRCNN):
    def __init__(self, neck):
        nn.Module.__init__(self)
        self.data_preprocessor = DetDataPreprocessor([120] * 3, [60, 50, 40], 32, bgr_to_rgb=True)
        self.backbone, self.neck = TwoLevels(), randomise_zeros(neck)

    def predict(self, inputs, samples):
        return self.extract_feat(inputs)


def export(model, folder):
    inferencer = SimpleNamespace(model=model.eval(), classes=["a"], steps=[])
    return export_model(inferencer, folder / "model.onnx")


@pytest.mark.parametrize("name", NECKS)
def test_every_attention_kind_is_exported_for_any_size(name, tmp_path):
    kind, options = NECKS[name]
    model = NeckOnly(kind([8, 8], 8, 2, **options))
    assert export(model, tmp_path).error < 1e-4
    # Sizes that the export has not checked: one with no padding, and one whose last level is 1x1.
    for images in (trial_images(2, 128, 320), trial_images(1, 30, 9)):
        outputs = run_onnx(str(tmp_path / "model.onnx"), images=images.numpy())
        assert exporting.compare_maps(model, images, outputs) < 1e-4


def test_a_retinanet_is_exported_whole_from_its_checkpoint(trained, tmp_path):

    checkpoint = torch.load(trained[1] / "epoch_2.pth", weights_only=False)
    for name, weight in checkpoint["state_dict"].items():
        if name.endswith(("fuse.weight", "retina_cls.weight", "retina_reg.weight")):
            weight.normal_(std=0.05)
    torch.save(checkpoint, tmp_path / "a.pth")
    options = {"model.test_cfg.score_thr": 0.012}
    arguments = ("--out", "ünï/a.onnx", "--cfg-options", "model.test_cfg.score_thr=0.012")
    assert "whole detector" in Command("export", "a.pth", *arguments, cwd=tmp_path).succeeds()

    file = tmp_path / "ünï/a.onnx"
    proto = onnx.load(file)
    onnx.checker.check_model(proto)
    (images,) = proto.graph.input
    assert [d.dim_param for d in images.type.tensor_type.shape.dim] == [
        "batch",
        "",
        "height",
        "width",
    ]
    assert json.loads({p.key: p.value for p in proto.metadata_props}["classes"]) == ["bird", "bat"]
    assert b"site-packages" not in file.read_bytes()

    model, images = Inferencer(tmp_path / "a.pth", options=options).model, trial_images(2, 40, 500)
    outputs = run_onnx(str(file), images=images.numpy())
    assert compare_detections(model, images, outputs, 0.012) > 20
    assert (outputs["scores"][outputs["labels"] >= 0] > 0.012).all()
    for name, change in (("boxes", 1), ("scores", 0.01), ("labels", 1)):
        with pytest.raises(UsageError, match="have no match"):
            compare_detections(model, images, {**outputs, name: outputs[name] + change}, 0.012)


class SizeBound(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.how = how

    def forward(self, levels):
        if self.how == "branch":
            return [x * 2 if x.shape[2] > 15 else x for x in levels]
        return [torch.from_numpy(np.sin(x.numpy())) for x in levels]


@pytest.mark.parametrize(
    ("how", "message"), [("branch", "differs from PyTorch"), ("numpy", "SizeBound cannot be")]
)
def test_a_wrong_export_is_not_written(how, message, tmp_path):
    (tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(UsageError, match=message):
        export(NeckOnly(SizeBound(how)), tmp_path)
    assert (tmp_path / "model.onnx").read_text() == "earlier"


def test_soft_nms_is_refused_by_name(tmp_path):
    cfg = load_config("retinanet_r18_fpn_demo", {"model.test_cfg.nms.type": "soft_nms"})
    with pytest.raises(UsageError, match=r"soft_nms.*cannot be exported"):
        export(build_detector(cfg), tmp_path)
