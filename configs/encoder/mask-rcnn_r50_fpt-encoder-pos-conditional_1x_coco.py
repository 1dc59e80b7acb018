_base_ = "./mask-rcnn_r50_fpt-encoder_1x_coco.py"

model = dict(neck=dict(position=dict(type="conditional")))
