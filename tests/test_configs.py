import copy

import pytest
import torch
from mmengine import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS
from models import build_detector, detection_batch, randomise_zeros

from fpt_mmdet.config_tree import fingerprint, is_segmentation
from fpt_mmdet.engine.config_files import CONFIG_ROOT, find_config, shipped_configs, shipped_sweeps
from fpt_mmdet.engine.options import TOP_LEVEL
from fpt_mmdet.engine.runs import load_config
from fpt_mmdet.engine.weights import load_weights
from fpt_mmdet.errors import UsageError
from fpt_mmdet.experiments.workloads import made_up_batch, predicts_masks
from fpt_mmdet.upstream.embedded_config import is_plain_data

LAST_BUILT = {}


def build_sharing_all_but_the_neck(cfg):
    """Most configs differ in their neck alone, and a ResNet takes long to initialise."""
    if is_segmentation(cfg):  # it pads to its crop
        cfg.model.data_preprocessor.size = (40, 56)
    if "roi_head" in cfg.model:
        cfg.model.train_cfg.rcnn.sampler.num = 16
    key = fingerprint({**cfg.model, "neck": None})
    if key not in LAST_BUILT:
        LAST_BUILT.clear()
        LAST_BUILT[key] = build_detector(cfg)
    model = copy.deepcopy(LAST_BUILT[key])
    model.neck = revert_sync_batchnorm(MODELS.build(cfg.model.neck))
    getattr(model.neck, "init_weights", lambda: None)()
    return model


@pytest.mark.parametrize("name", sorted(shipped_configs()))
def test_every_config_takes_a_training_step(name):
    cfg = load_config(name)
    assert not cfg.get("find_unused_parameters")
    assert "fpt_mmdet" in Config.fromfile(find_config(name)).custom_imports.imports
    assert is_plain_data(Config(cfg.to_dict(), format_python_code=False).pretty_text)
    model = build_sharing_all_but_the_neck(cfg).train()
    randomise_zeros(model.neck)
    optimiser = build_optim_wrapper(model, cfg.optim_wrapper)

    sizes = [(33, 50), (27, 41)] if is_segmentation(cfg) else [(97, 130), (66, 81)]
    batch = made_up_batch(sizes, masks=predicts_masks(cfg))
    data = model.data_preprocessor(batch, training=True)
    outs = model.extract_feat(data["inputs"])
    # The heads may leave a level of so small an image without a target.
    probe = sum((x * torch.randn_like(x)).sum() for x in outs)
    grads = torch.autograd.grad(probe, dict(model.neck.named_parameters()).values())
    assert [
        n for (n, _), g in zip(model.neck.named_parameters(), grads, strict=True) if not g.any()
    ] == []

    loss, _ = model.parse_losses(model(**data, mode="loss"))
    optimiser.backward(loss)
    assert [n for n, p in model.named_parameters() if p.requires_grad and p.grad is None] == []
    optimiser.step()
    assert loss.isfinite() and all(p.isfinite().all() for p in model.parameters())


def test_stems_are_unique_and_found_by_name():
    files = [file for file in CONFIG_ROOT.glob("*/*.py") if file.parent.name != "_base_"]
    assert len(files) == len(shipped_configs()) + len(shipped_sweeps())
    name = "retinanet_r18_fpt_quick"
    assert find_config(name) == find_config(f"quick/{name}.py") == shipped_configs()[name]
    for wrong in (f"mine/{name}.py", "retinanet_r18_fpt_quik"):
        with pytest.raises(UsageError, match=f"Did you mean '{name}'"):
            find_config(wrong)


@pytest.mark.parametrize("detector", ["retinanet", "faster-rcnn", "mask-rcnn"])
def test_the_necks_share_one_recipe(detector):
    recipes, necks = set(), set()
    names = [name for name in shipped_configs() if name.startswith(f"{detector}_r50_")]
    for name in names:
        cfg = Config.fromfile(find_config(name)).to_dict()
        necks.add(fingerprint(cfg["model"].pop("neck")))
        recipes.add(fingerprint({key: cfg[key] for key in cfg.keys() & TOP_LEVEL}))
    assert len(recipes) == 1 and len(necks) == len(names) >= 4


@pytest.mark.parametrize("detector", ["retinanet", "mask-rcnn"])
def test_an_fpn_checkpoint_gives_the_same_detections_in_fpt(detector):
    key = "model.test_cfg.score_thr" if detector == "retinanet" else "model.test_cfg.rcnn.score_thr"
    fpn, fpt = (
        build_detector(load_config(f"{detector}_r18_{neck}_quick", {key: 0})).eval()
        for neck in ("fpn", "fpt")
    )
    misfits = load_weights(
        fpt,
        {**fpn.state_dict(), "data_preprocessor.mean": torch.ones(3)},
        "fpn.pth",
        fine_tuning=True,
    )
    assert misfits == ["not in the checkpoint: neck.transformer"]
    results = []
    for model in (fpn, fpt):
        torch.manual_seed(0)
        with torch.no_grad():
            results.append(
                [dict(s.pred_instances.items()) for s in model.test_step(detection_batch())]
            )
    assert len(results[0][0]["scores"]) > 0
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_a_checkpoints_neck_is_the_first_of_a_list_of_necks():
    cfg = load_config("retinanet_r18_fpn_demo")
    fpn = build_detector(cfg)
    cfg.model.neck = [cfg.model.neck, {"type": "PyramidTransformer", "in_channels": [32] * 3}]
    misfits = load_weights(build_detector(cfg), fpn.state_dict(), "fpn.pth", fine_tuning=True)
    assert misfits == ["not in the checkpoint: neck.1"]
