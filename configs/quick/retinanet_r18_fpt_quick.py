_base_ = "./retinanet_r18_fpn_quick.py"

model = dict(neck=dict(type="FPT", channels=32))
