# ATSS learns hard, small data sets in fewer steps than RetinaNet does.
_base_ = "./retinanet_r18_fpn_quick.py"

model = dict(
    type="ATSS",
    bbox_head=dict(
        type="ATSSHead",
        norm_cfg=dict(type="GN", num_groups=8),
        anchor_generator=dict(octave_base_scale=5, scales_per_octave=1, ratios=[1.0]),
        bbox_coder=dict(target_stds=[0.1, 0.1, 0.2, 0.2]),
    ),
    train_cfg=dict(assigner=dict(_delete_=True, type="ATSSAssigner", topk=9)),
    test_cfg=dict(nms=dict(iou_threshold=0.6)),
)
