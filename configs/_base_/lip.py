# Look Into Person, for which MMSegmentation has a data set class but no config.
test_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="Resize", scale=(473, 473), keep_ratio=True),
    dict(type="LoadAnnotations"),
    dict(type="PackSegInputs"),
]
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    dict(type="RandomResize", scale=(473, 473), ratio_range=(0.75, 1.5), keep_ratio=True),
    dict(type="RandomCrop", crop_size=(473, 473)),
    # A mirror turns each left arm, leg and shoe into a right one.
    dict(type="RandomFlip", prob=0.5, swap_seg_labels=[(14, 15), (16, 17), (18, 19)]),
    dict(type="PhotoMetricDistortion"),
    dict(type="PackSegInputs"),
]
train_dataloader = dict(
    batch_size=4,
    num_workers=4,
    persistent_workers=True,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(
        type="LIPDataset",
        data_root="data/LIP",
        data_prefix=dict(img_path="train_images", seg_map_path="train_segmentations"),
        pipeline=train_pipeline,
    ),
)
val_dataloader = test_dataloader = dict(
    batch_size=1,
    num_workers=4,
    persistent_workers=True,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="LIPDataset",
        data_root="data/LIP",
        data_prefix=dict(img_path="val_images", seg_map_path="val_segmentations"),
        pipeline=test_pipeline,
    ),
)
val_evaluator = test_evaluator = dict(type="IoUMetric", iou_metrics=["mIoU"])
