# A control with FPT's parameter count, in plain convolutions.
_base_ = "../fpt/retinanet_r50_fpt_1x_coco.py"

model = dict(neck=dict(type="ConvControl"))
