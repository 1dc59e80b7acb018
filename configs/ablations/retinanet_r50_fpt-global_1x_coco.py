_base_ = "../fpt/retinanet_r50_fpt_1x_coco.py"

model = dict(neck=dict(st=dict(attention="global"), gt=dict(attention="global")))
