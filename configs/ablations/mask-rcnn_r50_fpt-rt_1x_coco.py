_base_ = "../fpt/mask-rcnn_r50_fpt_1x_coco.py"

model = dict(neck=dict(st=None, gt=None))
