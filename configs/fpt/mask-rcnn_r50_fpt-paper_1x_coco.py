_base_ = ["../baselines/mask-rcnn_r50_fpn_1x_coco.py", "../_base_/fpt_paper.py"]

model = dict(neck=_base_.paper_neck)
