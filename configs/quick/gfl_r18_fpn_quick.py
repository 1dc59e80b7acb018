# For a small, hard data set on a CPU: a frozen backbone, and a head that learns in few steps.
_base_ = ["mmdet::_base_/models/retinanet_r50_fpn.py", "../_base_/quick.py"]

model = dict(
    type="GFL",
    backbone=dict(
        depth=18, frozen_stages=4, init_cfg=dict(checkpoint="hf://timm/resnet18.tv_in1k")
    ),
    neck=dict(
        in_channels=[64, 128, 256, 512],
        out_channels=96,
        num_outs=4,
        add_extra_convs="on_output",
        norm_cfg=dict(type="BN"),
        act_cfg=dict(type="SiLU"),
    ),
    bbox_head=dict(
        _delete_=True,
        type="GFLHead",
        num_classes=80,
        in_channels=96,
        feat_channels=96,
        stacked_convs=1,
        norm_cfg=dict(type="GN", num_groups=8),
        reg_max=7,
        anchor_generator=dict(
            type="AnchorGenerator",
            ratios=[1.0],
            octave_base_scale=5,
            scales_per_octave=1,
            strides=[8, 16, 32, 64],
        ),
        loss_cls=dict(type="QualityFocalLoss", use_sigmoid=True),
        loss_bbox=dict(type="GIoULoss", loss_weight=2.0),
    ),
    train_cfg=dict(assigner=dict(_delete_=True, type="ATSSAssigner", topk=9)),
    test_cfg=dict(score_thr=0.01, nms=dict(iou_threshold=0.6)),
)

train_pipeline, test_pipeline = _base_.train_dataloader.dataset.pipeline, _base_.test_pipeline
train_pipeline[2]["scale"] = test_pipeline[1]["scale"] = (448, 448)
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
optim_wrapper = dict(optimizer=dict(lr=1.25e-3, betas=(0.8, 0.95)), paramwise_cfg=None)
train_cfg = dict(max_epochs=12)
