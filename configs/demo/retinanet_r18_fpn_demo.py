# A tiny RetinaNet for the set that `fpt demo` generates. It has no GroupNorm, whose statistics
# would carry the far context to FPN too.
_base_ = "../quick/retinanet_r18_fpn_quick.py"

model = dict(
    backbone=dict(
        base_channels=16, stem_channels=16, frozen_stages=-1, norm_eval=False, init_cfg=None
    ),
    neck=dict(in_channels=[16, 32, 64, 128], out_channels=32, num_outs=3, add_extra_convs=False),
    bbox_head=dict(
        in_channels=32,
        feat_channels=32,
        stacked_convs=1,
        anchor_generator=dict(ratios=[1.0], strides=[8, 16, 32]),
    ),
)

# The images are used at their own size, and hold their own mirror images.
pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    dict(type="PackDetInputs"),
]
test_pipeline = _base_.test_pipeline
test_pipeline[1]["scale"] = (448, 128)
loader = dict(batch_size=8, num_workers=0, persistent_workers=False)
train_dataloader = dict(dataset=dict(pipeline=pipeline), **loader)
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=test_pipeline), **loader)

optim_wrapper = dict(optimizer=dict(lr=2e-3), paramwise_cfg=None)
auto_scale_lr = dict(base_batch_size=8)
train_cfg = dict(max_epochs=4)
randomness = dict(seed=0)
