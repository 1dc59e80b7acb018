# A control with no global path: RT's pooling and the mean in pi are global too.
_base_ = "../fpt/retinanet_r50_fpt_1x_coco.py"

local = dict(attention="local", mix="constant")
model = dict(neck=dict(st=local, gt=local, rt=None))
