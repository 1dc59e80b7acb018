_base_ = ["mmdet::_base_/models/mask-rcnn_r50_fpn.py", "../_base_/quick.py"]

roi_extractor = dict(out_channels=64, roi_layer=dict(sampling_ratio=2))
model = dict(
    backbone=dict(depth=18, init_cfg=dict(checkpoint="hf://timm/resnet18.tv_in1k")),
    neck=dict(in_channels=[64, 128, 256, 512], out_channels=64),
    rpn_head=dict(in_channels=64, feat_channels=64, anchor_generator=dict(scales=[4])),
    roi_head=dict(
        bbox_roi_extractor=roi_extractor,
        bbox_head=dict(in_channels=64, fc_out_channels=256),
        mask_roi_extractor=roi_extractor,
        mask_head=dict(in_channels=64, conv_out_channels=64, num_convs=3),
    ),
    train_cfg=dict(
        rpn_proposal=dict(nms_pre=600, max_per_img=400),
        rcnn=dict(sampler=dict(num=128, pos_fraction=0.4)),
    ),
    test_cfg=dict(rpn=dict(max_per_img=600), rcnn=dict(max_per_img=300)),
)

train_pipeline = _base_.train_dataloader.dataset.pipeline
# Polygons are cheaper to resize than bitmaps, and lose nothing on small objects.
train_pipeline[1].update(with_mask=True, poly2mask=False)
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_evaluator = test_evaluator = dict(metric=["bbox", "segm"])
train_cfg = dict(max_epochs=6, val_interval=3)
