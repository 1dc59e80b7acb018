# The non-local block: one softmax of dot products over its own level.
_base_ = "../fpt/retinanet_r50_fpt_1x_coco.py"

model = dict(neck=dict(st=dict(attention="global", parts=1), gt=None, rt=None))
