_base_ = "../baselines/faster-rcnn_r50_fpn_1x_coco.py"

# P2 would quadruple the tokens, so it is made from the encoder's P3 as FPN makes it.
model = dict(neck=dict(type="FPTEncoder", fpn_levels=1))
