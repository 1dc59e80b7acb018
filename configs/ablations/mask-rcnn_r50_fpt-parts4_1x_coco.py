_base_ = "../fpt/mask-rcnn_r50_fpt_1x_coco.py"

model = dict(neck=dict(st=dict(parts=4), gt=dict(parts=4)))
