_base_ = "../baselines/mask-rcnn_r50_fpn_1x_coco.py"

model = dict(neck=dict(type="ASFF"))
