# With no transformer, the default FPT is FPN.
_base_ = "../fpt/retinanet_r50_fpt_1x_coco.py"

model = dict(neck=dict(st=None, gt=None, rt=None))
