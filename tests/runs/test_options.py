import pytest

from fpt_mmdet.engine.runs import load_config
from fpt_mmdet.errors import UsageError

CONFIG = "mask-rcnn_r50_fpn_1x_coco"


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("modle.neck.rt", "Did you mean 'model'"),
        ("model.neck.rt", r"model.neck \(FPN\) has no option 'rt'"),
        ("model.nek.rt", "Did you mean 'neck'"),
        ("model.roi_head.bbox_head.num_class", "Did you mean 'num_classes'"),
        ("model.test_cfg.score_thr", "Did you mean model.test_cfg.rcnn.score_thr"),
        ("model.test_cfg.rcnn.score_threshold", "Did you mean 'score_thr'"),
        ("optim_wrapper.lr", "Did you mean optim_wrapper.optimizer.lr"),
        ("optim_wrapper.optimizer.weightdecay", "Did you mean 'weight_decay'"),
        ("train_dataloader.batchsize", "Did you mean 'batch_size'"),
        ("train_dataloader.dataset.pipeline.2.scales", "Did you mean 'scale'"),
        ("train_dataloader.dataset.pipeline.9.scale", "cannot be set"),
        ("default_hooks.checkpoint.intervall", "Did you mean 'interval'"),
        ("default_hooks.checkpoints.interval", "Did you mean 'checkpoint'"),
        ("randomness.sead", "has no option 'sead'"),
        ("val_evaluator.class_wise", "Did you mean 'classwise'"),
        ("max_epochs", "Set train_cfg.max_epochs"),
        ("data_root", "already used. Set train_dataloader.dataset.data_root .* or use --data"),
        ("train_pipeline.2.scale", "already used"),
        ("fp16.loss_scale", "MMDetection 2 setting.* Use --amp"),
        ("optimizer.lr", "Use optim_wrapper.optimizer"),
    ],
)
def test_an_option_that_nothing_reads_is_refused(key, message):
    with pytest.raises(UsageError, match=message):
        load_config(CONFIG, {key: 1})


def test_valid_options_can_be_added():
    options = {
        "model.neck.gt.parts": 2,
        "model.neck.type": "FPT",
        "model.backbone.with_cp": True,
        "model.backbone.norm_cfg.eps": 1e-3,
        "model.test_cfg.rcnn.nms.class_agnostic": True,
        "model.train_cfg.rcnn.assigner.gpu_assign_thr": 100,
        "optim_wrapper.clip_grad.max_norm": 5,
        "optim_wrapper.accumulative_counts": 2,
        "optim_wrapper.optimizer.nesterov": True,
        "optim_wrapper.paramwise_cfg.custom_keys.my_part.lr_mult": 0.1,
        "optim_wrapper.paramwise_cfg.norm_decay_mult": 0,
        "train_dataloader.pin_memory": True,
        "train_dataloader.dataset.indices": 4,
        "train_dataloader.dataset.metainfo.classes": ["cat"],
        "default_hooks.checkpoint.max_keep_ckpts": 3,
        "default_hooks.sync.type": "SyncBuffersHook",
        "param_scheduler.0.end": 10,
        "env_cfg.dist_cfg.timeout": 60,
        "randomness.seed": 1,
        "find_unused_parameters": True,
        "val_cfg.fp16": True,
    }
    cfg = load_config(CONFIG, options)
    assert (cfg.model.neck.gt.parts, cfg.optim_wrapper.clip_grad.max_norm) == (2, 5)


def test_an_mmdetection_2_setting_in_a_file_is_refused(tmp_path):
    base = "_base_ = 'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py'\n"
    (tmp_path / "old.py").write_text(base + "fp16 = dict(loss_scale=512.0)")
    with pytest.raises(UsageError, match="`fp16` is an MMDetection 2 setting"):
        load_config(tmp_path / "old.py")
    variable = "optimizer = dict(lr=0.5)\noptim_wrapper = dict(optimizer=optimizer)"
    (tmp_path / "new.py").write_text(base + variable)
    assert load_config(tmp_path / "new.py").optim_wrapper.optimizer.lr == 0.5
    assert (
        load_config(
            tmp_path / "new.py", {"optim_wrapper.optimizer.lr": 2}
        ).optim_wrapper.optimizer.lr
        == 2
    )
    (tmp_path / "child.py").write_text(
        "_base_ = './new.py'\noptim_wrapper = dict(optimizer=dict(lr=3))"
    )
    assert load_config(tmp_path / "child.py").optim_wrapper.optimizer.lr == 3


def test_a_dict_can_replace_none():
    cfg = load_config("retinanet_r50_fpt-st_1x_coco", {"model.neck.rt": {"kernel_size": 1}})
    assert cfg.model.neck.rt == {"kernel_size": 1}
