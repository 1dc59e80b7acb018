_base_ = "../fpt/retinanet_r50_fpt_1x_coco.py"

model = dict(neck=dict(gt=dict(similarity="dot")))
