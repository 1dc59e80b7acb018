_base_ = "./mask-rcnn_r50_fpt-paper_1x_coco.py"

model = dict(backbone=dict(depth=101, init_cfg=dict(checkpoint="hf://timm/resnet101.tv_in1k")))
