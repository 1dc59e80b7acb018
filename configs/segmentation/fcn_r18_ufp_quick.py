# A short recipe for a CPU or a few hundred images. Give it your data with `--data DIR`.
_base_ = "../_base_/segmentation.py"

pyramid = dict(in_channels=128, out_channels=32)
transformer = dict(in_channels=[32] * 4, strides=[4] * 4, channels=16, st=dict(attention="local"))
model = dict(
    data_preprocessor=dict(size=(192, 192)),
    # Two stages at stride 4, which keeps small objects' outlines.
    backbone=dict(
        depth=18,
        num_stages=2,
        out_indices=(1,),
        strides=(1, 1),
        dilations=(1, 2),
        init_cfg=dict(checkpoint="hf://timm/resnet18.tv_in1k"),
    ),
    neck=pyramid,
    decode_head=dict(in_channels=[32] * 4, channels=32, num_classes=2),
    auxiliary_head=None,
)

train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadLabelMap"),
    dict(type="RandomResize", scale=(384, 384), ratio_range=(0.8, 1.25), keep_ratio=True),
    dict(type="RandomCrop", crop_size=(192, 192), cat_max_ratio=0.95),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackSegInputs"),
]
test_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="Resize", scale=(384, 384), keep_ratio=True),
    dict(type="LoadLabelMap"),
    dict(type="PackSegInputs"),
]
train_dataloader = dict(
    batch_size=4,
    num_workers=2,
    persistent_workers=True,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(type="LabelFolderDataset", pipeline=train_pipeline),
)
val_dataloader = test_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="LabelFolderDataset", pipeline=test_pipeline),
)
val_evaluator = test_evaluator = dict(type="IoUMetric", iou_metrics=["mIoU"])

train_cfg = dict(type="IterBasedTrainLoop", max_iters=400, val_interval=400)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=2e-3, betas=(0.9, 0.95), weight_decay=0.05, fused=True),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.2))),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, by_epoch=False, end=20),
    dict(type="CosineAnnealingLR", eta_min=0, by_epoch=False),
]
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=200, max_keep_ckpts=2),
    visualization=dict(type="SegVisualizationHook"),
)
